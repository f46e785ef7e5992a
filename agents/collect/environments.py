"""The environments as a learner sees them: the network's inputs, shaped rewards, and raw scores."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rlrepro.agents.parts.normalisation import Moments, RewardScale
from rlrepro.agents.settings import AgentSettings
from rlrepro.core.algorithm import Context, Start
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.inputs import encode, first_frames, input_shape, push_frame
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.preprocessing import RECIPES
from rlrepro.gym_tf.batched import begin, make_batched, step_and_reset
from rlrepro.gym_tf.contract import EnvState
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import GRAPH, NUMPY, Array, Tree, rows, tree_map

_INHERITED_COUNT = 100_000  # observations that a snapshot's statistics count for; it does not say


class EpisodeStats(NamedTuple):
    """What acting never reads, so that it can be brought up to date after a whole rollout."""

    score: Array
    length: Array
    reward_scale: RewardScale | None


class RolloutState(NamedTuple):
    """The episodes under way, a row for each environment."""

    env: EnvState
    inputs: Array  # what the network sees now
    first: Array  # whether that begins an episode, or a life where its loss is terminal
    frames: Array  # the last observations, under `frame_stack`
    observed: Moments | None
    stats: EpisodeStats
    memory: Tree = None  # of a recurrent network


class RawStep(NamedTuple):
    reward: Array
    terminated: Array
    over: Array  # the episode, for whatever reason
    ended: Array  # later rewards belong to another episode, or another life
    terminal: Array  # it ended, and nothing was left to earn


class EpisodeLog(NamedTuple):
    """The raw, whole episode up to a step. A length of 0 marks padding."""

    score: Array
    length: Array
    over: Array


class TrainingEnv:
    """Batches that reset themselves. A3C has a `copy` for each worker, and other agents one."""

    def __init__(
        self,
        settings: AgentSettings,
        context: Context,
        info: EnvInfo,
        on_steps: Callable[[int], None],
    ) -> None:
        self.settings, self.context, self.info, self.on_steps = settings, context, info, on_steps
        self.length, self.size = settings.rollout_length(info), settings.rollout_shape[1]
        self.input_shape = input_shape(info.observation, settings.frame_stack)
        self._running = settings.normalisation
        # Frames are stacked before they are normalised, or with a blank history, after.
        self.blank_history = self._running.blank_history and settings.frame_stack > 1
        self._stacks_first = settings.frame_stack > 1 and not self.blank_history
        self.fixed = settings.fixed_normaliser(context.env, info)  # or running statistics are kept
        self._inherited: dict[str, Moments] = {}  # from a warm start
        make = partial(make_batched, context.env, self.size, context.workers)
        with ExitStack() as stack:
            # An in-graph batch keeps nothing itself, so one serves every copy.
            count = 1 if info.kind == "in_graph" else settings.copies
            self.batches = [stack.enter_context(closing(make())) for _ in range(count)]
            self.close = stack.pop_all().close
        self.xp, self.draw = self.batches[0].xp, self.batches[0].draw

    @property
    def shows_bytes(self) -> bool:
        """On Atari: whether every pixel is a byte divided by 255."""
        return RECIPES[self.context.env.preprocessing].rounding != "none"

    def start_from(self, start: Start) -> None:
        """The file's normaliser goes on learning under `norm_obs`, and is otherwise kept fixed."""
        assert start.policy
        if start.policy.spec.blank_history != self.blank_history:
            raise InputError(
                f"init_from {start.path}: its blank_history is not this config's; set that to "
                f"{str(start.policy.spec.blank_history).lower()}, in ppo or a2c"
            )
        normaliser, stored = start.policy.spec.normaliser, start.critic
        if not self._running.norm_obs:
            self.fixed = normaliser
        elif normaliser:
            count = stored.get("obs_rms/count", _INHERITED_COUNT)
            self._inherited["observed"] = Moments.of(normaliser, count)
        else:
            raise InputError(
                f"init_from {start.path}: it was trained on observations as they come, but "
                "norm_obs is true; set it to false"
            )
        if "ret_rms/var" in stored:
            parts = (np.array(stored[f"ret_rms/{key}"], float) for key in ("mean", "var", "count"))
            self._inherited["returns"] = Moments(*parts)

    def start(self, copy: int = 0) -> RolloutState:
        rng = generator(self.context.seed, "first episodes", copy)
        env, observation = begin(self._batch(copy), self.draw(rng, ()))
        seen, frames = encode(self.info.observation, observation), None
        if self._stacks_first:
            seen = frames = first_frames(seen, self.settings.frame_stack)
        running = self._running
        observed = Moments.initial(seen.shape[1:]) if running.norm_obs else None
        if "observed" in self._inherited:  # a fixed normaliser is the same for each stacked frame
            observed = tree_map(
                lambda x, blank: np.full_like(blank, x), self._inherited["observed"], observed
            )
        if observed and running.norm_obs_counts_ends:
            observed = observed.merged(NUMPY, seen)
        scale = RewardScale.initial(self.size, running) if running.norm_reward else None
        scale = scale and scale._replace(moments=self._inherited.get("returns", scale.moments))
        stats = EpisodeStats(np.zeros(self.size), np.zeros(self.size, np.int32), scale)
        blank = np.zeros((self.size, *self.input_shape), np.float32) if self.blank_history else None
        inputs = self._inputs(NUMPY, seen, observed, blank)
        return RolloutState(env, inputs, np.ones(self.size, bool), frames, observed, stats)

    def step(
        self, now: RolloutState, action: Array, starts: Array, with_reached: bool, copy: int = 0
    ) -> tuple[RolloutState, RawStep, Array]:
        """Leaves `stats` to `account`. Last come the inputs reached, even across a reset."""
        xp, space = self.xp, self.info.observation
        env, step = step_and_reset(self._batch(copy), now.env, action, starts)
        self.on_steps(self.size)

        raw = self.raw_step(step.reward, step.terminated, step.truncated, step.life_lost)
        ended, over = raw.ended, raw.over

        seen, reached, frames = encode(space, step.observation), encode(space, step.reached), None
        if self._stacks_first:
            reached = push_frame(xp, now.frames, reached)
            seen = frames = push_frame(xp, now.frames, seen, over)
        observed = now.observed
        if observed and self._running.norm_obs_counts_ends:
            with_ends = partial(observed.merged_where, xp, reached, over)
            observed = xp.cond(xp.reduce_any(over), with_ends, lambda: now.observed)
        if observed:
            seen = xp.cast(seen, np.float64)  # once, for the statistics and the normaliser
            observed = observed.merged(xp, seen)
        earlier = xp.where(~rows(over, now.inputs), now.inputs, 0) if self.blank_history else None
        inputs = self._inputs(xp, seen, observed, earlier)
        return (
            RolloutState(env, inputs, ended, frames, observed, *now[-2:]),
            raw,
            self._inputs(xp, reached, observed, now.inputs) if with_reached else None,
        )

    def raw_step(
        self, reward: Array, terminated: Array, truncated: Array, life_lost: Array
    ) -> RawStep:
        ended = over = terminated | truncated
        terminal = over if self.settings.time_limit_is_terminal else terminated
        if self.settings.life_loss_is_terminal:
            ended, terminal = over | life_lost, terminal | life_lost
        return RawStep(reward, terminated, over, ended, terminal)

    def account(
        self, xp: Any, stats: EpisodeStats, step: RawStep
    ) -> tuple[EpisodeStats, tuple[Array, EpisodeLog]]:
        """The statistics after a step, and then the reward to learn from and the log's row."""
        settings, reward, scale = self.settings, step.reward, stats.reward_scale
        log = EpisodeLog(stats.score + xp.cast(reward, np.float64), stats.length + 1, step.over)
        if settings.clip_rewards_to_sign:
            reward = xp.sign(reward)
        if settings.terminal_reward is not None:
            reward = xp.where(~step.terminated, reward, settings.terminal_reward)
        if scale:
            reward = xp.cast(reward, np.float64)
            scale = scale.merged(xp, reward, step.ended, step.terminated, self._running)
            reward = scale.scale(xp, reward, self._running.clip_reward)
        going = ~step.over
        stats = EpisodeStats(xp.where(going, log.score, 0), xp.where(going, log.length, 0), scale)
        return stats, (reward, log)

    def account_all(
        self, stats: EpisodeStats, steps: RawStep, count: Array
    ) -> tuple[EpisodeStats, tuple[Array, EpisodeLog]]:
        """`account` in the graph, for `count` rows of [T, B]."""
        return GRAPH.scan(partial(self.account, GRAPH), stats, steps, count=count)

    def normalised(self, inputs: Array, now: RolloutState) -> Array:
        """Inputs that a replay keeps raw, by the statistics of the moment."""
        if not now.observed:
            return inputs
        normaliser = now.observed.normaliser(self.xp, self._running.clip_obs)
        return normaliser(self.xp.cast(inputs, np.float64), self.xp)

    def policy(self, architecture: Architecture, theta: np.ndarray, now: RolloutState) -> Policy:
        """A snapshot of the network that θ starts with, and of how it sees observations."""
        normaliser = self._normaliser(NUMPY, now.observed)
        spaces, frames = (self.info.observation, self.info.action), self.settings.frame_stack
        spec = PolicySpec(
            architecture, self.context.env, *spaces, normaliser, None, frames, self.blank_history
        )
        return Policy(spec, theta[: architecture.num_params])

    def _batch(self, copy: int) -> Any:
        return self.batches[copy if len(self.batches) > 1 else 0]

    def _normaliser(self, xp: Any, observed: Moments | None) -> Normaliser | None:
        return observed.normaliser(xp, self._running.clip_obs) if observed else self.fixed

    def _inputs(self, xp: Any, seen: Array, observed: Moments | None, earlier: Array) -> Array:
        """`earlier` is the stack that `seen` joins, where it is normalised first."""
        if observed and self.settings.replays_observations:
            seen = xp.cast(seen, np.float32)
        elif normaliser := self._normaliser(xp, observed):
            seen = normaliser(xp.cast(seen, np.float64) if observed else seen, xp)
        if self.blank_history:
            return push_frame(xp, earlier, xp.cast(seen, np.float32))
        return seen if len(seen.shape) > 1 else seen[:, None]
