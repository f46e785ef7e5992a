"""Asynchronous advantage actor-critic (Mnih et al. 2016, algorithm S3).

Each worker copies the shared weights, plays a segment, and sends back a gradient. By then others
have moved the shared weights, so the gradient is stale. Taking strict turns makes it exactly
`n_workers - 1` updates stale, and the run repeatable.
"""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.a2c import AdvantageAgent, AdvantageSettings, Gradient, Reduction
from rlrepro.agents.loop.agent import Clock, Output
from rlrepro.agents.loop.on_policy import Actor, Segment
from rlrepro.agents.loop.settings import NonNegative, Positive
from rlrepro.agents.loop.training_env import Report
from rlrepro.agents.parts.optimisers import Slots
from rlrepro.core.algorithm import Context
from rlrepro.core.policy import Policy
from rlrepro.schema import Count
from rlrepro.system.arrays import GRAPH, HOST, Array, Tree, tree_map


class A3CSettings(AdvantageSettings):
    n_workers: Count = 16
    worker_schedule: Literal["interleaved", "free_running"] = "interleaved"
    shared_optimiser: bool = True  # or else each worker has its own statistics
    local_copies: bool = True  # or else gradients are taken at the shared weights, under a lock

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

    def shortest_rollout(self) -> int:
        return self.n_steps if isinstance(self.n_steps, int) else 1


class Model(NamedTuple):
    """None marks what is held elsewhere: slots are the workers' own or shared, never both."""

    theta: Array
    slots: tuple[Slots, ...] | None


class Worker(NamedTuple):
    local: Model
    actor: Actor


class Knowledge(NamedTuple):
    shared: Model
    workers: Worker  # a row for each


Message = tuple[Gradient, Array] | Segment  # without local copies, the segment itself


class A3C(AdvantageAgent):
    """A cycle is one worker's turn."""

    settings_type = A3CSettings
    iteration_steps: ClassVar = {"in_graph": 4096, "gymnasium": 2048, "atari": 1024}

    def __init__(self, settings: A3CSettings, context: Context) -> None:
        super().__init__(
            settings,
            context,
            size=1,
            length=settings.n_steps,
            groups=settings.n_workers,
            stops_at_episode_end=True,
        )
        self._differentiate = self.compiled(self.differentiate)
        self._work, self._receive = self.work, self.compiled(self.receive)
        if self.task.xp is GRAPH and not settings.repeatable:
            self._work, self._receive = self.compiler(self.work), self.compiler(self.receive)

    def initial_knowledge(self) -> Knowledge:
        settings, theta = self.settings, self.initial_theta()
        slots = self.initial_slots(theta)
        shared, own = (slots, None) if settings.shared_optimiser else (None, slots)
        local = Model(theta if settings.local_copies else None, own)
        workers = [Worker(local, self.initial_actor(n)) for n in range(settings.n_workers)]
        return Knowledge(Model(theta, shared), _stacked(workers))

    def policy(self) -> Policy:
        return self.acting_policy(self.knowledge.shared.theta, self.knowledge.workers.actor)

    def cycle(self, knowledge: Knowledge, clock: Clock, draws: Tree) -> tuple[Knowledge, Output]:
        xp, (shared, workers) = self.task.xp, knowledge
        turn = clock.cycles % self.settings.n_workers
        local, actor = tree_map(lambda x: xp.take(x, turn), workers)
        actor, message, report = self._work(self._acting(shared, local), actor, draws)
        shared, local, tallies = self._receive(shared, local.slots, message, clock.steps)
        workers = tree_map(lambda x, row: xp.put(x, turn, row), workers, Worker(local, actor))
        return Knowledge(shared, workers), Output(report, tallies)

    def work(self, theta: Array, actor: Actor, draws: Tree) -> tuple[Actor, Message, Report]:
        """The part of a turn that needs no lock."""
        actor, segment, report = self.play(theta, actor, draws)
        if self.settings.local_copies:
            return actor, (self._differentiate(theta, segment), segment.steps.played), report
        return actor, segment, report

    def differentiate(self, theta: Array, segment: Segment) -> Gradient:
        return self.gradient(theta, segment, self.returns(theta, segment), "both")

    def receive(
        self, shared: Model, own: tuple[Slots, ...] | None, message: Message, steps: Array
    ) -> tuple[Model, Model, Array]:
        """The shared model after one worker's update, that worker's new copy, and the tally."""
        slots = own or shared.slots
        assert slots
        if isinstance(message, Segment):
            theta, slots, tallies = self.learn(shared.theta, slots, message, steps)
        else:
            gradient, played = message
            rate = self.rate(steps, played)
            theta, stepped, tallies = self.apply(shared.theta, slots[0], gradient, rate)
            slots = (stepped,)
        copy = theta if self.settings.local_copies else None
        return Model(theta, None if own else slots), Model(copy, slots if own else None), tallies

    def iterate(self, draws: Tree, first: int, limit: int) -> tuple[Tree, Clock, list[Output]]:
        if self.settings.repeatable:
            return super().iterate(draws, first, limit)
        count, (shared, workers), clock = self.settings.n_workers, self.knowledge, self.clock
        start, outputs, lock, stop = int(clock.cycles), [], Lock(), Event()

        def run(index: int) -> Worker:
            """The turns that this worker would have had, each as soon as it can."""
            nonlocal shared, clock
            local, actor = tree_map(lambda x: HOST.take(x, index), workers)
            try:
                for row in range(first + (index - start) % count, self.cycles_per_iteration, count):
                    if stop.is_set() or clock.steps >= limit:
                        break
                    own_draws = tree_map(lambda x, row=row: x[row], draws)
                    actor, message, report = self._work(shared.theta, actor, own_draws)
                    with lock:
                        shared, local, tallies = self._receive(
                            shared, local.slots, message, clock.steps
                        )
                        clock = Clock(clock.cycles + 1, clock.steps + (report.length > 0).sum())
                        outputs.append(Output(report, tallies))
            except BaseException:
                stop.set()
                raise
            return Worker(local, actor)

        with ThreadPoolExecutor(count) as threads:
            try:
                after = list(threads.map(run, range(count)))
            finally:
                stop.set()  # after an interrupt
        return Knowledge(shared, _stacked(after)), clock, outputs

    def _acting(self, shared: Model, local: Model) -> Array:
        return local.theta if self.settings.local_copies else shared.theta


def _stacked(workers: list[Worker]) -> Worker:
    return tree_map(lambda *rows: np.stack(rows), *workers)
