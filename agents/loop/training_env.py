"""The environments as a learner sees them: the network's inputs, shaped rewards, and raw scores."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.loop.environments import Pulse, make_environments
from rlrepro.agents.loop.settings import AgentSettings
from rlrepro.agents.parts.normalisation import Moments, NormalisationSettings, RewardScale
from rlrepro.core.actions import bounds
from rlrepro.core.algorithm import Context
from rlrepro.core.architecture import Architecture
from rlrepro.core.policy_spec import Normaliser, PolicySpec
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import GRAPH, HOST, Array, Tree, rows


class Books(NamedTuple):
    """What acting never reads, so that it can be brought up to date after a whole segment."""

    score: Array
    length: Array
    reward_scale: RewardScale | None


class Situation(NamedTuple):
    """A row for each environment."""

    env: Tree
    inputs: Array  # what the network sees now
    first: Array  # whether that begins an episode, or a life where its loss is terminal
    frames: Array
    observed: Moments | None
    books: Books


class Outcome(NamedTuple):
    """Of one action, with the raw reward."""

    reward: Array
    terminated: Array
    over: Array  # the episode, for whatever reason
    ended: Array
    terminal: Array


class Report(NamedTuple):
    """The raw, whole episode so far. A length of 0 marks padding."""

    score: Array
    length: Array
    over: Array


class Step(NamedTuple):
    reward: Array
    ended: Array  # later rewards belong to another episode
    terminal: Array  # it ended, and nothing was left to earn
    reached: Array  # the inputs that the action led to, even across a reset
    report: Report


def input_shape(info: EnvInfo, frame_stack: int) -> tuple[int, ...]:
    space = info.observation
    shape = space.shape if space.kind == "box" else (sum(space.choices),)
    return (frame_stack, *shape) if frame_stack > 1 else shape or (1,)


class Task:
    def __init__(
        self,
        settings: AgentSettings,
        context: Context,
        info: EnvInfo,
        size: int,
        groups: int = 1,
        fixed: Normaliser | None = None,
    ) -> None:
        """`fixed` is applied to the observations unless their running statistics are."""
        self.settings, self.context, self.info, self.size = settings, context, info, size
        self.input_shape = input_shape(info, settings.frame_stack)
        self._running = (
            settings if isinstance(settings, NormalisationSettings) else NormalisationSettings()
        )
        self._fixed = fixed
        self.pulse = Pulse(context)
        self.envs = make_environments(context, info.kind, size, groups, self.pulse)
        self.xp = self.envs.xp
        self._bounds = bounds(info.action) if info.action.kind == "box" else None

    def start(self, group: int = 0) -> Situation:
        rng = generator(self.context.seed, "first episodes", group)
        env, observation = self.envs.reset(group, self.envs.draw(rng, ()))
        seen, frames = self._encode(HOST, observation), None
        if self.settings.frame_stack > 1:
            seen = frames = np.repeat(seen[:, None], self.settings.frame_stack, axis=1)
        observed = Moments.initial(seen.shape[1:]) if self._running.norm_obs else None
        if observed and self._running.norm_obs_counts_ends:
            observed = observed.merged(HOST, seen.astype(np.float64))
        scale = RewardScale.initial(self.size, self._running) if self._running.norm_reward else None
        books = Books(np.zeros(self.size), np.zeros(self.size, np.int32), scale)
        inputs = self._inputs(HOST, seen, observed)
        return Situation(env, inputs, np.ones(self.size, bool), frames, observed, books)

    def step(
        self, now: Situation, action: Array, draw: Array, *, with_reached: bool = True
    ) -> tuple[Situation, Step]:
        following, outcome, reached = self.move(now, action, draw, with_reached)
        books, (reward, report) = self._settle(self.xp, now.books, outcome)
        step = Step(reward, outcome.ended, outcome.terminal, reached, report)
        return Situation(*following[:-1], books), step

    def move(
        self, now: Situation, action: Array, draw: Array, with_reached: bool
    ) -> tuple[Situation, Outcome, Array]:
        """A step that leaves the books for `settle`. Box actions are flat, and clipped here."""
        xp, settings = self.xp, self.settings
        if self._bounds:
            action = xp.minimum(xp.maximum(action, self._bounds[0]), self._bounds[1])
            action = xp.reshape(action, (self.size, *self.info.action.shape))
        env, feedback = self.envs.step(now.env, action, draw)

        ended = over = feedback.terminated | feedback.truncated
        terminal = over if settings.time_limit_is_terminal else feedback.terminated
        if settings.life_loss_is_terminal:
            ended, terminal = over | feedback.life_lost, terminal | feedback.life_lost

        stacks = settings.frame_stack > 1
        seen = self._encode(xp, feedback.observation)
        reached = self._encode(xp, feedback.reached)
        frames = None
        if stacks:
            reached = xp.concatenate([now.frames[:, 1:], reached[:, None]], 1)
            seen = frames = xp.where(rows(over, reached), seen[:, None], reached)
        observed = now.observed
        if observed and self._running.norm_obs_counts_ends:
            observed = observed.merged_where(xp, xp.cast(reached, np.float64), over)
        if observed:
            seen = xp.cast(seen, np.float64)
            observed = observed.merged(xp, seen)
        return (
            Situation(env, self._inputs(xp, seen, observed), ended, frames, observed, now.books),
            Outcome(feedback.reward, feedback.terminated, over, ended, terminal),
            self._inputs(xp, reached, observed) if with_reached else None,
        )

    def settle(self, books: Books, outcomes: Outcome, count: Array) -> tuple[Books, Array, Report]:
        """In the graph: the rewards to learn from and the reports, for `count` rows of [T, B]."""
        books, results = GRAPH.scan(partial(self._settle, GRAPH), books, outcomes, count=count)
        return books, *results

    def spec(self, architecture: Architecture, observed: Moments | None) -> PolicySpec:
        normaliser = self._fixed
        if observed:
            deviation = observed.deviation(HOST)
            normaliser = Normaliser(observed.mean.copy(), deviation, self._running.clip_obs)
        return PolicySpec(
            architecture,
            self.context.env,
            self.info.observation,
            self.info.action,
            normaliser,
            stacked_frames=self.settings.frame_stack,
        )

    def _encode(self, xp: Any, observation: Array) -> Array:
        space = self.info.observation
        if space.kind == "box":
            return observation
        # Only environments on the host have discrete observations.
        columns = observation.reshape(self.size, -1).astype(int)
        one_hot = np.zeros((self.size, sum(space.choices)), np.float32)
        np.put_along_axis(one_hot, columns + np.cumsum((0, *space.choices[:-1])), 1, axis=1)
        return one_hot

    def _inputs(self, xp: Any, seen: Array, observed: Moments | None) -> Array:
        if observed:
            seen = observed.standardise(xp, xp.cast(seen, np.float64), self._running.clip_obs)
        elif fixed := self._fixed:
            seen = xp.minimum(xp.maximum((seen - fixed.mean) / fixed.std, -fixed.clip), fixed.clip)
        return seen if len(seen.shape) > 1 else seen[:, None]

    def _settle(
        self, xp: Any, books: Books, outcome: Outcome
    ) -> tuple[Books, tuple[Array, Report]]:
        settings, reward, scale = self.settings, outcome.reward, books.reward_scale
        report = Report(books.score + xp.cast(reward, np.float64), books.length + 1, outcome.over)
        if settings.clip_rewards_to_sign:
            reward = xp.sign(reward)
        if settings.terminal_reward is not None:
            reward = xp.where(~outcome.terminated, reward, settings.terminal_reward)
        if scale:
            reward = xp.cast(reward, np.float64)
            scale = scale.merged(xp, reward, outcome.ended, outcome.terminated, self._running)
            reward = scale.scale(xp, reward, self._running.clip_reward)
        going = ~outcome.over
        books = Books(xp.where(going, report.score, 0), xp.where(going, report.length, 0), scale)
        return books, (reward, report)


def image_scaling(info: EnvInfo) -> Normaliser | None:
    """Maps bounded images onto [0, 1], unless they are there already."""
    low, high = (side.reshape(info.observation.shape) for side in bounds(info.observation))
    if not np.isfinite(high - low).all() or ((low == 0) & (high == 1)).all():
        return None
    return Normaliser(low, np.where(high > low, high - low, 1), clip=1.0)
