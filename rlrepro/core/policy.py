"""What every algorithm produces and every reader returns."""

import os
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers import TransformObservation
from numpy.typing import ArrayLike

from rlrepro.core.files import snapshot, storage
from rlrepro.core.fit import moved_to
from rlrepro.core.network import indexed
from rlrepro.core.network.actions import choose
from rlrepro.core.network.forward import Network
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.core.players.select import make_player
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.destination import Destination
from rlrepro.errors import InputError
from rlrepro.files import user_path
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.host.old_gym import modernised
from rlrepro.gym_tf.host.single import time_limit_of
from rlrepro.gym_tf.ids import UNNAMED
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.system import user_code
from rlrepro.system.runtime import eager, tf


class Policy:
    """A network with its weights, normaliser and environment.

    A recurrent or frame-stacking policy remembers each row of the batch from one call of `act` or
    `outputs` to the next. Mark first observations with `episode_starts`, or call `reset`.
    """

    def __init__(self, spec: PolicySpec, theta: np.ndarray) -> None:
        self.spec = spec
        self.set_trainable_flat(theta)

    def get_trainable_flat(self) -> np.ndarray:
        return self.theta.copy()

    def set_trainable_flat(self, theta: ArrayLike) -> None:
        theta = np.array(theta, np.float32)
        if theta.shape != (expected := self.spec.architecture.num_params,):
            raise InputError(f"theta has shape {theta.shape}; give a vector of {expected} weights")
        self.theta = theta
        self._network: Network | None = None
        self._indexed: list[indexed.LayerWeights] | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a snapshot, which `load_policy` and every command open. Only ours are replaced."""
        file = user_path(path)
        if file.is_dir():
            raise InputError(f"{file} is a folder; name a file, such as {file / 'policy.h5'}")
        if file.exists() and _belongs_to_a_run(file.resolve()):
            raise InputError(f"{file} is one of a run's own files; save under another name")
        if not np.isfinite(self.theta).all():
            raise InputError(f"{file}: not saved, since some of the weights are not finite")
        save_policy(self, Destination(file, flag="", is_ours=storage.is_ours).path)

    def reset(self) -> None:
        """Start new episodes in every row."""
        if self._network:
            self._network.reset()

    def outputs(
        self, observations: ArrayLike, *, episode_starts: ArrayLike | None = None
    ) -> np.ndarray:
        """The last layer's values for a batch of the environment's own observations."""
        batch = self._checked(np.asarray(observations))
        if self._uses_indexed_ops():
            with eager(), tf.device(indexed.CPU):
                self._indexed = self._indexed or indexed.bank_of_one(self.spec, self.theta)
                layers, x = self.spec.architecture.layers, tf.constant(batch, tf.float32)
                return np.asarray(indexed.forward(layers, self._indexed, x))
        self._network = self._network or Network(self.spec, self.theta)
        starts = None if episode_starts is None else np.asarray(episode_starts, bool)
        return self._network.outputs(batch, starts)

    def act(
        self,
        observations: ArrayLike,
        *,
        sample: bool = False,
        rng: np.random.Generator | None = None,
        episode_starts: ArrayLike | None = None,
    ) -> np.ndarray:
        """An action for each observation: deterministic, or with `sample` drawn from `rng`."""
        actions = choose(
            self.spec.architecture.head,
            self.spec.action_space,
            self.outputs(observations, episode_starts=episode_starts),
            np.random.default_rng(rng) if sample else None,
            self._network.logstd if self._network else None,
        )
        space = self.spec.action_space
        return actions if space.kind == "box" else actions + np.array(space.start or 0, np.int64)

    def rollout(
        self, env: Any = None, timestep_limit: int | None = None, *, seed: int = 0
    ) -> tuple[np.ndarray, int, np.ndarray]:
        """One episode's rewards, length and behaviour.

        `env` is an environment, a callable that makes one, an id, or None for the policy's own.
        """
        if timestep_limit is not None and timestep_limit < 1:
            raise InputError(f"timestep_limit is {timestep_limit}; give 1 or more, or None")
        with eager():
            outcome = self._play(env, Episode(seed, timestep_limit))
        assert outcome.trace is not None
        return outcome.trace.rewards, outcome.length, outcome.behaviour

    def _play(self, env: Any, episode: Episode) -> Outcome:
        spec, recording = self.spec, Recording(trace=True)
        if hasattr(env, "step") and not isinstance(env, type):
            env, shape = modernised(env), array_shape(spec.observation_space)
            if not hasattr(env.unwrapped, "ale") or env.observation_space.shape == shape:
                player = StepwisePlayer(spec, recording, self._guarded(env))
                return player.play(self.theta, [episode])[0]
            # A bare emulator lacks the preprocessing that the policy was trained with.
            env = env.spec.id
        if env is not None:
            user_code.named_by_user(env)
            spec = moved_to(spec, env, "rollout")
        with closing(make_player(spec, recording)) as fastest:
            return fastest.play(self.theta, [episode])[0]

    def _guarded(self, env: Any) -> Guarded:
        """An environment of the caller's, whose observations are taken as `act` takes them."""
        if self._takes_screens(env.observation_space.dtype):
            env = TransformObservation(env, lambda screens: self._checked(screens[None])[0], None)
        guarded = Guarded(env, self.spec.env.id, time_limit_of(env))
        self._checked(np.asarray(guarded.observation_space.sample())[None])
        return guarded

    def _uses_indexed_ops(self) -> bool:
        """For the bits that the Atari player computes, whatever the size of the batch."""
        spec = self.spec
        return (
            spec.architecture.layers[0].kind == "conv"
            and indexed.supports(spec.architecture)
            and not (spec.normaliser or spec.is_rescaled)
            and spec.stacked_frames == 1
            and spec.action_space.kind != "box"
        )

    def _checked(self, batch: np.ndarray) -> np.ndarray:
        space = self.spec.observation_space
        shape = array_shape(space)
        if batch.dtype == object:
            raise InputError(
                "the observations are not an array of numbers; where they are a Dict or a Tuple, "
                "give each as gymnasium.spaces.flatten(env.observation_space, observation)"
            )
        if space.kind == "box" and (batch.ndim == 0 or batch.shape[1:] != shape):
            raise InputError(
                f"the observations have shape {batch.shape}, but this {self.spec.env.id} "
                f"policy takes a batch of shape (n, {', '.join(map(str, shape))})"
            )
        return batch.astype(np.float32) / 255 if self._takes_screens(batch.dtype) else batch

    def _takes_screens(self, dtype: np.dtype) -> bool:
        """Our Atari games show [0, 1], where other programs' wrappers give bytes."""
        space = self.spec.observation_space
        is_unit_image = len(space.shape) == 3 and space.high == (1.0,) and not space.own
        return dtype == np.uint8 and is_unit_image and self.spec.env.id in (*GAMES, UNNAMED)


def _belongs_to_a_run(file: Path) -> bool:
    in_a_series = file.parent.name in ("snapshots", "checkpoints", "clouds")
    if not in_a_series and file.name not in ("best.h5", "last.h5") and file.suffix == ".h5":
        return False
    return ((file.parent.parent if in_a_series else file.parent) / "manifest.json").exists()


def policy_to_tree(policy: Policy) -> dict[str, Any]:
    return snapshot.spec_to_tree(policy.spec) | {"theta": policy.theta}


def policy_from_tree(tree: dict[str, Any]) -> Policy:
    return Policy(snapshot.spec_from_tree(tree), tree["theta"])


def save_policy(policy: Policy, path: Path) -> None:
    """Unlike `Policy.save`, it replaces any file."""
    snapshot.write_snapshot(path, policy.spec, policy.theta)


def read_policy(path: Path) -> Policy:
    return Policy(*snapshot.read_snapshot(path))


def weights_sha256(policy: Policy) -> str:
    return sha256(policy.theta.astype("<f4").tobytes()).hexdigest()
