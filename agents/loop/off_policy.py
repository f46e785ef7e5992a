"""What DDPG and DQN share: play some steps into a replay, then learn from batches out of it."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import optree
from pydantic import model_validator

from rlrepro.agents.loop.agent import Agent, Clock, Output, numpy_network
from rlrepro.agents.loop.settings import AgentSettings, Positive
from rlrepro.agents.loop.training_env import Situation
from rlrepro.agents.networks.initialisers import InitSettings
from rlrepro.agents.networks.layers import dense_pass, forward, split_weights
from rlrepro.agents.parts.replay_buffer import Buffer, FrameReplay, Replay, Transitions
from rlrepro.core.algorithm import Context
from rlrepro.core.architecture import Activation, Architecture, Layer
from rlrepro.core.policy import Policy
from rlrepro.core.policy_spec import Normaliser
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.preprocessing import RECIPES
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Count, Whole
from rlrepro.system.arrays import GRAPH, Array, Tree
from rlrepro.system.runtime import tf


class OffPolicySettings(AgentSettings, InitSettings):
    layers: tuple[Count, ...] = (64, 64)
    act_fun: Activation = "relu"
    buffer_size: Count = 50_000
    batch_size: Count = 32
    learning_starts: Whole = 0  # and never before the replay holds one batch
    max_grad_norm: Positive | None = None

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.buffer_size < self.batch_size:
            raise ValueError(
                f"buffer_size is {self.buffer_size}, less than batch_size ({self.batch_size}); "
                "the replay must hold a batch"
            )
        return self

    @property
    def warm_up_steps(self) -> int:
        return max(self.learning_starts, self.batch_size)

    def check(self, env: EnvConfig, info: EnvInfo, steps: int | None) -> None:
        super().check(env, info, steps)
        if steps is not None and steps < self.warm_up_steps:
            key = "learning_starts" if self.learning_starts > self.batch_size else "batch_size"
            raise InputError(
                f"steps is {steps}, less than {key} ({self.warm_up_steps}), so nothing would be "
                f"learnt; give more steps, or lower {key}"
            )

    def hidden_layers(self) -> list[Layer]:
        return [
            Layer(kind="dense", name=f"hidden{index}", units=units, activation=self.act_fun)
            for index, units in enumerate(self.layers)
        ]


class Experience(NamedTuple):
    situation: Situation
    buffer: Buffer
    episodes: Array  # that have ended
    noise: Array = None  # the state of a noise process


class Knowledge(NamedTuple):
    learner: Tree
    experience: Experience


def soft_update(target: Array, online: Array, tau: float) -> Array:
    return tau * online + (1 - tau) * target


class OffPolicyAgent(Agent):
    """One environment. A subclass sets `acting` and `replay`, and says how to explore and learn."""

    iteration_steps: ClassVar = {"in_graph": 1000, "gymnasium": 1000, "atari": 256}
    acting: Architecture
    replay: Replay

    def __init__(
        self,
        settings: OffPolicySettings,
        context: Context,
        length: int | str,
        scaling: Callable[[EnvInfo], Normaliser | None] | None,
    ) -> None:
        super().__init__(settings, context, 1, length, scaling=scaling)
        self._stops = length == "episode"
        self._updates = self.compiled(partial(GRAPH.scan, self.update))

    @abstractmethod
    def initial_learner(self) -> Tree: ...

    @abstractmethod
    def acting_theta(self, learner: Tree) -> Array: ...

    @abstractmethod
    def explore(
        self, outputs: Array, learner: Tree, experience: Experience, draw: Tree
    ) -> tuple[Array, Array]:
        """The action as the replay keeps it, and the noise's next state."""

    @abstractmethod
    def update(self, learner: Tree, batch: Tree) -> tuple[Tree, Tree]:
        """TensorFlow code."""

    @abstractmethod
    def learn(self, learner: Tree, buffer: Buffer, slots: Array) -> tuple[Tree, Buffer, Array]:
        """Runs `updates` on the batches in `slots` [updates, batch], and adds their tallies."""

    def for_environment(self, action: Array) -> Array:
        return action

    def first_priority(self, learner: Tree, one: Transitions) -> Array:
        return None

    def make_replay(self, action: np.ndarray, *, prioritised: bool = False) -> Replay:
        arguments = self.settings.buffer_size, self.task.input_shape, action, prioritised
        if self.task.info.kind != "atari":
            return Replay(*arguments)
        rounding = RECIPES[self.context.env.preprocessing].rounding
        return FrameReplay(*arguments, in_bytes=rounding != "none")

    def initial_knowledge(self) -> Knowledge:
        experience = Experience(self.task.start(), self.replay.empty(), np.array(0))
        return Knowledge(self.initial_learner(), experience)

    def policy(self) -> Policy:
        theta = self.acting_theta(self.knowledge.learner)
        return Policy(self.task.spec(self.acting, None), theta)

    def stored(self, knowledge: Knowledge) -> Knowledge:
        return _with_buffer(knowledge, self.replay.trimmed)

    def unstored(self, knowledge: Knowledge) -> Knowledge:
        return _with_buffer(knowledge, self.replay.padded)

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        """`draws` has a row for each step, and then a row of shares for each update."""
        xp, (learner, experience), (steps, shares) = self.task.xp, knowledge, draws
        experience, report = self._play(learner, experience, steps)
        buffer, tallies = experience.buffer, None
        if xp is GRAPH or self.is_warm(buffer):
            slots = self.replay.slots(xp, buffer, shares)
            learner, buffer, tallies = self.learn(learner, buffer, slots)
        return Knowledge(learner, experience._replace(buffer=buffer)), Output(report, tallies)

    def is_warm(self, buffer: Buffer) -> Array:
        return buffer.added >= self.settings.warm_up_steps

    def updates(self, learner: Tree, buffer: Buffer, batches: Tree) -> tuple[Tree, Tree]:
        """An update for each row of `batches`. While the replay warms up, the results are zeros.

        The batches are gathered beforehand, since XLA copies all of a replay that a loop reads.
        """
        if self.task.xp is not GRAPH:
            return self._updates(learner, batches)
        count = optree.tree_leaves(batches)[0].shape[0]
        return self._updates(learner, batches, count=tf.where(self.is_warm(buffer), count, 0))

    def outputs(self, theta: Array, inputs: Array) -> Array:
        return forward(self.acting.layers, split_weights(theta, self.acting), inputs)

    def bind(self, theta: Array) -> Callable[[Array], Array]:
        """The quickest pass for one step with these weights."""
        layers = self.acting.layers
        if self.task.xp is GRAPH:
            return partial(forward, layers, split_weights(theta, self.acting))
        if all(layer.kind == "dense" and not layer.per_frame for layer in layers):
            return dense_pass(self.acting, theta)
        return numpy_network(self.acting, theta).outputs

    def _play(self, learner: Tree, experience: Experience, draws: Tree) -> tuple[Experience, Any]:
        xp, outputs = self.task.xp, self.bind(self.acting_theta(learner))

        def act(before: Experience, draw: Tree) -> tuple[Experience, Any]:
            now = before.situation
            action, noise = self.explore(outputs(now.inputs), learner, before, draw[0])
            following, step = self.task.step(now, self.for_environment(action), draw[1])
            one = Transitions(now.inputs, action, step.reward, step.reached, step.terminal)
            priority = self.first_priority(learner, one)
            buffer = self.replay.add(xp, before.buffer, one, now.books.length[0] < 1, priority)
            episodes = before.episodes + xp.cast(step.report.over[0], np.int64)
            return Experience(following, buffer, episodes, noise), step.report

        def ended(after: Experience) -> Array:
            return after.episodes > experience.episodes

        return xp.scan(act, experience, draws, until=ended if self._stops else None)


def _with_buffer(knowledge: Knowledge, change: Callable[[Buffer], Buffer]) -> Knowledge:
    experience = knowledge.experience
    return knowledge._replace(experience=experience._replace(buffer=change(experience.buffer)))
