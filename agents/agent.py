"""The runner's contract, met by repeating a cycle: play a rollout, and learn from it.

A cycle is a pure function of a tree of arrays, whose randomness is drawn beforehand from the run's
seed. On an in-graph environment, all the cycles of an iteration are one compiled program.
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
import optree
from threadpoolctl import ThreadpoolController

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.environments import TrainingEnv
from rlrepro.agents.collect.metrics import CycleLog, StepProgress, Summariser, Tester
from rlrepro.agents.collect.turns import Iterate
from rlrepro.agents.parts.state import Carry, Clock, TrainState, from_arrays, to_arrays, with_room
from rlrepro.agents.settings import AgentSettings
from rlrepro.core.algorithm import Context, Metrics, Start, State
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.errors import InputError
from rlrepro.gym_tf.registry import describe
from rlrepro.system.arrays import Array, Tree, scan

_NO_LIMIT = np.iinfo(np.int64).max

_libraries = cache(ThreadpoolController)


class IterationSteps(NamedTuple):
    """The default of `steps_per_iteration`: about what fills a fraction of a second."""

    classic_control: int
    atari: int
    other: int

    def on(self, kind: str) -> int:
        return {"in_graph": self.classic_control, "atari": self.atari}.get(kind, self.other)


class GradientAgent(ABC):
    """Holds no part of any algorithm: a subclass writes the four abstract methods in full."""

    statistics: tuple[str, ...]  # the names of what each update tallies
    iteration_steps = IterationSteps(classic_control=1000, atari=256, other=1000)

    def __init__(self, settings: AgentSettings, context: Context) -> None:
        info = describe(context.env)
        self.settings, self.context = settings, context
        self.clock = Clock(np.array(0), np.array(0))
        self.start: Start | None = None  # what `init_from` holds
        self._progress = StepProgress(context)
        self._summary = Summariser(context.env.id, self.statistics)
        self._tester = Tester(settings, context.seed)
        self.compiler = Backend(settings, context, info)
        self._compiled_cycles = self.compiler(self._cycles_in_graph)
        on_steps = (lambda steps: None) if self.compiler.whole else self._progress.add
        self.env = TrainingEnv(settings, context, info, on_steps)
        wanted = settings.steps_per_iteration or self.iteration_steps.on(info.kind)
        self.cycles_per_iteration = ceil(wanted / (self.env.size * self.env.length))
        self.iterate: Iterate = self._cycles_in_order

    @abstractmethod
    def initial_state(self, rng: np.random.Generator) -> TrainState:
        """NumPy arrays. `rng` is for the weights."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        """The randomness of so many cycles, a row for each."""

    @abstractmethod
    def cycle(self, state: TrainState, clock: Clock, draws: Tree) -> tuple[TrainState, CycleLog]:
        """Collects and learns, with the arrays of `env.xp`. `clock` counts what came before."""

    @abstractmethod
    def policy(self) -> Policy: ...

    @cached_property
    def train_state(self) -> TrainState:
        return self.initial_state(generator(self.context.seed, "weights"))

    @property
    def steps(self) -> int:
        return max(int(self.clock.steps) - self.settings.uncounted_steps, 0)

    def start_from(self, key: str, start: Start) -> None:
        if not start.policy:
            raise InputError(f"{key} {start.path}: it holds a population; name one policy")
        self.start = start
        self.env.start_from(start)
        self.train_state = self.initial_state(generator(self.context.seed, "weights"))

    def step(self) -> Metrics:
        before, metrics = self.steps, self._iteration()
        while not self.steps:  # a warm-up that the budget does not count
            self._summary.recent_returns = []
            metrics = self._iteration()
        if every := self.settings.test_every:
            number = self.steps // every
            due = number > before // every
            metrics["test_returns"] = self._tester.returns(self.policy(), number) if due else None
        return metrics

    def state(self) -> State:
        fixed = self.settings.init_from and self.env.fixed  # from a file that is not read again
        return {
            "arrays": to_arrays(self.train_state),
            "clock": [int(count) for count in self.clock],
            "environments": [batch.state() for batch in self.env.batches],
            "recent_returns": list(self._summary.recent_returns),
            "stalled": self._summary.stalled,
            "normaliser": vars(fixed) if fixed else None,
        }

    def restore(self, state: State) -> None:
        if self.settings.init_from:
            self.env.fixed = state["normaliser"] and Normaliser(**state["normaliser"])
        self.train_state = from_arrays(state["arrays"], like=self.train_state)
        self.clock = Clock(*map(np.array, state["clock"]))
        for batch, saved in zip(self.env.batches, state["environments"], strict=True):
            batch.restore(saved)
        self._summary.recent_returns = list(state["recent_returns"])
        self._summary.stalled = state["stalled"]

    def close(self) -> None:
        self.env.close()
        self._tester.close()
        self.compiler.close()

    def _iteration(self) -> Metrics:
        # The budget may cut an iteration in two, but its draws stay those of the whole.
        block, first = divmod(int(self.clock.cycles), self.cycles_per_iteration)
        draws = self.draw(generator(self.context.seed, "draws", block), self.cycles_per_iteration)
        budget = self.context.schedule_steps or 0
        limit = budget + self.settings.uncounted_steps if self.steps < budget else _NO_LIMIT
        planned = (self.cycles_per_iteration - first) * self.env.length * self.env.size
        self._progress.begin(planned)
        self.train_state = with_room(self.train_state, planned)
        # Workers have one BLAS thread, and a user's environment must step alike in this process.
        with _libraries().limit(limits=1, user_api="blas"):
            carry, logs = self.iterate((self.train_state, self.clock), draws, first, limit)
        metrics = self._summary(logs, self.steps)
        self.train_state, self.clock = carry
        return metrics

    def _cycles_in_order(
        self, carry: Carry, draws: Tree, first: int, limit: int
    ) -> tuple[Carry, list[CycleLog]]:
        if self.compiler.whole:
            carry, log = self._compiled_cycles(carry, draws, np.int32(first), limit)
            return carry, [log]
        logs = []
        leaves, structure = optree.tree_flatten(draws)
        for row in range(first, self.cycles_per_iteration):
            carry, log = self._advance(carry, structure.unflatten([x[row] for x in leaves]))
            logs.append(log)
            if carry[1].steps >= limit:
                break
        return carry, logs

    def _advance(self, carry: Carry, draws: Tree) -> tuple[Carry, CycleLog]:
        xp, (state, clock) = self.env.xp, carry
        state, log = self.cycle(state, clock, draws)
        played = xp.sum(xp.cast(log.episodes.length > 0, np.int64), None)
        return (state, Clock(clock.cycles + 1, clock.steps + played)), log

    def _cycles_in_graph(self, carry: Carry, draws: Tree, first: Array, limit: Array) -> Tree:
        return scan(
            self._advance, carry, draws, first=first, until=lambda carry: carry[1].steps >= limit
        )
