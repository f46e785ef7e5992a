"""The algorithms by name: ours, and the user's own as `module:Class`.

A user's is held to the contract, and hears in one line what it lacks.
"""

from collections.abc import Callable
from inspect import signature
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from rlrepro.core.algorithm import Algorithm, AlgorithmSettings, HasPopulation, Metrics, State
from rlrepro.core.cloud import Cloud
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.system import user_code

ALGORITHMS = {
    "ga": "rlrepro.neuroevolution.ga:GeneticAlgorithm",
    "rs": "rlrepro.neuroevolution.ga:RandomSearch",
    "ga-ns": "rlrepro.neuroevolution.ga:NoveltyGA",
    "es": "rlrepro.neuroevolution.es:EvolutionStrategy",
    "ns-es": "rlrepro.neuroevolution.novelty_es:NoveltyES",
    "nsr-es": "rlrepro.neuroevolution.novelty_es:NoveltyRewardES",
    "nsra-es": "rlrepro.neuroevolution.novelty_es:AdaptiveNoveltyES",
    "ppo": "rlrepro.agents.ppo:PPO",
    "a2c": "rlrepro.agents.a2c:A2C",
    "a3c": "rlrepro.agents.a3c:A3C",
    "ddpg": "rlrepro.agents.ddpg:DDPG",
    "dqn": "rlrepro.agents.dqn:DQN",
    "reinforce": "rlrepro.agents.reinforce:Reinforce",
}

MAX_IDLE_ITERATIONS = 1000  # in a row without a step, after which no budget would ever be met

_METHODS = {
    "__init__": ("settings", "context"),
    "step": (),
    "state": (),
    "restore": ("state",),
    "policy": (),
    "close": (),
}
HASH_COLUMN = "weights_hash"
_RUNNERS_COLUMNS = ("iteration", "steps", "seconds", HASH_COLUMN)


def is_users(name: str) -> bool:
    return ":" in name


def algorithm_class(name: str) -> type[Algorithm]:
    if not is_users(name):
        return resolve_name(ALGORITHMS[name])
    found = user_code.load(name, "algorithm")
    _check_class(name, found)
    return found


def _check_class(name: str, found: Any) -> None:
    if not isinstance(found, type):
        raise _breach(name, "it is not a class")
    settings = getattr(found, "settings_type", None)
    has_settings = isinstance(settings, type) and issubclass(settings, AlgorithmSettings)
    lacking = [] if has_settings else ["settings_type (a subclass of AlgorithmSettings)"]
    lacking += [
        f"{method}({', '.join(('self', *arguments))})"
        for method, arguments in _METHODS.items()
        if not _takes(found, method, arguments)
    ]
    if lacking:
        raise _breach(name, f"it lacks {', '.join(lacking)}")


def checked(name: str, algorithm: Algorithm) -> Algorithm:
    """The same algorithm, with each of its answers examined."""
    kind = _CheckedPopulation if isinstance(algorithm, HasPopulation) else _Checked
    return cast(Algorithm, kind(name, algorithm))


class _Checked:
    def __init__(self, name: str, algorithm: Any) -> None:
        self._name, self._algorithm = name, algorithm
        self._idle = 0
        self.restore, self.close = algorithm.restore, algorithm.close

    @property
    def steps(self) -> int:
        steps = getattr(self._algorithm, "steps", None)
        if not isinstance(steps, Integral):
            raise _breach(self._name, "it lacks steps, the whole number of steps played so far")
        return int(steps)

    def step(self) -> Metrics:
        before, row = self.steps, self._answer("step", dict)
        if taken := [column for column in _RUNNERS_COLUMNS if column in row]:
            raise _breach(self._name, f"step() returned '{taken[0]}', which the runner writes")
        if not isinstance(row.get("score"), Real | None):
            raise _breach(self._name, "step() returned a score that is not a number or None")
        self._idle = 0 if self.steps > before else self._idle + 1
        if self._idle >= MAX_IDLE_ITERATIONS:
            raise _breach(self._name, f"steps has not grown in {self._idle:,} calls of step()")
        return self._storable(row, "step()")

    def state(self) -> State:
        return self._storable(self._answer("state", dict), "state()")

    def policy(self) -> Policy:
        return self._answer("policy", Policy)

    def start_from(self, *arguments: Any) -> None:
        if not hasattr(self._algorithm, "start_from"):
            raise _breach(self._name, "it lacks start_from(self, key, start), for its input_files")
        self._algorithm.start_from(*arguments)

    def _answer(self, method: str, kind: type) -> Any:
        if not isinstance(answer := getattr(self._algorithm, method)(), kind):
            found = type(answer).__name__
            raise _breach(self._name, f"{method}() returned {found}, not {kind.__name__}")
        return answer

    def _storable(self, node: Any, where: str) -> Any:
        if isinstance(node, dict):
            for key, value in node.items():
                if not isinstance(key, str):
                    raise _breach(self._name, f"{where} has the key {key!r}; keys must be text")
                self._storable(value, f"{where}[{key!r}]")
        elif isinstance(node, list | tuple):
            for position, value in enumerate(node):
                self._storable(value, f"{where}[{position}]")
        elif not isinstance(node, str | int | float | None) and not _is_numeric(node):
            found = type(node).__name__
            raise _breach(self._name, f"{where} is {found}, not a numeric array or a JSON value")
        return node


class _CheckedPopulation(_Checked):
    def cloud(self) -> Cloud:
        return self._answer("cloud", Cloud)


def _is_numeric(node: Any) -> bool:
    return isinstance(node, np.ndarray | np.generic) and node.dtype.kind in "biuf"


def _takes(kind: type, method: str, arguments: tuple[str, ...]) -> bool:
    # What is inherited from the protocol or from `object` is no implementation.
    function: Callable[..., Any] | None = getattr(kind, method, None)
    if not callable(function) or function in (getattr(Algorithm, method), object.__init__):
        return False
    try:
        signature(function).bind(None, *arguments)
    except TypeError:
        return False
    return True


def _breach(name: str, problem: str) -> InputError:
    return InputError(f"algorithm {name}: {problem}; see `help(rlrepro.algorithm)`")
