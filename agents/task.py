"""The environments as a learner sees them: the network's inputs, shaped rewards, and raw scores."""

from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.arrays import HOST, Array, Tree, rows
from rlrepro.agents.environments import Feedback, make_environments
from rlrepro.agents.normalisation import Moments, NormalisationSettings, RewardScale
from rlrepro.agents.settings import AgentSettings
from rlrepro.core.actions import bounds
from rlrepro.core.algorithm import Context
from rlrepro.core.architecture import Architecture
from rlrepro.core.blueprint import Blueprint, Normaliser
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.spec import EnvInfo


class Situation(NamedTuple):
    """A row for each environment."""

    env: Tree
    inputs: Array  # what the network sees now
    first: Array  # whether that begins an episode, or a life where its loss is terminal
    score: Array
    length: Array
    frames: Array = None
    observed: Moments | None = None
    reward_scale: RewardScale | None = None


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
        self.envs = make_environments(context, info.kind, size, groups)
        self.xp = self.envs.xp
        self._bounds = bounds(info.action) if info.action.kind == "box" else None

    def start(self, group: int = 0) -> Situation:
        rng = generator(self.context.seed, "first episodes", group)
        env, observation = self.envs.reset(group, self.envs.draw(rng, ()))
        seen, frames = self._encode(HOST, observation), None
        if self.settings.frame_stack > 1:
            seen = frames = np.repeat(seen[:, None], self.settings.frame_stack, axis=1)
        # stable-baselines leaves the very first observations out of the statistics.
        observed = Moments.initial(seen.shape[1:]) if self._running.norm_obs else None
        return Situation(
            env,
            self._inputs(HOST, seen, observed),
            first=np.ones(self.size, bool),
            score=np.zeros(self.size),
            length=np.zeros(self.size, np.int32),
            frames=frames,
            observed=observed,
            reward_scale=RewardScale.initial(self.size) if self._running.norm_reward else None,
        )

    def step(
        self, now: Situation, action: Array, draw: Array, *, with_reached: bool = True
    ) -> tuple[Situation, Step]:
        """Box actions are flat, and are clipped to the bounds here."""
        xp, settings = self.xp, self.settings
        if self._bounds:
            action = xp.minimum(xp.maximum(action, self._bounds[0]), self._bounds[1])
            action = xp.reshape(action, (self.size, *self.info.action.shape))
        env, feedback = self.envs.step(now.env, action, draw)

        over = feedback.terminated | feedback.truncated
        terminal = over if settings.time_limit_is_terminal else feedback.terminated
        if settings.life_loss_is_terminal:
            terminal = terminal | feedback.life_lost
        ended = over | terminal

        seen = self._encode(xp, feedback.observation)
        reached = self._encode(xp, feedback.reached) if with_reached or self._stacks else None
        frames = None
        if self._stacks:
            reached = xp.concatenate([now.frames[:, 1:], reached[:, None]], 1)
            seen = frames = xp.where(rows(over, reached), seen[:, None], reached)
        observed = now.observed and now.observed.merged(xp, xp.cast(seen, np.float64))

        raw = xp.cast(feedback.reward, np.float64)
        reward, reward_scale = self._reward(feedback, ended, now.reward_scale)
        report = Report(now.score + raw, now.length + 1, over)
        following = Situation(
            env,
            self._inputs(xp, seen, observed),
            ended,
            xp.where(~over, report.score, 0),
            xp.where(~over, report.length, 0),
            frames,
            observed,
            reward_scale,
        )
        reached = self._inputs(xp, reached, observed) if with_reached else None
        return following, Step(reward, ended, terminal, reached, report)

    def blueprint(self, architecture: Architecture, observed: Moments | None) -> Blueprint:
        normaliser = self._fixed
        if observed:
            deviation = observed.deviation(HOST)
            normaliser = Normaliser(observed.mean.copy(), deviation, self._running.clip_obs)
        return Blueprint(
            architecture,
            self.context.env,
            self.info.observation,
            self.info.action,
            normaliser,
            stacked_frames=self.settings.frame_stack,
        )

    @property
    def _stacks(self) -> bool:
        return self.settings.frame_stack > 1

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

    def _reward(
        self, feedback: Feedback, ended: Array, scale: RewardScale | None
    ) -> tuple[Array, RewardScale | None]:
        xp, settings, reward = self.xp, self.settings, feedback.reward
        if settings.clip_rewards_to_sign:
            reward = xp.sign(reward)
        if settings.terminal_reward is not None:
            reward = xp.where(~feedback.terminated, reward, settings.terminal_reward)
        if scale:
            reward = xp.cast(reward, np.float64)
            scale = scale.merged(xp, reward, ended, settings.gamma)
            reward = scale.scale(xp, reward, self._running.clip_reward)
        return reward, scale


def image_scaling(info: EnvInfo) -> Normaliser | None:
    """Maps bounded images onto [0, 1], unless they are there already."""
    low, high = (side.reshape(info.observation.shape) for side in bounds(info.observation))
    if not np.isfinite(high - low).all() or ((low == 0) & (high == 1)).all():
        return None
    return Normaliser(low, np.where(high > low, high - low, 1), clip=1.0)
