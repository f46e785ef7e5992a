"""The `BatchedEnv` over any `Dynamics`: its slots are rows of two variables."""

import numpy as np

from rlrepro.gym_tf.contract import Dynamics, Transition
from rlrepro.gym_tf.envs.starts import start_draws
from rlrepro.gym_tf.host.hosted import call_host
from rlrepro.gym_tf.spaces import action_dtype
from rlrepro.system.failures import step_failure
from rlrepro.system.runtime import Tensor, tf


class InGraphEnv:
    """XLA compiles for one shape, so each op works on all the slots and keeps the chosen rows."""

    def __init__(self, name: str, dynamics: Dynamics, size: int) -> None:
        self.info = dynamics.info
        self.size = size
        self._name = name
        self._dynamics = dynamics
        blank = dynamics.initial_state(tf.zeros([size, dynamics.reset_draws]))
        self._states = tf.Variable(blank, trainable=False)
        self._steps = tf.Variable(tf.zeros([size], tf.int64), trainable=False)
        self._start, self._advance, self._observe, self._behaviour = (
            tf.function(function, jit_compile=True, autograph=False)
            for function in (self._initial, dynamics.advance, dynamics.observe, dynamics.behaviour)
        )

    def _initial(self, seeds: Tensor) -> Tensor:
        return self._dynamics.initial_state(start_draws(seeds, self._dynamics.reset_draws))

    def reset(self, slots: Tensor, seeds: Tensor) -> None:
        states = self._start(self._spread(slots, tf.cast(seeds, tf.int64)))
        self._store(slots, tf.gather(states, slots), tf.zeros_like(slots, tf.int64))

    def step(self, slots: Tensor, actions: Tensor) -> Transition:
        actions = self._spread(slots, tf.cast(actions, action_dtype(self.info.action)))
        actions.set_shape([self.size, *self.info.action.shape])
        states, rewards, terminated = (
            tf.gather(rows, slots) for rows in self._advance(self._states.value(), actions)
        )
        steps = tf.gather(self._steps, slots) + 1
        if self.info.action.kind == "box":  # only a wild action can break these tasks
            self._check(tf.gather(actions, slots), rewards, steps)
        self._store(slots, states, steps)
        return Transition(rewards, terminated, steps >= self.info.max_episode_steps)

    def observation(self, slots: Tensor) -> Tensor:
        return tf.gather(self._observe(self._states.value()), slots)

    def final_state(self, slots: Tensor) -> Tensor:
        return tf.gather(self._behaviour(self._states.value()), slots)

    def state(self) -> dict[str, np.ndarray]:
        return {"states": self._states.numpy(), "steps": self._steps.numpy()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._states.assign(state["states"])
        self._steps.assign(state["steps"])

    def close(self) -> None:
        pass

    def _spread(self, slots: Tensor, rows: Tensor) -> Tensor:
        return tf.math.unsorted_segment_sum(rows, slots, self.size)

    def _store(self, slots: Tensor, states: Tensor, steps: Tensor) -> None:
        places = tf.expand_dims(slots, 1)
        self._states.assign(tf.tensor_scatter_nd_update(self._states, places, states))
        self._steps.assign(tf.tensor_scatter_nd_update(self._steps, places, steps))

    def _check(self, actions: Tensor, rewards: Tensor, steps: Tensor) -> None:
        def fail(sane: np.ndarray, rewards: np.ndarray, steps: np.ndarray) -> None:
            row = np.argmin(sane & np.isfinite(rewards))
            problem = f"the reward is {rewards[row]}"
            problem = problem if sane[row] else "the policy's action is not finite"
            raise step_failure(self._name, int(steps[row]), problem)

        def report() -> None:
            call_host(fail, [sane, rewards, steps], [])

        sane = tf.reduce_all(tf.math.is_finite(actions), axis=1)
        tf.cond(tf.reduce_all(sane & tf.math.is_finite(rewards)), lambda: None, report)
