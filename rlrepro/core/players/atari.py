"""Whole Atari episodes of one feed-forward policy, on one core."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from hashlib import sha256

import numpy as np

from rlrepro.core import indexed
from rlrepro.core.players.atari_drivers import SLOT, Driver, FusedDriver, GraphDriver, Stretch
from rlrepro.core.players.atari_sharing import ATLAS, LANDMARK, state_key
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari, make_atari
from rlrepro.gym_tf.native.backend import backend
from rlrepro.gym_tf.spec import noop_count
from rlrepro.system.runtime import tf

# An episode that merges with a cut one may be a few steps younger. Playing this far past the
# cutoff saves it from replaying everything to add its last steps.
STEPS_PAST_CUTOFF = 32
_NO_LIMIT = 2**62


class AtariPlayer(Player):
    """Use one instance for each thread. Episodes given to one call of `play` share their work."""

    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        super().__init__(spec, recording)
        self.steps_emulated = 0  # less than the outcomes' lengths by what was shared
        self._step_limit = games.step_limit(spec.env)
        # A shared stretch must not depend on the age of the episode that played it.
        env = make_atari(spec.env.model_copy(update={"max_episode_steps": _NO_LIMIT}), 1)
        driver = FusedDriver if isinstance(env, NativeAtari) else GraphDriver
        self._driver: Driver = driver(env, spec.architecture.layers)
        self._loader = indexed.WeightLoader(spec.architecture)

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        architecture = spec.architecture
        return (
            spec.env.id in games.GAMES
            and indexed.supports(architecture)
            and architecture.input_shape == games.OBSERVATION_SHAPE
            and architecture.head.kind in ("argmax", "categorical")
            and spec.normaliser is None
        )

    @staticmethod
    def releases_gil(spec: PolicySpec) -> bool:
        return backend() == "native"

    @staticmethod
    def start(episode: Episode) -> int:
        return noop_count(episode.seed)

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        by_start: dict[int, dict[int, int]] = defaultdict(dict)  # the length allowed, by position
        draws = self.spec.architecture.head.kind == "categorical"
        for position, episode in enumerate(episodes):
            if episode.observe or (episode.sample and draws):
                yield [position], self._play_stepwise(theta, episode)
            else:
                limit = min(episode.cutoff or self._step_limit, self._step_limit)
                by_start[self.start(episode)][position] = limit
        with tf.device(indexed.CPU):
            weights = self._loader.load(theta, self.spec.reference_batch)
            self._driver.load(weights)
        route = self._alone
        if len(episodes) > 1:
            route = partial(self._shared, self._identify(theta, weights))
        for noops, limits in by_start.items():
            with tf.device(indexed.CPU):
                whole = _join(list(route(noops, max(limits.values()))))
            yield list(limits), [self._outcome(whole, limit) for limit in limits.values()]

    def close(self) -> None:
        self._driver.env.close()

    def _alone(self, noops: int, steps: int) -> Iterator[Stretch]:
        self._replay(noops, [])
        while steps > 0:
            yield (stretch := self._advance(steps))
            steps = 0 if stretch.over else steps - len(stretch.actions)

    def _shared(self, policy: Hashable, noops: int, steps: int) -> Iterator[Stretch]:
        here: bytes | int = noops
        console_at = None
        path: list[Stretch] = []
        while steps > (-STEPS_PAST_CUTOFF if console_at == here else 0):
            if (edge := ATLAS.find(policy, here)) is None:
                if console_at != here:
                    self._replay(noops, path)
                stretch = self._advance(4 * LANDMARK, LANDMARK)
                console_at = state_key(*self._driver.env.snapshot(0))
                edge = stretch, console_at
                ATLAS.add(policy, here, *edge)
            stretch, here = edge
            yield stretch
            if stretch.over:
                return
            path.append(stretch)
            steps -= len(stretch.actions)

    def _replay(self, noops: int, path: list[Stretch]) -> None:
        """Brings the console to the end of `path`. ALE's saved states would not be exact."""
        self._driver.env.reset(SLOT, np.array([noops - 1]))
        for stretch in path:
            self.check_cancelled()
            self.steps_emulated += len(stretch.actions)
            for action in stretch.actions.astype(np.int32):
                self._driver.env.step(SLOT, action[None])

    def _advance(self, steps: int, landmark: int = 0) -> Stretch:
        self.check_cancelled()
        stretch = self._driver.advance(steps, landmark)
        self.steps_emulated += len(stretch.actions)
        return stretch

    def _identify(self, theta: np.ndarray, weights: list[indexed.LayerWeights]) -> Hashable:
        """All that decides a stretch, beside the state that it starts from."""
        digest = sha256(np.ascontiguousarray(theta).data)
        for layer in weights:
            digest.update(layer.affine.numpy().data)  # holds the reference batch's part
        setup = repr((self.spec.env, self.spec.architecture.layers))
        return digest.digest(), type(self._driver), setup

    def _outcome(self, whole: Stretch, limit: int) -> Outcome:
        length = min(limit, len(whole.actions))
        rewards = whole.rewards[:length].astype(np.float64)
        ended = length == self._step_limit or (whole.over and length == len(whole.actions))
        trajectory = self.recording.behaviour == "trajectory"
        traced = self.recording.trace
        return Outcome(
            score=float(rewards.sum()),
            sign_score=float(np.sign(rewards).sum()),
            length=length,
            behaviour=whole.ram[:length] if trajectory else whole.ram[length - 1].copy(),
            cut=not ended,
            trace=Trace(whole.actions[:length].astype(np.int64), rewards) if traced else None,
        )

    def _play_stepwise(self, theta: np.ndarray, episode: Episode) -> list[Outcome]:
        """For the rare episodes that draw their actions or sum up their observations."""
        player = StepwisePlayer(self.spec, self.recording)
        player.cancelled = self.cancelled
        return player.play(theta, [episode])


def _join(stretches: list[Stretch]) -> Stretch:
    actions, rewards, ram, over = zip(*stretches, strict=True)
    return Stretch(np.concatenate(actions), np.concatenate(rewards), np.concatenate(ram), over[-1])
