"""Playing a stochastic policy for a segment of steps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rlrepro.agents.loop.agent import Agent
from rlrepro.agents.loop.training_env import Report, Situation, image_scaling
from rlrepro.agents.networks.actor_critic import ActorCritic, Prediction
from rlrepro.agents.networks.layers import Memory, Weights, dense_pass, merge_time
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.system.arrays import HOST, Array, Tree, tree_map
from rlrepro.system.runtime import tf


class Actor(NamedTuple):
    situation: Situation
    memory: Memory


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


class Segment(NamedTuple):
    steps: Steps
    memory: Memory  # before the first step
    # What comes after the last step.
    last_inputs: Array
    last_memory: Memory


class OnPolicyAgent(Agent):
    """`groups` actors, each playing `size` environments for `length` steps at a time."""

    def __init__(
        self,
        settings: Tree,
        context: Context,
        *,
        size: int,
        length: int | str,
        groups: int = 1,
        stops_at_episode_end: bool = False,
    ) -> None:
        images = settings.convolutional
        super().__init__(settings, context, size, length, groups, image_scaling if images else None)
        self.network = ActorCritic(settings, self.task.input_shape, self.task.info.action)
        self._stops = stops_at_episode_end or length == "episode"
        self._plain = not (settings.recurrent or images)
        self._settle = self.compiled(self.task.settle)
        self._split = self.compiled(self.network.weights)
        self._predict_one = self.compiled(self._predict_step)

    def initial_theta(self) -> np.ndarray:
        return self.network.initial_theta(generator(self.context.seed, "weights"))

    def initial_actor(self, group: int = 0) -> Actor:
        return Actor(self.task.start(group), self.network.blank_memory(self.task.size))

    def acting_policy(self, theta: np.ndarray, actor: Actor) -> Policy:
        architecture = self.network.actor
        spec = self.task.spec(architecture, actor.situation.observed)
        return Policy(spec, theta[: architecture.num_params])

    def draw_segments(self, rng: np.random.Generator, count: int) -> Tree:
        shape = (count, self.length)
        noise = self.network.distribution.draw(rng, (*shape, self.task.size))
        return noise, self.task.envs.draw(rng, shape)

    def play(self, theta: Array, actor: Actor, draws: Tree) -> tuple[Actor, Segment, Report]:
        xp, distribution = self.task.xp, self.network.distribution
        bootstraps = not self.settings.time_limit_is_terminal
        predict, logstd = self._bind(theta)

        def act(carry: tuple[Situation, Memory, Array], draw: Tree) -> Tree:
            now, memory, count = carry
            outputs, values, memory = predict(now.inputs, now.first, memory)
            actions = distribution.sample(xp, outputs, logstd, draw[0])
            following, outcome, reached = self.task.move(now, actions, draw[1], bootstraps)
            predicted = (None, None) if self._plain else (outputs, values)
            left = (reached, memory) if bootstraps else (None, None)
            row = (now.inputs, now.first, actions), outcome, predicted, left
            return (following, memory, count + 1), row

        def has_ended(carry: tuple[Situation, Memory, Array]) -> Array:
            return carry[0].first[0] & (carry[2] > 0)

        (after, memory, count), (chosen, outcomes, predicted, left) = xp.scan(
            act, (*actor, np.int32(0)), draws, until=has_ended if self._stops else None
        )
        books, rewards, report = self._settle(after.books, outcomes, count if self._stops else None)
        truncated = outcomes.ended & ~outcomes.terminal if bootstraps else None
        played = report.length > 0
        steps = Steps._make(
            (*chosen, rewards, outcomes.ended, played, *predicted, truncated, *left)
        )
        segment = Segment(steps, actor.memory, after.inputs, memory)
        return Actor(after._replace(books=books), memory), segment, report

    def rewards_and_last_values(self, weights: Weights, segment: Segment) -> tuple[Array, Array]:
        """Where a time limit cut an episode, its reward gains the value of what was left (T1)."""
        steps = segment.steps
        last_values = self._values(weights, segment.last_inputs, segment.last_memory)
        if steps.truncated is None:
            return steps.rewards, last_values

        def values_left() -> Array:
            reached = steps.reached, steps.reached_memory
            if self._stops:  # only the last step played can be cut
                last = tf.reduce_sum(tf.cast(steps.played, tf.int32)) - 1
                return self._values(weights, *tree_map(lambda x: x[last], reached))[None]
            values = self._values(weights, *tree_map(merge_time, reached))
            return tf.reshape(values, steps.rewards.shape)

        left = tf.cond(
            tf.reduce_any(steps.truncated),
            lambda: tf.where(steps.truncated, values_left(), 0.0),
            lambda: tf.zeros_like(steps.rewards),
        )
        return steps.rewards + self.settings.gamma * left, last_values

    def _values(self, weights: Weights, inputs: Array, memory: Memory) -> Array:
        return self._predict_step(weights, inputs, tf.zeros(inputs.shape[0], bool), memory).values

    def _predict_step(
        self, weights: Weights, inputs: Array, first: Array, memory: Memory
    ) -> Prediction:
        return self.network.predict(weights, inputs[None], first[None], memory)

    def _bind(self, theta: Array) -> tuple[Callable[..., Prediction], Array]:
        """The quickest pass for one step with these weights, and their log deviation."""
        if self._plain and self.task.xp is HOST:
            actor = self.network.actor
            own = theta[: actor.num_params]
            outputs, logstd = dense_pass(actor, own), actor.unflatten(own).get("head/logstd")
            return lambda x, _, memory: Prediction(outputs(x), None, memory), logstd
        weights = self._split(theta)  # once, since it copies every weight
        return partial(self._predict_one, weights), weights.get("head/logstd")
