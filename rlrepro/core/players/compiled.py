"""Whole episodes of many small policies at once, on an in-graph environment."""

from collections.abc import Callable, Sequence
from math import isfinite

import numpy as np

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.compiled_loop import SEGMENT, block_loop, block_width
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.seeds import generator, normals
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.envs.in_graph import LONGEST_EPISODE
from rlrepro.system.failures import step_failure
from rlrepro.system.runtime import Tensor, tf

# Beyond this a block's weights leave the cache, and its written-out sums compile slowly.
_WIDEST_LAYER = 128
_NOTHING = np.zeros(0, np.float32)


class CompiledPlayer(Player):
    """Sums up observations only for a spec that has a normaliser."""

    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        super().__init__(spec, recording)
        self._width = self.width(spec)
        clip = spec.normaliser.clip if spec.normaliser else None
        self._loop = block_loop(spec.architecture, spec.env, clip)

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        architecture = spec.architecture
        return (
            registry.in_graph(spec.env)
            and not spec.is_rescaled
            and spec.stacked_frames == 1
            and architecture.head.kind in ("argmax", "identity", "bins")
            and all(
                layer.kind == "dense" and layer.norm == "none" and layer.units <= _WIDEST_LAYER
                for layer in architecture.layers
            )
        )

    @staticmethod
    def releases_gil(spec: PolicySpec) -> bool:
        return True

    @staticmethod
    def width(spec: PolicySpec) -> int:
        return block_width(spec.architecture)

    def play_each(self, thetas: Sequence[np.ndarray], episodes: Sequence[Episode]) -> Finished:
        for first in range(0, len(episodes), self._width):
            block = slice(first, first + self._width)
            outcomes = self._play_block(np.asarray(thetas[block]), episodes[block])
            yield range(len(episodes))[block], outcomes

    def _play_block(self, thetas: np.ndarray, episodes: Sequence[Episode]) -> list[Outcome]:
        count, loop = len(episodes), self._loop
        columns = np.zeros((thetas.shape[1], self._width), np.float32)
        columns[:, :count] = thetas.T
        plan = np.zeros((3, self._width), np.int64)  # a spare lane's cutoff is 0 steps
        plan[0, :count] = [episode.seed for episode in episodes]
        plan[1, :count] = [min(e.cutoff or LONGEST_EPISODE, LONGEST_EPISODE) for e in episodes]
        weights, moments = tf.constant(columns), tf.constant(self._moments())
        noise = self._action_noise(episodes)
        # Recording takes the same program a step at a time, since another might round otherwise.
        stepwise = self.recording.trace or self.recording.behaviour == "trajectory"
        lanes, steps = loop.blank, 0 if stepwise else SEGMENT
        history: list[np.ndarray] = []
        while not history or history[-1][loop.rows["playing"]].any():
            self.check_cancelled()
            plan[2] = steps
            lanes = loop.advance(weights, tf.constant(plan), lanes, moments, noise(steps))
            if not stepwise:
                history.clear()
            history.append(lanes.numpy()[:, :count])
            steps = 1 if stepwise else SEGMENT
        return self._outcomes(np.array(history), episodes)

    def _moments(self) -> np.ndarray:
        if normaliser := self.spec.normaliser:
            return np.array([normaliser.mean, normaliser.std], np.float32)[..., None]
        return _NOTHING

    def _action_noise(self, episodes: Sequence[Episode]) -> Callable[[int], Tensor]:
        """A source of the next steps' standard normals: those that the plain player draws."""
        if not self.spec.architecture.head.noise_std:
            return lambda steps: tf.constant(_NOTHING)
        rngs = {k: generator(e.seed, "actions") for k, e in enumerate(episodes) if e.sample}
        size = self.spec.action_space.shape[0]

        def draw(steps: int) -> Tensor:
            noise = np.zeros((SEGMENT, size, self._width), np.float32)
            for lane, rng in rngs.items():
                noise[:steps, :, lane] = normals(rng, (steps, size))
            return tf.constant(noise)

        return draw

    def _outcomes(self, history: np.ndarray, episodes: Sequence[Episode]) -> list[Outcome]:
        """`history` is [moments in time, rows, lanes]."""
        rows, last = self._loop.rows, history[-1]
        totals = (last[rows[name]][0].tolist() for name in ("score", "signs", "length"))
        ended = last[rows["ended"]][0].tolist()
        behaviours = history[:, rows["behaviour"]].transpose(2, 0, 1).astype(np.float32)
        whole = self.recording.behaviour == "trajectory"
        outcomes = []
        for lane, (episode, score, signs, steps) in enumerate(zip(episodes, *totals, strict=True)):
            length = int(steps)
            if not isfinite(score):
                problem = f"the return is {score}"
                raise step_failure(self.spec.env.id, length, problem, episode.seed)
            behaviour = behaviours[lane, 1 : length + 1] if whole else behaviours[lane, -1]
            sums = last[rows["sums"], lane].reshape(2, -1) if episode.observe else None
            trace = self._trace(history[: length + 1, :, lane]) if self.recording.trace else None
            outcomes.append(Outcome(score, signs, length, behaviour, not ended[lane], sums, trace))
        return outcomes

    def _trace(self, history: np.ndarray) -> Trace:
        rows = self._loop.rows
        actions = history[1:, rows["action"]].astype(np.float32)
        if self.spec.action_space.kind == "discrete":
            actions = actions[:, 0].astype(np.int64)
        states = history[:, rows["physics"]].astype(np.float32)
        return Trace(actions, history[1:, rows["reward"]][:, 0], states)
