"""Upstream's methods over a `BatchedEnv`, whose state is kept here in variables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from rlrepro.errors import InputError
from rlrepro.gym_tensorflow.graph_ops import make_in_ops
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.contract import EnvState
from rlrepro.gym_tf.spaces import action_dtype, array_shape
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.schema import whole
from rlrepro.system.arrays import tree_map
from rlrepro.system.runtime import Tensor, tf

_MOST_SLOTS = 65_536
_MOST_WORKERS = 1024
_NO_LIMIT = 2**62


def make(game: str, batch_size: int, *, workers: int | None = None) -> "Environment":
    """`game` is an ALE name such as `frostbite`, `maze`, or `gym.` and then a Gymnasium id.

    `workers` counts Atari's threads, by default one for each core, or Gymnasium's processes.
    """
    size = cast(int, whole("batch_size", batch_size or 0, most=_MOST_SLOTS))
    workers = whole("workers", workers, most=_MOST_WORKERS)
    with tf.init_scope(), tf.device("/CPU:0"):
        # The caller's program sees the environment as it is, and cuts its own episodes.
        config = EnvConfig(id=ids.resolve(game), rescale=False, episode_cap=None)
        return Environment(config.model_copy(update=ids.implied(game)), size, workers)


class Environment:
    """`batch_size` slots, from `make`. `indices` is a vector of slots, and None means all.

    A session runs ops in any order: use separate `run` calls, or `tf.control_dependencies`.
    """

    def __init__(self, config: EnvConfig, size: int, workers: int | None) -> None:
        self._env = env = make_in_ops(config, size, workers)
        self._atari, self._maze = env.info.kind == "atari", config.id == ids.MAZE
        seen, action = env.info.observation, env.info.action
        self._frames_per_step = sum(config.frame_range) // 2 if self._atari else 1  # on average
        self.batch_size = size
        self.discrete_action = action.kind == "discrete"
        self.action_space = (action.choices if self.discrete_action else array_shape(action))[0]
        self.observation_space = (size, *seen.shape) if self._atari else array_shape(seen)
        self.env_default_timestep_cutoff = 400_000 if self._atari else 400 if self._maze else 1000

        self._state = tree_map(_variable, env.blank())
        self._frames_left = _variable(tf.zeros([size], tf.int64))
        slots, numbers = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int64)
        actions = tf.TensorSpec([None, *array_shape(action)], action_dtype(action))
        # Within a function, stateful ops run in the order in which they are written.
        self._reset = _function(self._reset_slots, slots, numbers, numbers)
        self._step = _function(self._step_slots, slots, actions)
        self._observe = _function(lambda chosen: env.observation(self._rows(chosen)), slots)
        self._behaviour = _function(lambda chosen: env.final_state(self._rows(chosen)), slots)

    @property
    def unwrapped(self) -> "Environment":
        return self

    def reset(
        self,
        indices: Tensor = None,
        max_frames: Tensor = None,
        name: str | None = None,
        *,
        seeds: Tensor = None,
    ) -> Any:
        """The op that starts new episodes. `max_frames` and `seeds` are one number or one each.

        A seed means the start that it means to `evaluate`. Without any, TensorFlow draws them.
        """
        with _scope(name or "reset"):
            slots = self._slots(indices)
            if seeds is None:
                seeds = tf.random.uniform(tf.shape(slots), maxval=2**31, dtype=tf.int64)
            # The maze pays on its last step alone, so it is never cut.
            limit = _NO_LIMIT if max_frames is None or self._maze else max_frames
            each = [tf.broadcast_to(_tensor(x, np.int64), tf.shape(slots)) for x in (seeds, limit)]
            done = self._reset(slots, *each)
            return done if tf.inside_function() else tf.group(done)  # a function cannot return ops

    def step(
        self, action: Tensor, indices: Tensor = None, name: str | None = None
    ) -> tuple[Tensor, Tensor]:
        """The rewards, and whether each episode is done. A slot does not reset itself."""
        space = self._env.info.action
        with _scope(name or "step"):
            actions = tf.reshape(_tensor(action, action_dtype(space)), [-1, *array_shape(space)])
            return self._step(self._slots(indices), actions)

    def observation(self, indices: Tensor = None, name: str | None = None) -> Tensor:
        """float32: [n, 84, 84, 4] on Atari, and otherwise [n, 1, width]."""
        with _scope(name or "observation"):
            rows = self._observe(self._slots(indices))
            shape = self.observation_space or (1,)
            return rows if self._atari else tf.reshape(rows, [-1, 1, *shape])

    def final_state(self, indices: Tensor = None, name: str | None = None) -> Tensor:
        """Atari's RAM, the maze's (x, y), and otherwise zeros of [n, 2]."""
        with _scope(name or "final_state"):
            slots = self._slots(indices)
            if self._atari or self._maze:
                return self._behaviour(slots)
            return tf.zeros([tf.size(slots), 2])

    def render(self, indices: Tensor = None, name: str | None = None) -> Tensor:
        """Atari's last two frames, uint8 [n, 2, height, 160, 3]."""
        if not self._atari:
            raise InputError("render is for Atari; film other environments with rlrepro.viz")
        with _scope(name or "render"):
            return self._env.pool.rgb_screens(self._slots(indices))

    def close(self) -> None:
        self._env.close()

    def _slots(self, indices: Tensor) -> Tensor:
        return tf.range(self.batch_size) if indices is None else _tensor(indices, np.int32)

    def _rows(self, slots: Tensor) -> EnvState:
        return tree_map(lambda variable: tf.gather(variable, slots), self._state)

    def _store(self, slots: Tensor, state: EnvState, frames_left: Tensor) -> None:
        """Only these rows, so that threads may step other slots meanwhile."""
        for variable, rows in zip(
            tf.nest.flatten((self._state, self._frames_left)),
            tf.nest.flatten((state, frames_left)),
            strict=True,
        ):
            variable.scatter_update(tf.IndexedSlices(rows, slots))

    def _reset_slots(self, slots: Tensor, seeds: Tensor, max_frames: Tensor) -> Tensor:
        slots = _checked(slots, {"a seed is negative": seeds >= 0})
        state = self._env.reset(self._rows(slots), self._env.starts(seeds))
        self._store(slots, state, max_frames)
        return slots

    def _step_slots(self, slots: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        rules = {"give one action for each index": tf.equal(tf.shape(actions)[0], tf.size(slots))}
        if choices := self._env.info.action.choices:
            rules[f"an action is not among {choices}"] = (actions >= 0) & (actions < choices)
        else:
            rules["an action is not finite"] = tf.math.is_finite(actions)
        slots = _checked(slots, rules)
        state, transition = self._env.step(self._rows(slots), actions)
        left = tf.gather(self._frames_left, slots) - self._frames_per_step
        self._store(slots, state, left)
        return transition.reward, transition.terminated | transition.truncated | (left <= 0)


def random_actions(env: Environment) -> Tensor:
    """For all slots, uniform over the choices, or over the bounds where they are finite."""
    space = env._env.info.action
    shares = tf.random.uniform([env.batch_size, *array_shape(space)])
    if space.choices:
        return tf.floor(shares * space.choices)
    low = np.array([-1 if bound is None else bound for bound in space.low], np.float32)
    high = np.array([1 if bound is None else bound for bound in space.high], np.float32)
    return low + (high - low) * shares


def _variable(value: Tensor) -> Tensor:
    return tf.compat.v1.Variable(value, trainable=False, use_resource=True, name="env_state")


def _function(body: Callable[..., Any], *signature: Tensor) -> Callable[..., Any]:
    return tf.function(body, input_signature=signature, autograph=False)


def _tensor(value: Any, dtype: type) -> Tensor:
    """Python's numbers would first become 32 bits wide."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


@contextmanager
def _scope(name: str) -> Iterator[None]:
    with tf.name_scope(name), tf.device("/CPU:0"):
        yield


def _checked(slots: Tensor, rules: dict[str, Tensor]) -> Tensor:
    """`slots`, once every rule is seen to hold."""
    rules["an index is given twice"] = tf.equal(tf.size(tf.unique(slots).y), tf.size(slots))
    checks = [tf.raw_ops.Assert(condition=tf.reduce_all(ok), data=[t]) for t, ok in rules.items()]
    with tf.control_dependencies(checks):
        return tf.identity(slots)
