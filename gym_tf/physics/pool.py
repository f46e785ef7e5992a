"""MuJoCo tasks in many slots, stepped in C++ and outside the GIL. `GymnasiumPool` is the twin."""

import logging
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import numpy as np

from rlrepro.errors import RunError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.native.backend import physics_backend, physics_ops, physics_step
from rlrepro.gym_tf.physics.tasks import TASKS, task_of
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf

_NOT_STARTED = -1  # in place of a seed


class PhysicsPool:
    """A pool for `HostedEnv`, whose stored state either twin can restore."""

    def __init__(self, config: EnvConfig, size: int, workers: int = 1) -> None:
        import mujoco

        self.info, self.size, self._name = registry.describe(config), size, config.id
        self._ops, self._step = physics_ops(), physics_step()
        # The last step's slots and observations, which saves calling an op for them.
        self._stepped: tuple[list[int], np.ndarray] | None = None
        with closing(make_gymnasium(config)) as env:
            twin: Any = env.unwrapped
            model = np.empty(mujoco.mj_sizeModel(twin.model), np.uint8)
            mujoco.mj_saveModel(twin.model, buffer=model)
            fields = task_of(config.id, twin)._asdict()
        self._handle, address = self._ops.rlrepro_physics_open(
            model,
            **{name: x if isinstance(x, bool) else np.float64(x) for name, x in fields.items()},
            substeps=twin.frame_skip,
            step_limit=self.info.max_episode_steps,
            size=size,
            threads=workers,
        )
        self._address: int | None = int(address)  # good for as long as the handle is kept

    @staticmethod
    def supports(config: EnvConfig) -> bool:
        """Of a canonical config. The first call that could say yes builds the ops."""
        is_ours = config.id in TASKS and config.is_plain and not registry.is_rescaled(config)
        return is_ours and bool(find_spec("mujoco")) and physics_backend() == "native"

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self._change(self._ops.rlrepro_physics_reset, slots, np.asarray(seeds, np.int64))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rewards, `terminated` and `truncated`."""
        slots, count = np.asarray(slots, np.int32), len(slots)
        actions = np.asarray(actions, np.float32).reshape(count, *self.info.action.shape)
        rows = np.empty((count, 3 + self.info.observation.shape[0]), np.float32)
        if fault := self._step(
            self._address, slots.tobytes(), count, actions.tobytes(), rows.ctypes.data
        ):
            raise RunError(f"environment {self._name}, {fault.decode()}")
        self._stepped = slots.tolist(), rows[:, 3:]
        return rows[:, 0], rows[:, 1] > 0, rows[:, 2] > 0

    def observation(self, slots: np.ndarray) -> np.ndarray:
        if self._stepped and self._stepped[0] == slots.tolist():
            return self._stepped[1]
        return self._ops.rlrepro_physics_view(self._handle, slots).observation.numpy()

    def final_state(self, slots: np.ndarray) -> np.ndarray:
        return self._ops.rlrepro_physics_view(self._handle, slots).behaviour.numpy()

    def play(self, **inputs: Any) -> Any:
        """Slot 0 under a policy, for a stretch of its episode. See src/physics/ops.cc."""
        return _in_numpy(self._change(self._ops.rlrepro_physics_play, **inputs))

    def rollout(self, **inputs: Any) -> Any:
        """Every slot under a policy, for so many steps. Likewise."""
        return _in_numpy(self._change(self._ops.rlrepro_physics_rollout, **inputs))

    def state(self) -> dict[str, np.ndarray]:
        slots = np.arange(self.size, dtype=np.int32)
        episodes = [_in_numpy(self._ops.rlrepro_physics_history(self._handle, s)) for s in slots]
        return {
            "seeds": np.array([episode.seed for episode in episodes], np.int64),
            "lengths": np.array([len(episode.actions) for episode in episodes], np.int64),
            "actions": np.concatenate([episode.actions for episode in episodes]),
            "observations": self.observation(slots),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        seeds, lengths = state["seeds"], state["lengths"]
        started, first = _slots(seeds != _NOT_STARTED), np.cumsum(lengths) - lengths
        self.reset(started, seeds[started])
        for step in range(lengths.max()):
            slots = _slots(lengths > step)
            self.step(slots, state["actions"][first[slots] + step])
        strayed = started[(self.observation(started) != state["observations"][started]).any(1)]
        if len(strayed):
            logging.getLogger(__name__).warning(
                "environment %s did not repeat %d half-played episodes, so they start again and "
                "this resume is not exact; install the MuJoCo that the run began with",
                self._name,
                len(strayed),
            )
            self.reset(strayed, seeds[strayed])

    def close(self) -> None:
        self._handle = self._address = None  # the simulations go with the handle

    def _change(self, op: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
        self._stepped = None
        try:
            return op(self._handle, *inputs, **named)
        except tf.errors.InternalError as error:
            # TensorFlow puts the op's name before and after our words.
            words = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
            raise RunError(f"environment {self._name}, {words}") from error


def _slots(where: np.ndarray) -> np.ndarray:
    return np.flatnonzero(where).astype(np.int32)


def _in_numpy(outputs: Any) -> Any:
    return outputs._make(tensor.numpy() for tensor in outputs)
