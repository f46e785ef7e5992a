"""Asynchronous advantage actor-critic: Mnih et al. 2016, https://arxiv.org/abs/1602.01783.

In algorithm S3 each worker copies the shared weights, plays a rollout, and sends back a gradient.
By then others have moved the shared weights, so the gradient is stale. Taking strict turns makes
it exactly `n_workers - 1` updates stale, and the run repeatable. The loss is A2C's.
"""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.a2c import A2C, AdvantageLearner, AdvantageSettings, Gradient, Reduction
from rlrepro.agents.agent import IterationSteps
from rlrepro.agents.collect.environments import EpisodeLog, RolloutState
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.rollouts import Rollout
from rlrepro.agents.collect.turns import Learners, Turns, stacked
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.schema import Copies, NonNegative, Positive
from rlrepro.system.arrays import Array, Tree


class A3CSettings(AdvantageSettings):
    n_workers: Copies = 16
    """Actor-learners, each with one environment. Unlike `--workers`, this is part of the
    experiment."""
    worker_schedule: Literal["interleaved", "free_running"] = "interleaved"
    """Strict turns make every gradient `n_workers` − 1 updates stale, and the run exact. Workers
    that run free are as stale as the machine makes them, so the run is not repeatable."""
    shared_optimiser: bool = True
    """If false, each worker has its own statistics for the optimiser, as in yrlu."""
    local_copies: bool = True
    """If false, gradients are taken at the shared weights, under a lock, as in Deep-RL-Keras."""

    # The defaults that differ from A2C's.
    vf_coef: NonNegative = 0.5
    """The weight of the squared error of the values, which is not halved."""
    policy_reduction: Reduction = "sum"
    """Of the policy's loss and the entropy, over an update's steps."""
    value_reduction: Reduction = "sum"
    """Of the values' loss, over an update's steps."""
    max_grad_norm: Positive | None = 40.0
    """All gradients together are clipped to this norm."""
    epsilon: Positive = 0.1
    """The optimiser's ε."""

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

    @property
    def stops_with_episode(self) -> bool:
        return True

    @property
    def copies(self) -> int:
        return self.n_workers

    @property
    def turns_overlap(self) -> bool:
        return self.local_copies


Message = tuple[Gradient, Array] | Rollout  # without local copies, the rollout itself


class A3C(A2C):
    settings: A3CSettings
    settings_type = A3CSettings
    iteration_steps = IterationSteps(classic_control=4096, atari=1024, other=2048)

    def __init__(self, settings: A3CSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._local_gradient = self.compiler.part(self.local_gradient)
        self._turns = Turns(self.work, self.receive, self.env, self.compiler)
        self.iterate = self._turns.schedule(self.iterate)

    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Algorithm S3, once, for the worker whose turn it is: `work`, and then `receive`."""
        return self._turns.take(clock.cycles % self.settings.n_workers, state, clock.steps, draws)

    def work(
        self, theta: Array, playing: RolloutState, draws: Tree, worker: int
    ) -> tuple[RolloutState, Message, EpisodeLog]:
        """Play with θ' for t_max steps or to the episode's end, and take the gradient at θ'."""
        playing, rollout, episodes = self.collector.collect(theta, playing, draws, worker)
        if self.settings.local_copies:
            return playing, (self._local_gradient(theta, rollout), rollout.steps.played), episodes
        return playing, rollout, episodes

    def local_gradient(self, theta: Array, rollout: Rollout) -> Gradient:
        return self.gradient(theta, rollout, self.returns(theta, rollout), "both")

    def receive(
        self, shared: AdvantageLearner, own_slots: Tree, message: Message, steps: Array
    ) -> tuple[AdvantageLearner, AdvantageLearner, Array]:
        """Update the shared θ, and copy it to θ': both learners, and the tally."""
        slots: Tree = own_slots or shared.slots
        if isinstance(message, Rollout):
            learner, tallies = self.learn(shared._replace(slots=slots), message, steps)
        else:
            gradient, played = message
            rate = self.rate(steps, played)
            theta, stepped, tallies = self.apply(shared.theta, slots[0], gradient, rate)
            learner = AdvantageLearner(theta, (stepped,))
        return *self._shared_and_local(learner), tallies

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        workers = range(self.settings.n_workers)
        shared, local = self._shared_and_local(self.initial_learner(rng))
        learners = Learners(shared, stacked([local for _ in workers]))
        return TrainState(learners, stacked([self.collector.start(n) for n in workers]))

    def policy(self) -> Policy:
        learners, playing = self.train_state
        return self.env.policy(self.network.actor, learners.shared.theta, playing)

    def _shared_and_local(self, learner: AdvantageLearner) -> Learners:
        """The optimiser's slots are shared or the worker's own, never both."""
        (theta, slots), settings = learner, self.settings
        shared, own = (slots, None) if settings.shared_optimiser else (None, slots)
        copy = theta if settings.local_copies else None
        return Learners(AdvantageLearner(theta, shared), AdvantageLearner(copy, own))
