"""Whole Atari episodes of one feed-forward policy, on one core."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import cycle

import numpy as np

from rlrepro.core.network import indexed
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.atari_drivers import FusedDriver, PlainDriver, Stretch
from rlrepro.core.players.atari_sharing import LANDMARK, STRETCH_CACHE
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari, PortableAtari
from rlrepro.gym_tf.atari_settings import ATARI_STARTS
from rlrepro.gym_tf.native.backend import atari_backend
from rlrepro.system.runtime import tf

# An episode that merges with a cut one may be a few steps younger. Playing this far past the
# cutoff saves it from replaying everything to add its last steps.
STEPS_PAST_CUTOFF = 32
_NO_LIMIT = 2**62
_SLOT = np.zeros(1, np.int32)
_NO_NOISE = np.zeros((0, 1))


class AtariPlayer(Player):
    """Use one instance for each thread. Episodes given to one call of `play` share their work."""

    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        super().__init__(spec, recording)
        self.steps_emulated = 0  # less than the outcomes' lengths by what was shared
        self._step_limit = games.step_limit(spec.env)
        # A shared stretch must not depend on the age of the episode that played it.
        endless = spec.env.model_copy(update={"max_episode_steps": _NO_LIMIT})
        self._driver = (
            FusedDriver(NativeAtari(endless, 1), spec)
            if atari_backend() == "native"
            else PlainDriver(PortableAtari(endless, 1))
        )

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        architecture = spec.architecture
        return (
            spec.env.id in games.GAMES
            and indexed.supports(architecture)
            and architecture.input_shape == games.OBSERVATION_SHAPE
            and architecture.head.kind in ("argmax", "categorical")
            and spec.normaliser is None
            and not spec.is_rescaled
        )

    @staticmethod
    def releases_gil(spec: PolicySpec) -> bool:
        return atari_backend() == "native"

    @staticmethod
    def start(episode: Episode) -> int:
        return episode.seed % ATARI_STARTS

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        statistics = self._driver.load(self.spec, theta)
        by_start: dict[int, dict[int, int]] = defaultdict(dict)  # the length allowed, by position
        for position, episode in enumerate(episodes):
            limit = min(episode.cutoff or self._step_limit, self._step_limit)
            if episode.observe:
                yield [position], self._play_stepwise(theta, episode)
            elif episode.sample and self.spec.architecture.head.kind == "categorical":
                yield [position], [self._outcome(_join(self._sampled(episode, limit)), limit)]
            else:
                by_start[self.spec.env.start_of(episode.seed)][position] = limit
        route = self._alone
        if len(episodes) > 1 and not self.spec.env.is_random:
            route = partial(self._shared, self._identify(theta, statistics))
        for seed, limits in by_start.items():
            whole = _join(route(seed, max(limits.values())))
            yield list(limits), [self._outcome(whole, limit) for limit in limits.values()]

    def close(self) -> None:
        self._driver.env.close()

    def _sampled(self, episode: Episode, steps: int) -> Iterator[Stretch]:
        """With the noise that the stepwise player would draw."""
        rng, (choices,) = generator(episode.seed, "actions"), self.spec.action_space.choices
        self._replay(self.spec.env.start_of(episode.seed), [])
        while steps > 0:
            noise = rng.gumbel(size=(self._driver.longest_stretch, choices))
            yield (stretch := self._advance(steps, noise=noise))
            steps = 0 if stretch.over else steps - len(stretch.actions)

    def _alone(self, seed: int, steps: int) -> Iterator[Stretch]:
        """A game that has stalled comes back to a state, and from there on is not emulated."""
        self._replay(seed, [])
        path: list[Stretch] = []
        reached: dict[bytes, int] = {}  # by the length of the path
        repeats: Iterator[Stretch] | None = None
        while steps > 0:
            yield (stretch := next(repeats) if repeats else self._advance(steps))
            steps = 0 if stretch.over else steps - len(stretch.actions)
            if steps > 0 and not repeats:
                path.append(stretch)
                since = reached.setdefault(self._driver.env.state_key(0), len(path))
                repeats = cycle(path[since:]) if since < len(path) else None

    def _shared(self, policy: Hashable, seed: int, steps: int) -> Iterator[Stretch]:
        here: bytes | int = seed
        console_at = None
        path: list[Stretch] = []
        while steps > (-STEPS_PAST_CUTOFF if console_at == here else 0):
            if (edge := STRETCH_CACHE.find(policy, here)) is None:
                if console_at != here:
                    self._replay(seed, path)
                stretch = self._advance(4 * LANDMARK, LANDMARK)
                console_at = self._driver.env.state_key(0)
                edge = stretch, console_at
                STRETCH_CACHE.add(policy, here, *edge)
            stretch, here = edge
            yield stretch
            if stretch.over:
                return
            path.append(stretch)
            steps -= len(stretch.actions)

    def _replay(self, seed: int, path: list[Stretch]) -> None:
        """Brings the console to the end of `path`. ALE's saved states would not be exact."""
        self._driver.env.reset(_SLOT, np.array([seed]))
        for stretch in path:
            self.check_cancelled()
            self.steps_emulated += len(stretch.actions)
            for action in stretch.actions.astype(np.int32):
                self._driver.env.step(_SLOT, action[None])

    def _advance(self, steps: int, landmark: int = 0, noise: np.ndarray = _NO_NOISE) -> Stretch:
        self.check_cancelled()
        steps = min(steps, self._driver.longest_stretch)
        stretch = self._driver.advance(steps, landmark, noise[:steps])
        self.steps_emulated += len(stretch.actions)
        return stretch

    def _identify(self, theta: np.ndarray, statistics: list[np.ndarray]) -> Hashable:
        """All that decides a stretch, beside the state that it starts from."""
        digest = sha256(np.ascontiguousarray(theta).data)
        for part in statistics:
            digest.update(part.data)
        setup = repr((self.spec.env, self.spec.architecture.layers))
        return digest.digest(), type(self._driver).__name__, setup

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
            trace=Trace(whole.actions[:length].astype(np.int32), rewards) if traced else None,
        )

    def _play_stepwise(self, theta: np.ndarray, episode: Episode) -> list[Outcome]:
        """For the rare episodes that sum up their observations."""
        player = StepwisePlayer(self.spec, self.recording)
        player.cancelled = self.cancelled
        return player.play(theta, [episode])


def _join(stretches: Iterator[Stretch]) -> Stretch:
    with tf.device(indexed.CPU):  # they are played as they are asked for
        actions, rewards, ram, over = zip(*stretches, strict=True)
    return Stretch(np.concatenate(actions), np.concatenate(rewards), np.concatenate(ram), over[-1])
