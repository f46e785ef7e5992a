"""Off-policy collection: playing one environment into a replay, and learning from its batches."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from rlrepro.agents.loop.settings import BYTES_PER_WEIGHT, AgentSettings, Positive
from rlrepro.agents.loop.training_env import EpisodeLog, RolloutState, TrainingEnv
from rlrepro.agents.networks.feed_forward import FeedForwardSettings
from rlrepro.agents.parts.replay_buffer import Buffer, FrameReplay, Replay, Transitions
from rlrepro.core.actions import for_environment
from rlrepro.core.architecture import Head
from rlrepro.core.inputs import input_shape
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.preprocessing import RECIPES
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Batch, Capacity, Whole
from rlrepro.system.arrays import GRAPH, Array, Body, Tree
from rlrepro.system.compiler import Compiler
from rlrepro.system.runtime import tf


class OffPolicySettings(FeedForwardSettings, AgentSettings):
    buffer_size: Capacity = 50_000  # transitions; the oldest leave first
    batch_size: Batch = 32  # drawn with replacement
    learning_starts: Whole = 0  # steps before the first update, and never fewer than a batch
    max_grad_norm: Positive | None = None  # of each network's gradient
    budget_counts_warm_up: bool = True  # or else `learning_starts` steps come before step 0

    replays_observations: ClassVar[bool] = True

    @property
    def uncounted_steps(self) -> int:
        return 0 if self.budget_counts_warm_up else self.learning_starts

    @property
    def warm_up_steps(self) -> int:
        return max(self.learning_starts, min(self.batch_size, self.buffer_size))

    @property
    def batch_multiply_adds(self) -> int:
        return self.batch_size * sum(map(prod, pairwise(self.layers)))

    @property
    def batches_per_rollout(self) -> int:
        return 1

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        inputs = prod(input_shape(info.observation, self.frame_stack))
        # Atari's replay keeps one frame in four, as bytes; any other, two observations as floats.
        row = inputs // 4 if info.kind == "atari" else 8 * inputs
        widths = self.layers if self.has_front_end else (inputs, *self.layers)
        rollouts = max((self.steps_per_iteration or 0) // self.rollout_length(info), 1)
        batches = self.batches_per_rollout * (8 * inputs + 8 * rollouts) + 4 * sum(self.layers)
        return super().memory_bytes(env, info, workers, steps) | {
            "buffer_size": min(self.buffer_size, steps + self.uncounted_steps) * row,
            "layers": BYTES_PER_WEIGHT * sum(map(prod, pairwise(widths))),
            "batch_size": self.batch_size * batches,
        }

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if env.restart_after_lost_life and not self.life_loss_is_terminal:
            raise InputError(
                "env.restart_after_lost_life is true, and the replay cannot hold a transition "
                "into a new frame stack; set life_loss_is_terminal to true"
            )
        if (
            steps is not None
            and max(steps + self.uncounted_steps, self.shortest_run) < self.warm_up_steps
        ):
            key = "learning_starts" if self.learning_starts == self.warm_up_steps else "batch_size"
            raise InputError(
                f"steps is {steps}, less than {key} ({self.warm_up_steps}), so nothing would be "
                f"learnt; give more steps, or lower {key}"
            )


class ReplayState(NamedTuple):
    rollout: RolloutState
    buffer: Buffer
    episodes: Array  # that have ended
    noise: Array = None  # the state of a noise process


# From the network's inputs, the state and a step's draw: the action as the replay keeps it, and
# the noise's next state.
Explore = Callable[[Array, ReplayState, Tree], tuple[Array, Array]]


class ReplayCollector:
    def __init__(
        self,
        settings: OffPolicySettings,
        env: TrainingEnv,
        head: Head,
        prioritised: bool = False,
        gives_bytes: bool = False,
    ) -> None:
        """With `gives_bytes`, a batch's Atari frames may be uint8, which stands for 255ths."""
        self.settings, self.env, self._head = settings, env, head
        space = env.info.action
        action = np.zeros(np.prod(space.shape), "f4") if space.kind == "box" else np.zeros((), "i4")
        arguments = settings.buffer_size, env.input_shape, action, prioritised
        if env.info.kind == "atari":
            in_bytes = RECIPES[env.context.env.preprocessing].rounding != "none"
            self.replay: Replay = FrameReplay(
                *arguments, in_bytes=in_bytes, gives_bytes=gives_bytes
            )
        else:
            self.replay = Replay(*arguments)

    def start(self, noise: Array = None) -> ReplayState:
        return ReplayState(self.env.start(), self.replay.empty(), np.array(0), noise)

    def collect(
        self,
        start: ReplayState,
        explore: Explore,
        draws: Tree,
        priority_of: Callable[[Transitions], Array] | None = None,
    ) -> tuple[ReplayState, EpisodeLog]:
        """`draws` is a pair with a row for each step: `explore`'s, and the environment's."""
        env, xp, restarts = self.env, self.env.xp, self.env.context.env.restart_after_lost_life

        def act(before: ReplayState, draw: Tree) -> tuple[ReplayState, EpisodeLog]:
            now = before.rollout
            action, noise = explore(env.normalised(now.inputs, now), before, draw[0])
            sent = for_environment(xp, self._head, env.info.action, action)
            following, raw, reached = env.step(now, sent, draw[1], with_reached=True)
            stats, (reward, log) = env.account(xp, now.stats, raw)
            one = Transitions(now.inputs, action, reward, reached, raw.terminal)
            priority = priority_of(one) if priority_of else None
            new_stack = now.first[0] if restarts else now.stats.length[0] < 1
            buffer = self.replay.add(xp, before.buffer, one, new_stack, priority)
            episodes = before.episodes + xp.cast(log.over[0], np.int64)
            return ReplayState(following._replace(stats=stats), buffer, episodes, noise), log

        def has_ended(after: ReplayState) -> Array:
            return after.episodes > start.episodes

        stops = self.settings.rollout_shape[0] == "episode"
        return xp.scan(act, start, draws, until=has_ended if stops else None)

    def slots(self, buffer: Buffer, shares: Array) -> Array:
        """Uniform numbers, [updates, batch], as the places of transitions in the replay."""
        return self.replay.slots(self.env.xp, buffer, shares)

    def updater(self, update: Body, compiler: Compiler) -> Callable[..., tuple[Tree, Tree]]:
        """`update(learner, (batch, *more))` as `learn(learner, state, slots, *more)`.

        That makes an update for each row of `slots` and `more`, once the replay has warmed up.
        Until then the results are zeros in a graph, and None outside one.
        """
        updates = compiler.part(partial(GRAPH.scan, update), resident=True)

        def learn(learner: Tree, now: ReplayState, slots: Array, *more: Tree) -> tuple[Tree, Tree]:
            warm = now.buffer.added >= self.settings.warm_up_steps
            if not (compiler.whole or warm):
                return learner, None
            # Gathered beforehand, since XLA copies all of a replay that a loop or a branch reads.
            batch = self.replay.take(self.env.xp, now.buffer, slots)
            inputs, reached = (
                self.env.normalised(x, now.rollout) for x in (batch.inputs, batch.reached)
            )
            rows = batch._replace(inputs=inputs, reached=reached), *more
            if compiler.whole:
                return updates(learner, rows, count=tf.where(warm, slots.shape[0], 0))
            return updates(learner, rows)

        return learn
