"""Off-policy collection: playing one environment into a replay, and learning from its batches."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.environments import EpisodeLog, RolloutState, TrainingEnv
from rlrepro.agents.networks.feed_forward import FeedForward
from rlrepro.agents.parts.replay_buffer import Buffer, FrameReplay, Replay, Transitions
from rlrepro.agents.settings import OffPolicySettings
from rlrepro.core.network.actions import for_environment
from rlrepro.core.network.architecture import Head
from rlrepro.system.arrays import Array, Body, Tree, scan
from rlrepro.system.runtime import tf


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
        reader: FeedForward | None = None,
    ) -> None:
        """If only one network reads the batches, name it: it may take Atari's frames as bytes."""
        self.settings, self.env, self._head = settings, env, head
        space = env.info.action
        action = np.zeros(np.prod(space.shape), "f4") if space.kind == "box" else np.zeros((), "i4")
        arguments = settings.buffer_size, env.input_shape, action, prioritised
        if env.info.kind == "atari":
            gives_bytes = bool(reader and reader.layers.reads_bytes)
            self.replay: Replay = FrameReplay(
                *arguments, in_bytes=env.shows_bytes, gives_bytes=gives_bytes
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

        stops = self.settings.stops_with_episode
        return xp.scan(act, start, draws, until=has_ended if stops else None)

    def slots(self, buffer: Buffer, shares: Array) -> Array:
        """Uniform numbers, [updates, batch], as the places of transitions in the replay."""
        return self.replay.slots(self.env.xp, buffer, shares)

    def updater(self, update: Body, compiler: Backend) -> Callable[..., tuple[Tree, Tree]]:
        """`update(learner, (batch, *more))` as `learn(learner, state, slots, *more)`.

        That makes an update for each row of `slots` and `more`, once the replay has warmed up.
        Until then the results are zeros in a graph, and None outside one.
        """
        updates = compiler.learning_part(partial(scan, update))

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
