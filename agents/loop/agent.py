"""What the agents have in common: iterations, metrics and state.

An agent is a pure function `cycle`, which plays a rollout and learns from it. All that it knows
lies in a tree of arrays, and all its randomness is drawn beforehand from the run's seed.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from math import ceil
from typing import Any, ClassVar, NamedTuple

import numpy as np
import optree

from rlrepro.agents.loop.blas import one_blas_thread
from rlrepro.agents.loop.compiled import Compiler
from rlrepro.agents.loop.settings import segment_steps
from rlrepro.agents.loop.training_env import Report, Task
from rlrepro.core.algorithm import Context, Metrics, State
from rlrepro.core.architecture import Architecture
from rlrepro.core.forward import Network
from rlrepro.core.policy_spec import Normaliser, PolicySpec
from rlrepro.core.seeds import generator
from rlrepro.errors import RunError
from rlrepro.gym_tf.host.hosted import own_errors
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space
from rlrepro.system.arrays import GRAPH, Array, Tree, tree_map
from rlrepro.system.runtime import tf

logger = logging.getLogger(__name__)

SCORED_EPISODES = 10  # earlier episodes top up an iteration that ended fewer
STALLED_ITERATIONS = 3  # this many without one finite update is a divergence
_NO_LIMIT = np.iinfo(np.int64).max
_UNSHAPED = EnvConfig(id="inputs"), Space(kind="box"), Space(kind="box")


class Clock(NamedTuple):
    cycles: Array
    steps: Array


class Output(NamedTuple):
    report: Report
    tallies: Array  # rows from `optimisers.tally`, or None if there was no update


def numpy_network(architecture: Architecture, theta: np.ndarray) -> Network:
    """The plain pass, on inputs that the task has already prepared."""
    return Network(PolicySpec(architecture, *_UNSHAPED), theta)


class Agent(ABC):
    statistics: ClassVar[tuple[str, ...]]  # what `cycle` tallies for each update
    # By the kind of environment: about what fills a fraction of a second.
    iteration_steps: ClassVar[dict[str, int]]

    def __init__(
        self,
        settings: Any,
        context: Context,
        size: int,
        length: int | str,
        groups: int = 1,
        scaling: Callable[[EnvInfo], Normaliser | None] | None = None,
    ) -> None:
        info = describe(context.env)
        settings.check(context.env, info, context.schedule_steps)
        self.settings, self.context = settings, context
        self.length = segment_steps("the update", length, context.env, info)
        wanted = settings.steps_per_iteration or self.iteration_steps[info.kind]
        self.cycles_per_iteration = ceil(wanted / (size * self.length))
        # XLA's convolutions on a CPU are several times slower than TensorFlow's own.
        xla = context.device == "gpu" or not getattr(settings, "convolutional", False)
        self.compiler = Compiler(context.device, xla=xla)
        self.task = Task(settings, context, info, size, groups, scaling and scaling(info))
        self.clock = Clock(np.array(0), np.array(0))
        self._recent_returns: list[float] = []
        self._stalled = 0
        self._iterate_in_graph = self.compiler(self._loop_in_graph)
        self._knowledge: Tree = None

    @abstractmethod
    def initial_knowledge(self) -> Tree: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, cycles: int) -> Tree:
        """The randomness of so many cycles, a row for each."""

    @abstractmethod
    def cycle(self, knowledge: Tree, clock: Clock, draws: Tree) -> tuple[Tree, Output]: ...

    @property
    def steps(self) -> int:
        return int(self.clock.steps)

    @property
    def knowledge(self) -> Tree:
        """Weights, optimiser, replay and the episodes under way."""
        if self._knowledge is None:
            self._knowledge = self.initial_knowledge()
        return self._knowledge

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """TensorFlow code, made callable from `cycle`."""
        return function if self.task.xp is GRAPH else self.compiler(function)

    def remaining(self, steps: Array, horizon: int | None = None) -> Array:
        """The share of the budget that is left, for linear schedules."""
        share = tf.cast(steps, tf.float64) / (horizon or self.context.schedule_steps)
        return tf.cast(tf.maximum(1 - share, 0), tf.float32)

    def step(self) -> Metrics:
        # The budget may cut an iteration in two, but its draws stay those of the whole.
        block, first = divmod(int(self.clock.cycles), self.cycles_per_iteration)
        draws = self.draw(generator(self.context.seed, "draws", block), self.cycles_per_iteration)
        budget = self.context.schedule_steps or 0
        limit = budget if self.steps < budget else _NO_LIMIT
        self.task.pulse.begin((self.cycles_per_iteration - first) * self.length * self.task.size)
        with one_blas_thread(), own_errors():
            knowledge, clock, outputs = self.iterate(draws, first, limit)
        metrics = self._episode_metrics(outputs) | self._update_metrics(outputs)
        self._knowledge, self.clock = knowledge, clock
        return metrics

    def iterate(self, draws: Tree, first: int, limit: int) -> tuple[Tree, Clock, list[Output]]:
        """The cycles from row `first` of `draws`, to the last or until `limit` steps in all."""
        carry = self.knowledge, self.clock
        if self.task.xp is GRAPH:
            carry, output = self._iterate_in_graph(carry, draws, np.int32(first), limit)
            return carry[0], carry[1], [output]
        outputs = []
        leaves, structure = optree.tree_flatten(draws)
        for row in range(first, self.cycles_per_iteration):
            carry, output = self._advance(carry, structure.unflatten([x[row] for x in leaves]))
            outputs.append(output)
            if carry[1].steps >= limit:
                break
        return carry[0], carry[1], outputs

    def state(self) -> State:
        return {
            "arrays": {name: np.array(x) for name, x in _by_name(self.stored(self.knowledge))},
            "clock": [int(count) for count in self.clock],
            "environments": self.task.envs.state(),
            "recent_returns": list(self._recent_returns),
            "stalled": self._stalled,
        }

    def restore(self, state: State) -> None:
        arrays = [np.array(state["arrays"][name]) for name, _ in _by_name(self.knowledge)]
        self._knowledge = self.unstored(optree.tree_structure(self.knowledge).unflatten(arrays))
        self.clock = Clock(*map(np.array, state["clock"]))
        self.task.envs.restore(state["environments"])
        self._recent_returns, self._stalled = list(state["recent_returns"]), state["stalled"]

    def stored(self, knowledge: Tree) -> Tree:
        """The same tree without the rows that hold nothing yet; `unstored` adds them again."""
        return knowledge

    def unstored(self, knowledge: Tree) -> Tree:
        return knowledge

    def close(self) -> None:
        self.task.envs.close()
        self.compiler.close()

    def _advance(self, carry: tuple[Tree, Clock], draws: Tree) -> tuple[Tree, Output]:
        xp, (knowledge, clock) = self.task.xp, carry
        knowledge, output = self.cycle(knowledge, clock, draws)
        played = xp.sum(xp.cast(output.report.length > 0, np.int64), None)
        return (knowledge, Clock(clock.cycles + 1, clock.steps + played)), output

    def _loop_in_graph(self, carry: Tree, draws: Tree, first: Array, limit: Array) -> Tree:
        return GRAPH.scan(
            self._advance, carry, draws, first=first, until=lambda carry: carry[1].steps >= limit
        )

    def _episode_metrics(self, outputs: list[Output]) -> Metrics:
        report = tree_map(lambda *x: np.concatenate(x, axis=None), *(o.report for o in outputs))
        if not (finite := np.isfinite(report.score[report.length > 0])).all():
            raise RunError(
                f"{self.context.env.id}: the reward at step {self.steps + finite.argmin() + 1} "
                "is not finite; lower the learning rate"
            )
        returns = report.score[report.over].tolist()
        scored = (self._recent_returns + returns)[-max(SCORED_EPISODES, len(returns)) :]
        self._recent_returns = scored[-SCORED_EPISODES:]
        return {
            "score": float(np.mean(scored)) if scored else None,
            "episode_returns": returns,
            "episode_lengths": report.length[report.over].tolist(),
        }

    def _update_metrics(self, outputs: list[Output]) -> Metrics:
        totals = np.zeros(len(self.statistics) + 2)
        for output in outputs:
            if output.tallies is not None:
                totals += output.tallies.reshape(-1, len(totals)).sum(axis=0)
        applied, skipped = int(totals[0]), int(totals[1])
        self._stalled = 0 if applied else self._stalled + bool(skipped)
        if self._stalled >= STALLED_ITERATIONS:
            raise RunError(
                f"training on {self.context.env.id} diverged: at step {self.steps}, no loss and "
                f"gradient had been finite for {self._stalled} iterations; "
                "lower the learning rate, or scale the rewards down"
            )
        if skipped:
            logger.warning(
                "skipped %d of %d updates after step %d: the loss or the gradient was not finite",
                *(skipped, applied + skipped, self.steps),
            )
        means = (totals[2:] / applied).tolist() if applied else [None] * len(self.statistics)
        named = dict(zip(self.statistics, means, strict=True))
        return {"updates": applied, "skipped_updates": skipped, **named}


def _by_name(tree: Tree) -> list[tuple[str, Array]]:
    accessors, leaves, _ = optree.tree_flatten_with_accessor(tree)
    names = (".".join(str(getattr(e, "field", e.entry)) for e in path) for path in accessors)
    return list(zip(names, leaves, strict=True))
