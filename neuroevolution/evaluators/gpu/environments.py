"""A group's environments, joined to its bank: on the host, on the device, or on both."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from rlrepro.core.actions import bounds, choose
from rlrepro.core.players.contract import Recording
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import SCREEN_WIDTH, NativeAtari
from rlrepro.gym_tf.contract import BatchedEnv
from rlrepro.gym_tf.envs.starts import start_draws
from rlrepro.gym_tf.make import make_batched, make_dynamics
from rlrepro.gym_tf.native.backend import backend
from rlrepro.neuroevolution.evaluators.gpu import frames
from rlrepro.neuroevolution.evaluators.gpu.bank import Bank, Weights, forward, write_rows
from rlrepro.system.runtime import Tensor, tf

HOST = "/CPU:0"
SEGMENT = 16  # steps that an in-graph environment takes between two looks from the host


class Turn(NamedTuple):
    """The episodes under way, a row for each."""

    slots: np.ndarray  # int32
    seeds: np.ndarray
    starting: np.ndarray  # bool: the episode begins now
    steps_left: np.ndarray  # until its cutoff
    observing: np.ndarray  # bool: its observations are wanted
    rngs: Sequence[np.random.Generator | None]  # for those that sample their actions


class Played(NamedTuple):
    """Up to T steps of each of a turn's n episodes."""

    steps: np.ndarray  # [n]
    ended: np.ndarray  # bool [n]: by the environment
    rewards: np.ndarray  # [T, n], zero past an episode's steps
    observations: np.ndarray | None  # [T, observing, ...]: acted on; likewise zero
    behaviours: np.ndarray | None  # [T, n, width], when trajectories are recorded


class World(Protocol):
    """Make and use one under its bank's device."""

    def advance(self, turn: Turn, spec: PolicySpec) -> Played: ...

    def behaviours(self, slots: np.ndarray) -> np.ndarray: ...

    def close(self) -> None: ...


def make_world(spec: PolicySpec, recording: Recording, bank: Bank, slots: int, cores: int) -> World:
    whole_paths = recording.behaviour == "trajectory"
    if spec.env.id in registry.IN_GRAPH:
        return DeviceWorld(spec, bank, slots, whole_paths)
    raw_screens = spec.env.id in games.GAMES and backend() == "native"
    with tf.device(HOST):
        if raw_screens:
            env: BatchedEnv = NativeAtari(spec.env, slots, cores, preprocess=False)
        else:
            env = make_batched(spec.env, slots, cores)
    return (AtariWorld if raw_screens else HostWorld)(spec, bank, env, whole_paths)


class HostWorld:
    """Any environment, a step at a time. Observations go to the device, and outputs come back."""

    def __init__(self, spec: PolicySpec, bank: Bank, env: BatchedEnv, whole_paths: bool) -> None:
        self._bank, self._env, self._whole_paths = bank, env, whole_paths
        self._layers = spec.architecture.layers
        self._serve = self._traced(spec)

    def advance(self, turn: Turn, spec: PolicySpec) -> Played:
        slots, head, space = turn.slots, spec.architecture.head, spec.action_space
        if turn.starting.any():
            with tf.device(HOST):
                self._env.reset(slots[turn.starting], turn.seeds[turn.starting])
        outputs = self._outputs(turn, spec).numpy()
        seen = self._observations(slots[turn.observing])[None] if turn.observing.any() else None
        actions = choose(head, space, outputs)
        for row, rng in enumerate(turn.rngs):
            if rng:
                actions[row] = choose(head, space, outputs[row : row + 1].copy(), rng)[0]
        with tf.device(HOST):
            rewards, terminated, truncated = map(np.asarray, self._env.step(slots, actions))
        paths = self.behaviours(slots)[None] if self._whole_paths else None
        return Played(np.ones_like(slots), terminated | truncated, rewards[None], seen, paths)

    def behaviours(self, slots: np.ndarray) -> np.ndarray:
        with tf.device(HOST):
            return self._env.final_state(slots).numpy()

    def close(self) -> None:
        self._env.close()

    def _traced(self, spec: PolicySpec) -> Tensor:
        def serve(weights: Weights, slots: Tensor, x: Tensor) -> Tensor:
            return forward(self._layers, weights, slots, x)

        return tf.function(serve, autograph=False).get_concrete_function(
            self._bank.signature,
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, *spec.architecture.input_shape]),
        )

    def _outputs(self, turn: Turn, spec: PolicySpec) -> Tensor:
        x = self._observations(turn.slots)
        if choices := spec.observation_space.choices:
            columns = zip(x.reshape(len(x), -1).T, choices, strict=True)
            x = np.hstack([column[:, None] == np.arange(n) for column, n in columns])
        x = spec.normaliser(x) if spec.normaliser else x.astype(np.float32)
        return self._serve(self._bank.weights, tf.constant(turn.slots), tf.constant(x))

    def _observations(self, slots: np.ndarray) -> np.ndarray:
        with tf.device(HOST):
            return self._env.observation(slots).numpy()


class AtariWorld(HostWorld):
    """The host only emulates. Raw screens go to the device, which keeps the frame stacks."""

    _env: NativeAtari

    def _traced(self, spec: PolicySpec) -> Tensor:
        preprocessing, palette = spec.env.preprocessing, self._env.palette
        self._stacks = tf.zeros([self._env.size, *games.OBSERVATION_SHAPE])

        def serve(
            weights: Weights, stacks: Tensor, slots: Tensor, screens: Tensor, starting: Tensor
        ) -> tuple[Tensor, Tensor]:
            image = frames.images(preprocessing, palette, screens)
            x = frames.pushed(preprocessing, tf.gather(stacks, slots), image, starting)
            return write_rows(stacks, slots, x), forward(self._layers, weights, slots, x)

        return tf.function(serve, autograph=False).get_concrete_function(
            self._bank.signature,
            tf.TensorSpec.from_tensor(self._stacks),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, 2, self._env.height, SCREEN_WIDTH], tf.uint8),
            tf.TensorSpec([None], tf.bool),
        )

    def _outputs(self, turn: Turn, spec: PolicySpec) -> Tensor:
        with tf.device(HOST):
            screens = self._env.screens(turn.slots)
        slots, starting = tf.constant(turn.slots), tf.constant(turn.starting)
        self._stacks, outputs = self._serve(
            self._bank.weights, self._stacks, slots, screens, starting
        )
        return outputs

    def _observations(self, slots: np.ndarray) -> np.ndarray:
        return tf.gather(self._stacks, slots).numpy()


class DeviceWorld:
    """The maze and classic control, whole on the device. Only rewards come back each segment.

    XLA compiles for one shape, so every slot is computed, and idle ones keep their state. The
    indexed ops cannot sit under XLA, and run between its programs.
    """

    def __init__(self, spec: PolicySpec, bank: Bank, slots: int, whole_paths: bool) -> None:
        self._architecture, self._bank = spec.architecture, bank
        self._size, self._whole_paths = slots, whole_paths
        self._clip = spec.normaliser.clip if spec.normaliser else None
        self._dynamics = dynamics = make_dynamics(spec.env)
        self._limit = dynamics.info.max_episode_steps or np.iinfo(np.int64).max
        self._ages = np.zeros(slots, np.int64)
        self._states = dynamics.initial_state(tf.zeros([slots, dynamics.reset_draws]))
        self._start, self._observe, self._act, self._behaviour = (
            tf.function(function, jit_compile=True, autograph=False)
            for function in (self._started, self._observed, self._acted, dynamics.behaviour)
        )
        noisy = prod(dynamics.info.action.shape) if self._architecture.head.noise_std else 0
        self._noise_shape = (SEGMENT, slots, noisy)
        self._segment = tf.function(self._played, autograph=False).get_concrete_function(
            bank.signature,
            tf.TensorSpec.from_tensor(self._states),
            tf.TensorSpec([slots], tf.int32),
            tf.TensorSpec([3, slots], tf.int64),
            tf.TensorSpec([2, *self._architecture.input_shape]),
            tf.TensorSpec(self._noise_shape),
        )

    def advance(self, turn: Turn, spec: PolicySpec) -> Played:
        slots = turn.slots
        self._ages[slots[turn.starting]] = 0
        plan = np.zeros((3, self._size), np.int64)
        steps_left = np.minimum(turn.steps_left, self._limit - self._ages[slots])
        plan[:, slots] = turn.seeds, turn.starting, steps_left
        rows = np.zeros(self._size, np.int32)  # idle slots share one row, which stays in cache
        rows[slots] = slots
        moments = np.zeros((2, *self._architecture.input_shape), np.float32)
        if normaliser := spec.normaliser:
            moments[:] = normaliser.mean, normaliser.std
        normals = np.zeros(self._noise_shape, np.float32)
        for slot, rng in zip(slots, turn.rngs, strict=True) if normals.size else ():
            if rng:
                normals[:, slot] = rng.standard_normal(normals.shape[::2], np.float32)
        self._states, totals, rewards, seen, paths = self._segment(
            self._bank.weights, self._states, *map(tf.constant, (rows, plan, moments, normals))
        )
        steps, terminated = totals.numpy()[:, slots]
        self._ages[slots] += steps
        observing = slots[turn.observing]
        return Played(
            steps,
            (terminated > 0) | (self._ages[slots] >= self._limit),
            rewards.numpy()[:, slots],
            tf.gather(seen, observing, axis=1).numpy() if len(observing) else None,
            paths.numpy()[:, slots] if self._whole_paths else None,
        )

    def behaviours(self, slots: np.ndarray) -> np.ndarray:
        return self._behaviour(self._states).numpy()[slots]

    def close(self) -> None:
        pass

    def _played(
        self,
        weights: Weights,
        states: Tensor,
        rows: Tensor,
        plan: Tensor,
        moments: Tensor,
        normals: Tensor,
    ) -> tuple[Tensor, ...]:
        """Unrolled, because each turn of a `tf.while_loop` waits for the device."""
        states, totals = self._start(states, plan)
        history = []
        for normal in tf.unstack(normals):
            x, seen = self._observe(states, totals, plan, moments)
            outputs = forward(self._architecture.layers, weights, rows, x)
            states, totals, reward = self._act(states, totals, plan, outputs, normal)
            history.append((reward, seen, self._behaviour(states) if self._whole_paths else 0.0))
        return states, totals, *map(tf.stack, zip(*history, strict=True))

    def _started(self, states: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and `totals`: each slot's steps in this segment, and 1 once it terminated."""
        fresh = self._dynamics.initial_state(start_draws(plan[0], self._dynamics.reset_draws))
        return tf.where(plan[1, :, None] > 0, fresh, states), tf.zeros_like(plan[:2])

    def _observed(
        self, states: Tensor, totals: Tensor, plan: Tensor, moments: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = observation = self._dynamics.observe(states)
        if self._clip is not None:
            x = tf.clip_by_value((x - moments[0]) / moments[1], -self._clip, self._clip)
        return x, tf.where(_live(totals, plan)[:, None], observation, 0.0)

    def _acted(
        self, states: Tensor, totals: Tensor, plan: Tensor, outputs: Tensor, normals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        live = _live(totals, plan)
        after, reward, terminated = self._dynamics.advance(states, self._action(outputs, normals))
        totals += tf.cast(tf.stack([live, live & terminated]), tf.int64)
        return tf.where(live[:, None], after, states), totals, tf.where(live, reward, 0.0)

    def _action(self, outputs: Tensor, normals: Tensor) -> Tensor:
        head = self._architecture.head
        if head.kind == "argmax":
            return tf.argmax(outputs, axis=1, output_type=tf.int32)
        if head.kind == "bins":
            low, high = bounds(self._dynamics.info.action)
            best = tf.argmax(tf.reshape(outputs, [self._size, len(low), -1]), axis=2)
            outputs = low + (high - low) * tf.gather(np.array(head.bins, np.float32), best)
        return outputs + head.noise_std * normals if head.noise_std else outputs


def _live(totals: Tensor, plan: Tensor) -> Tensor:
    return (totals[0] < plan[2]) & (totals[1] < 1)
