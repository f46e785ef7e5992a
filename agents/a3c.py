"""Asynchronous advantage actor-critic: Mnih et al. 2016, https://arxiv.org/abs/1602.01783.

In algorithm S3 each worker copies the shared weights, plays a rollout, and sends back a gradient.
By then others have moved the shared weights, so the gradient is stale. Taking strict turns makes
it exactly `n_workers - 1` updates stale, and the run repeatable. The loss is that of `a2c.py`.
"""

from dataclasses import replace
from math import ceil
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.a2c import (
    A2C,
    AdvantageLearner,
    AdvantageSettings,
    AdvantageUpdate,
    Gradient,
    Reduction,
)
from rlrepro.agents.loop.agent import Carry, GradientAgent
from rlrepro.agents.loop.metrics import CycleLog
from rlrepro.agents.loop.native_rollouts import make_collector
from rlrepro.agents.loop.rollouts import Rollout
from rlrepro.agents.loop.settings import BYTES_PER_WEIGHT, NonNegative, Positive
from rlrepro.agents.loop.state import Clock, TrainState
from rlrepro.agents.loop.training_env import EpisodeLog, RolloutState
from rlrepro.agents.loop.turns import Turns, stacked
from rlrepro.agents.networks.actor_critic import ActorCritic
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo
from rlrepro.schema import Copies
from rlrepro.system.arrays import Array, Tree, tree_map


class A3CSettings(AdvantageSettings):
    n_workers: Copies = 16  # actor-learners, each with one environment
    # Strict turns, or threads whose staleness is whatever the machine makes it.
    worker_schedule: Literal["interleaved", "free_running"] = "interleaved"
    shared_optimiser: bool = True  # or else each worker has its own statistics
    local_copies: bool = True  # or else gradients are taken at the shared weights, under a lock

    # The defaults that differ from A2C's.
    vf_coef: NonNegative = 0.5
    policy_reduction: Reduction = "sum"
    value_reduction: Reduction = "sum"
    max_grad_norm: Positive | None = 40.0
    epsilon: Positive = 0.1

    @model_validator(mode="after")
    def _check_optimisers(self) -> Self:
        if self.separate_optimisers and self.local_copies:
            raise ValueError(
                "separate_optimisers is true, so the critic must see the actor's step to the "
                "shared weights; set local_copies to false"
            )
        return self

    @property
    def repeatable(self) -> bool:
        return self.worker_schedule == "interleaved"

    @property
    def rollout_shape(self) -> tuple[int | str, int]:
        return self.n_steps, 1

    def memory_bytes(
        self, env: EnvConfig, info: EnvInfo, workers: int, steps: int
    ) -> dict[str, int]:
        sizes = super().memory_bytes(env, info, workers, steps)
        copies = self.n_workers * (self.local_copies + (not self.shared_optimiser))
        weights = sizes.get("net_arch", 0) // BYTES_PER_WEIGHT
        return sizes | {"n_workers": 8 * copies * weights}  # and as many again in a checkpoint


class Learners(NamedTuple):
    """None marks what is held elsewhere: slots are the workers' own or shared, never both."""

    shared: AdvantageLearner
    local: AdvantageLearner  # a row for each worker


Message = tuple[Gradient, Array] | Rollout  # without local copies, the rollout itself


class A3C(GradientAgent):
    settings: A3CSettings
    settings_type = A3CSettings
    statistics = A2C.statistics
    iteration_steps: ClassVar = {"in_graph": 4096, "gymnasium": 2048, "atari": 1024}

    def __init__(self, settings: A3CSettings, context: Context) -> None:
        super().__init__(settings, context, copies=settings.n_workers)
        # Only Atari's turns may run side by side: a user's environments could share some state.
        threads, on_atari = self.compiler.threads, self.env.info.kind == "atari"
        self._at_once = bool(threads) and on_atari and settings.local_copies
        threads = 1 if self._at_once else threads
        self.network = ActorCritic(settings, self.env.input_shape, self.env.info.action, threads)
        self.collector = make_collector(self.env, self.network, self.compiler, stops=True)
        self.update = AdvantageUpdate(settings, self.collector, self.compiler)
        if self._at_once:  # the shared step is a small part of a turn, and takes their threads
            share = ceil(self.compiler.threads / 4)
            self.update.optimiser = replace(self.update.optimiser, threads=share)
        self._gradient = self.compiler.part(self.gradient)
        self._receive = self.compiler.part(self.receive)
        self._turns = Turns(self.work, self.receive, self.compiler)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        workers = range(self.settings.n_workers)
        shared, local = self._shared_and_local(self.update.initial_learner(rng, self.start))
        learners = Learners(shared, stacked([local for _ in workers]))
        return TrainState(learners, stacked([self.collector.start(n) for n in workers]))

    def policy(self) -> Policy:
        learners, playing = self.train_state
        return self.env.policy(self.network.actor, learners.shared.theta, playing)

    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        return self.collector.draw(rng, cycles)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """One worker's turn."""
        xp, turn = self.env.xp, clock.cycles % self.settings.n_workers
        shared, workers = state.learner.shared, (state.learner.local, state.collector)
        local, playing = tree_map(lambda x: xp.take(x, turn), workers)
        theta = local.theta if self.settings.local_copies else shared.theta
        playing, message, episodes = self.work(theta, playing, draws, turn)
        shared, local, tallies = self._receive(shared, local.slots, message, clock.steps)
        local, playing = tree_map(lambda x, row: xp.put(x, turn, row), workers, (local, playing))
        return TrainState(Learners(shared, local), playing), CycleLog(episodes, tallies)

    def work(
        self, theta: Array, playing: RolloutState, draws: Tree, worker: int
    ) -> tuple[RolloutState, Message, EpisodeLog]:
        """The part of a turn that needs no lock."""
        playing, rollout, episodes = self.collector.collect(theta, playing, draws, worker)
        if self.settings.local_copies:
            return playing, (self._gradient(theta, rollout), rollout.steps.played), episodes
        return playing, rollout, episodes

    def gradient(self, theta: Array, rollout: Rollout) -> Gradient:
        return self.update.gradient(theta, rollout, self.update.returns(theta, rollout), "both")

    def receive(
        self, shared: AdvantageLearner, own_slots: Tree, message: Message, steps: Array
    ) -> tuple[AdvantageLearner, AdvantageLearner, Array]:
        """The shared learner after one worker's update, that worker's new copy, and the tally."""
        slots: Tree = own_slots or shared.slots
        if isinstance(message, Rollout):
            learner, tallies = self.update.learn(shared._replace(slots=slots), message, steps)
        else:
            gradient, played = message
            rate = self.update.rate(steps, played)
            theta, stepped, tallies = self.update.apply(shared.theta, slots[0], gradient, rate)
            learner = AdvantageLearner(theta, (stepped,))
        return *self._shared_and_local(learner), tallies

    def iterate(
        self, carry: Carry, draws: Tree, first: int, limit: int
    ) -> tuple[Carry, list[CycleLog]]:
        if not self.settings.repeatable:
            return self._turns.free_running(carry, draws, first, limit)
        if self._at_once:
            return self._turns.in_order(carry, draws, first, limit, self.env.length)
        return super().iterate(carry, draws, first, limit)

    def _shared_and_local(self, learner: AdvantageLearner) -> Learners:
        (theta, slots), settings = learner, self.settings
        shared, own = (slots, None) if settings.shared_optimiser else (None, slots)
        copy = theta if settings.local_copies else None
        return Learners(AdvantageLearner(theta, shared), AdvantageLearner(copy, own))
