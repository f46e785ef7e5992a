"""Whole MuJoCo episodes of one dense policy, on one core, with the loop in C++."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.seeds import generator, normals
from rlrepro.gym_tf.physics.pool import PhysicsPool
from rlrepro.gym_tf.spaces import bounds
from rlrepro.gym_tf.spec import Space
from rlrepro.system.runtime import tf

_SLOT = np.zeros(1, np.int32)
_STRETCH = 250  # steps in one call, which take well under a second, so that `cancel` is prompt
_NO_NOISE = np.zeros(0, np.float32)


def can_control(architecture: Architecture) -> bool:
    """Whether src/physics/control.cc computes it."""
    return (
        len(architecture.input_shape) == 1
        and architecture.head.kind in ("identity", "gaussian", "squashed")
        and all(layer.kind == "dense" and layer.norm == "none" for layer in architecture.layers)
    )


def controller(architecture: Architecture, actions: Space) -> dict[str, Any]:
    """What the ops that play are told of a policy, beside its weights."""
    head, (low, high) = architecture.head, bounds(actions)
    scale, shift = np.ones_like(low), np.zeros_like(low)
    if head.kind == "squashed":
        scale, shift = high / 2 - low / 2, low / 2 + high / 2
    if head.kind == "identity":  # evolution's sources left these unclipped
        low, high = shift - np.inf, shift + np.inf
    return {
        "mapping": np.array([scale, shift, low, high], np.float32),
        "units": [layer.units for layer in architecture.layers],
        "activations": [layer.activation for layer in architecture.layers],
        "noise_std": head.noise_std,
    }


class PhysicsPlayer(Player):
    """Use one instance for each thread."""

    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        super().__init__(spec, recording)
        self._pool = PhysicsPool(spec.env, 1)
        self._controller = controller(spec.architecture, spec.action_space)

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        return (
            spec.stacked_frames == 1
            and not spec.is_rescaled
            and can_control(spec.architecture)
            and PhysicsPool.supports(spec.env)
        )

    @staticmethod
    def releases_gil(spec: PolicySpec) -> bool:
        return True

    def close(self) -> None:
        self._pool.close()

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        normaliser = self.spec.normaliser or Normaliser(0, 1, np.inf)
        blank = np.zeros(self.spec.observation_space.shape)
        with tf.device("/CPU:0"):
            policy = self._controller | {
                "theta": tf.constant(theta, tf.float32),
                "mean": blank + normaliser.mean,
                "deviation": blank + normaliser.std,
                "clip": np.float64(normaliser.clip),
            }
        for position, episode in enumerate(episodes):
            yield [position], [self._outcome(episode, self._stretches(policy, episode))]

    def _stretches(self, policy: dict[str, Any], episode: Episode) -> list[Any]:
        rng = generator(episode.seed, "actions") if episode.sample else None
        (width,), left = self.spec.action_space.shape, episode.cutoff or np.inf
        self._pool.reset(_SLOT, np.array([episode.seed]))
        stretches: list[Any] = []
        while left > 0 and not (stretches and stretches[-1].ended):
            self.check_cancelled()
            steps = int(min(left, _STRETCH))
            # The numbers that the stepwise player would draw.
            noise = normals(rng, (steps, width)) if rng else _NO_NOISE
            stretches.append(self._pool.play(noise=noise, steps=steps, **policy))
            left -= steps
        return stretches

    def _outcome(self, episode: Episode, stretches: list[Any]) -> Outcome:
        *columns, sums, ended = zip(*stretches, strict=True)
        actions, rewards, path = map(np.concatenate, columns)
        return Outcome(
            score=float(np.cumsum(rewards)[-1]),  # in order, whatever the instruction set
            sign_score=float(np.sign(rewards).sum()),
            length=len(rewards),
            behaviour=path if self.recording.behaviour == "trajectory" else path[-1].copy(),
            cut=not ended[-1],
            observation_sums=np.sum(sums, axis=0) if episode.observe else None,
            trace=Trace(actions, rewards) if self.recording.trace else None,
        )
