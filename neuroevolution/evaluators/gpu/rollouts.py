"""A group's environments, joined to its bank: on the host, on the device, or on both."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from rlrepro.core.network.actions import choose, sample
from rlrepro.core.network.indexed import CPU, LayerWeights, forward
from rlrepro.core.network.inputs import encode
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.players.contract import Recording
from rlrepro.core.seeds import normals
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import SCREEN_WIDTH, NativeAtari
from rlrepro.gym_tf.batched import make_batched
from rlrepro.gym_tf.contract import BatchedEnv, EnvState
from rlrepro.gym_tf.native.backend import atari_backend
from rlrepro.gym_tf.pools.hosted import HostedEnv
from rlrepro.neuroevolution.evaluators.gpu import frames
from rlrepro.neuroevolution.evaluators.gpu.bank import Bank, write_rows
from rlrepro.system.arrays import GRAPH
from rlrepro.system.runtime import Tensor, tf

SEGMENT = 16  # steps that an in-graph environment takes between two looks from the host


class Running(NamedTuple):
    """The episodes under way, a row for each."""

    slots: np.ndarray  # int32
    seeds: np.ndarray
    lengths: np.ndarray  # so far: 0 where the episode begins now
    cutoffs: np.ndarray
    observing: np.ndarray  # bool: its observations are wanted
    rngs: Sequence[np.random.Generator | None]  # for those that sample their actions


class Segment(NamedTuple):
    """Up to T steps of each of n running episodes."""

    steps: np.ndarray  # [n]
    ended: np.ndarray  # bool [n]: by the environment
    rewards: np.ndarray  # [T, n], zero past an episode's steps
    observations: np.ndarray | None  # [T, observing, ...]: acted on; likewise zero
    behaviours: np.ndarray | None  # [T, n, width], when trajectories are recorded


class Rollouts(ABC):
    """Make and use them under their bank's device, where `program` runs."""

    def __init__(self, spec: PolicySpec, recording: Recording, bank: Bank, env: BatchedEnv) -> None:
        self.env, self._bank, self._architecture = env, bank, spec.architecture
        self._whole_paths = recording.behaviour == "trajectory"
        self.program = tf.function(self._on_device, autograph=False).get_concrete_function(
            bank.signature, *self._prepare(spec)
        )

    @abstractmethod
    def advance(self, running: Running, spec: PolicySpec) -> Segment: ...

    @abstractmethod
    def behaviours(self, slots: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _prepare(self, spec: PolicySpec) -> list[Tensor]:
        """Makes what stays on the device, and gives the specs of `_on_device`'s `arguments`."""

    @abstractmethod
    def _on_device(self, weights: list[LayerWeights], *arguments: Tensor) -> Tensor: ...


def make_rollouts(
    spec: PolicySpec, recording: Recording, bank: Bank, slots: int, cores: int
) -> Rollouts:
    raw_screens = spec.env.id in games.GAMES and atari_backend() == "native"
    with tf.device(CPU):
        if raw_screens:
            env: BatchedEnv = HostedEnv(NativeAtari(spec.env, slots, cores, preprocess=False))
        else:
            # The group applies the cap, since an episode's own cutoff replaces it.
            env = make_batched(spec.env.model_copy(update={"episode_cap": None}), slots, cores)
    hosted = AtariRollouts if raw_screens else HostedRollouts
    return (InGraphRollouts if env.xp is GRAPH else hosted)(spec, recording, bank, env)


class HostedRollouts(Rollouts):
    """Any environment, a step at a time. Observations go to the device, and outputs come back."""

    def advance(self, running: Running, spec: PolicySpec) -> Segment:
        slots, head, space = running.slots, spec.architecture.head, spec.action_space
        if (starting := running.lengths == 0).any():
            with tf.device(CPU):
                self.env.reset(slots, running.seeds, starting)
        outputs = self._outputs(running, spec).numpy()
        observing = slots[running.observing]
        seen = self._encoded(observing, spec)[None] if len(observing) else None
        actions = choose(head, space, outputs)
        for row, rng in enumerate(running.rngs):
            if rng:
                actions[row] = choose(head, space, outputs[row : row + 1].copy(), rng)[0]
        with tf.device(CPU):
            _, (rewards, terminated, truncated) = self.env.step(slots, actions)
        paths = self.behaviours(slots)[None] if self._whole_paths else None
        return Segment(np.ones_like(slots), terminated | truncated, rewards[None], seen, paths)

    def behaviours(self, slots: np.ndarray) -> np.ndarray:
        with tf.device(CPU):
            return self.env.final_state(slots)

    def _prepare(self, spec: PolicySpec) -> list[Tensor]:
        return [
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, *spec.architecture.input_shape]),
        ]

    def _on_device(self, weights: list[LayerWeights], *arguments: Tensor) -> Tensor:
        slots, x = arguments
        return forward(self._architecture.layers, weights, x, slots)

    def _outputs(self, running: Running, spec: PolicySpec) -> Tensor:
        x = spec.normalised(self._encoded(running.slots, spec))
        return self.program(self._bank.weights, tf.constant(running.slots), tf.constant(x))

    def _encoded(self, slots: np.ndarray, spec: PolicySpec) -> np.ndarray:
        with tf.device(CPU):
            return encode(spec.observation_space, self.env.observation(slots))


class AtariRollouts(HostedRollouts):
    """The host only emulates. Raw screens go to the device, which keeps the frame stacks."""

    env: HostedEnv

    def _prepare(self, spec: PolicySpec) -> list[Tensor]:
        self._config = spec.env
        self.stacks = tf.zeros([self.env.size, *games.OBSERVATION_SHAPE])
        return [
            tf.TensorSpec.from_tensor(self.stacks),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, 2, self.env.pool.height, SCREEN_WIDTH], tf.uint8),
            tf.TensorSpec([None], tf.bool),
        ]

    def _on_device(self, weights: list[LayerWeights], *arguments: Tensor) -> Tensor:
        stacks, slots, screens, starting = arguments
        image = frames.images(self._config.preprocessing, self.env.pool.palette, screens)
        x = frames.pushed(self._config, tf.gather(stacks, slots), image, starting)
        return write_rows(stacks, slots, x), forward(self._architecture.layers, weights, x, slots)

    def _outputs(self, running: Running, spec: PolicySpec) -> Tensor:
        new_stacks = running.lengths == 0
        with tf.device(CPU):
            screens = self.env.pool.screens(running.slots)
            if self._config.restart_after_lost_life:
                new_stacks |= self.env.life_lost(running.slots)
        slots, starting = tf.constant(running.slots), tf.constant(new_stacks)
        self.stacks, outputs = self.program(
            self._bank.weights, self.stacks, slots, screens, starting
        )
        return outputs

    def _encoded(self, slots: np.ndarray, spec: PolicySpec) -> np.ndarray:
        return tf.gather(self.stacks, slots).numpy()


class InGraphRollouts(Rollouts):
    """The maze and classic control, whole on the device. Only rewards come back each segment.

    XLA compiles for one shape, so every slot is computed, and idle ones keep their state. The
    indexed ops cannot sit under XLA, and run between its programs. Those pass on `counts`: each
    episode's length, and 1 once it has ended, in int64, since TensorFlow keeps int32 on the host.
    """

    _physics: Tensor
    _noise_shape: tuple[int, int, int]

    def advance(self, running: Running, spec: PolicySpec) -> Segment:
        slots = running.slots
        plan = np.zeros((3, self.env.size), np.int64)  # an idle slot's cutoff is 0 steps
        plan[:, slots] = running.seeds, running.lengths, running.cutoffs
        rows = np.zeros(self.env.size, np.int32)  # idle slots share one row, which stays in cache
        rows[slots] = slots
        moments = np.zeros((2, *self._architecture.input_shape), np.float32)
        if normaliser := spec.normaliser:
            moments[:] = normaliser.mean, normaliser.std
        noise = np.zeros(self._noise_shape, np.float32)
        for slot, rng in zip(slots, running.rngs, strict=True) if noise.size else ():
            if rng:
                noise[:, slot] = normals(rng, noise.shape[::2])
        self._physics, self._counts, rewards, seen, paths = self.program(
            self._bank.weights, self._physics, *map(tf.constant, (rows, plan, moments, noise))
        )
        lengths, ended = self._counts.numpy()[:, slots]
        observing = slots[running.observing]
        return Segment(
            lengths - running.lengths,
            ended > 0,
            rewards.numpy()[:, slots],
            tf.gather(seen, observing, axis=1).numpy() if len(observing) else None,
            paths.numpy()[:, slots] if self._whole_paths else None,
        )

    def behaviours(self, slots: np.ndarray) -> np.ndarray:
        return self._behaviour(self._physics, self._counts).numpy()[slots]

    def _prepare(self, spec: PolicySpec) -> list[Tensor]:
        self._clip = spec.normaliser.clip if spec.normaliser else None
        self._physics, size = self.env.blank()[0], self.env.size
        self._start, self._observe, self._act, self._behaviour = (
            tf.function(function, jit_compile=True, autograph=False)
            for function in (self._started, self._observed, self._acted, self._behaved)
        )
        noisy = prod(spec.action_space.shape) if spec.architecture.head.noise_std else 0
        self._noise_shape = (SEGMENT, size, noisy)
        return [
            tf.TensorSpec.from_tensor(self._physics),
            tf.TensorSpec([size], tf.int32),
            tf.TensorSpec([3, size], tf.int64),
            tf.TensorSpec([2, *spec.architecture.input_shape]),
            tf.TensorSpec(self._noise_shape),
        ]

    def _on_device(self, weights: list[LayerWeights], *arguments: Tensor) -> Tensor:
        """Unrolled, because each turn of a `tf.while_loop` waits for the device."""
        physics, rows, plan, moments, normals = arguments
        physics, counts = self._start(physics, plan)
        history = []
        for normal in tf.unstack(normals):
            x, seen = self._observe(physics, counts, plan, moments)
            outputs = forward(self._architecture.layers, weights, x, rows)
            physics, counts, reward = self._act(physics, counts, plan, outputs, normal)
            path = self._behaviour(physics, counts) if self._whole_paths else 0.0
            history.append((reward, seen, path))
        return physics, counts, *map(tf.stack, zip(*history, strict=True))

    def _started(self, physics: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        counts = tf.stack([plan[1], tf.zeros_like(plan[1])])
        physics, _ = self.env.reset(_state(physics, counts), self.env.starts(plan[0]), plan[1] < 1)
        return physics, counts

    def _observed(
        self, physics: Tensor, counts: Tensor, plan: Tensor, moments: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = observation = self.env.observation(_state(physics, counts))
        if self._clip is not None:
            x = Normaliser(moments[0], moments[1], self._clip)(x, GRAPH)
        return x, tf.where(_live(counts, plan)[:, None], observation, 0.0)

    def _acted(
        self, physics: Tensor, counts: Tensor, plan: Tensor, outputs: Tensor, normals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        head, live = self._architecture.head, _live(counts, plan)
        noise = normals if head.noise_std else None
        actions = sample(GRAPH, head, self.env.info.action, outputs, noise)
        (after, _), (reward, terminated, truncated) = self.env.step(
            _state(physics, counts), actions
        )
        counts += tf.cast(tf.stack([live, live & (terminated | truncated)]), tf.int64)
        return tf.where(live[:, None], after, physics), counts, tf.where(live, reward, 0.0)

    def _behaved(self, physics: Tensor, counts: Tensor) -> Tensor:
        return self.env.final_state(_state(physics, counts))


def _state(physics: Tensor, counts: Tensor) -> EnvState:
    return physics, tf.cast(counts[0], tf.int32)


def _live(counts: Tensor, plan: Tensor) -> Tensor:
    return (counts[0] < plan[2]) & (counts[1] < 1)
