"""On-policy collection: playing a stochastic policy for a rollout of T steps in B environments."""

from typing import NamedTuple

import numpy as np

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.environments import EpisodeLog, RolloutState, TrainingEnv
from rlrepro.agents.networks.actor_critic import ActorCritic
from rlrepro.core.network.actions import for_environment, sample
from rlrepro.core.network.tf_forward import Memory, Variables, merge_time
from rlrepro.system.arrays import Array, Tree, tree_map
from rlrepro.system.runtime import tf


class Steps(NamedTuple):
    """Arrays of [T, B, ...]."""

    inputs: Array
    first: Array
    actions: Array
    rewards: Array
    ended: Array
    played: Array  # false in the padding after an episode's end
    # Kept only where a second pass of the network would be dear.
    outputs: Array = None
    values: Array = None
    # Kept only to bootstrap at time limits.
    truncated: Array = None
    reached: Array = None
    reached_memory: Memory | None = None


class Rollout(NamedTuple):
    steps: Steps
    memory: Memory  # before the first step
    # What comes after the last step.
    last_inputs: Array
    last_memory: Memory
    last_values: Array = None  # if the collector has them, its rewards are bootstrapped too


class RolloutCollector:
    def __init__(self, env: TrainingEnv, network: ActorCritic, compiler: Backend) -> None:
        self.env, self.network, self.stops = env, network, env.settings.stops_with_episode
        self._account = compiler.part(env.account_all)

    def start(self, copy: int = 0) -> RolloutState:
        return self.env.start(copy)._replace(memory=self.network.blank_memory(self.env.size))

    def draw(self, rng: np.random.Generator, rollouts: int) -> Tree:
        """For each step, the noise that picks the actions, and the start of any new episode."""
        shape = (rollouts, self.env.length)
        noise = self.network.distribution.draw(rng, (*shape, self.env.size))
        return noise, self.env.draw(rng, shape)

    def collect(
        self, theta: Array, start: RolloutState, draws: Tree, copy: int = 0
    ) -> tuple[RolloutState, Rollout, EpisodeLog]:
        env, xp, network = self.env, self.env.xp, self.network
        head, space = network.actor.head, env.info.action
        bootstraps = not env.settings.time_limit_is_terminal
        predict, logstd = network.bind(theta)

        def act(carry: tuple[RolloutState, Array], draw: Tree) -> Tree:
            (now, count), (noise, starts) = carry, draw
            outputs, values, memory = predict(now.inputs, now.first, now.memory)
            actions = sample(xp, head, space, outputs, noise, logstd)
            sent = for_environment(xp, head, space, actions)
            following, raw, reached = env.step(now, sent, starts, bootstraps, copy)
            # Where acting is cheap, one pass over the whole rollout finds these sooner.
            predicted = (None, None) if env.settings.acts_cheaply else (outputs, values)
            left = (reached, memory) if bootstraps else (None, None)
            row = (now.inputs, now.first, actions), raw, predicted, left
            return (following._replace(memory=memory) if memory else following, count + 1), row

        def has_ended(carry: tuple[RolloutState, Array]) -> Array:
            return carry[0].first[0] & (carry[1] > 0)

        (after, count), (chosen, raw, predicted, left) = xp.scan(
            act, (start, np.int32(0)), draws, until=has_ended if self.stops else None
        )
        stats, (rewards, log) = self._account(after.stats, raw, count if self.stops else None)
        truncated = raw.ended & ~raw.terminal if bootstraps else None
        played = log.length > 0
        steps = Steps._make((*chosen, rewards, raw.ended, played, *predicted, truncated, *left))
        rollout = Rollout(steps, start.memory, after.inputs, after.memory)
        return after._replace(stats=stats), rollout, log

    def as_played(self, variables: Variables, rollout: Rollout) -> tuple[Array, Array]:
        """The outputs, [T * B, width], and the values, [T, B], of the weights that played it."""
        steps = rollout.steps
        if steps.outputs is not None:
            return merge_time(steps.outputs), steps.values
        outputs, values, _ = self.network.predict(variables, steps.inputs, steps.first, {})
        return outputs, tf.reshape(values, steps.rewards.shape)

    def bootstrap(self, variables: Variables, rollout: Rollout) -> tuple[Array, Array]:
        """The rewards, plus the value of whatever a time limit cut off, and the last values."""
        steps, values = rollout.steps, self.network.values
        if rollout.last_values is not None:
            return steps.rewards, rollout.last_values
        last_values = values(variables, rollout.last_inputs, rollout.last_memory)
        if steps.truncated is None:
            return steps.rewards, last_values

        def values_left() -> Array:
            reached = steps.reached, steps.reached_memory
            if self.stops:  # only the last step played can be cut
                last = tf.reduce_sum(tf.cast(steps.played, tf.int32)) - 1
                return values(variables, *tree_map(lambda x: x[last], reached))[None]
            each = values(variables, *tree_map(merge_time, reached))
            return tf.reshape(each, steps.rewards.shape)

        left = tf.cond(
            tf.reduce_any(steps.truncated),
            lambda: tf.where(steps.truncated, values_left(), 0.0),
            lambda: tf.zeros_like(steps.rewards),
        )
        return steps.rewards + self.env.settings.gamma * left, last_values
