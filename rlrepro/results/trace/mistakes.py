"""Well-known mistakes, and settings on which implementations often differ.

Each is a change to the settings or the inputs, so the code that trains computes its outcome too.
"""

from collections.abc import Callable, Mapping
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from rlrepro.results.trace.layout import Arrays

_ON_POLICY = ("ppo", "a2c", "a3c")
_AGENTS = (*_ON_POLICY, "ddpg", "dqn")
_ENDS = ("terminated", "truncated")
_PYTORCH_EPSILON = sqrt(1 - 0.999)  # times ε, which makes our Adam's first step PyTorch's


class Mistake(NamedTuple):
    when: str  # ends "yours is what results when ..."
    algorithms: tuple[str, ...]
    settings: Mapping[str, Any] = {}
    factors: Mapping[str, float] = {}  # on settings
    inputs: Callable[[Arrays], Arrays] = lambda given: {}  # those that it replaces


MISTAKES = (
    Mistake("a time limit ends the task", _AGENTS, {"time_limit_is_terminal": True}),
    Mistake("a time limit does not end the task", _AGENTS, {"time_limit_is_terminal": False}),
    Mistake(
        "episodes' ends are ignored",
        _AGENTS,
        inputs=lambda given: {name: np.zeros_like(given[name]) for name in _ENDS},
    ),
    Mistake(
        "each episode's end is taken one step late",
        _ON_POLICY,
        inputs=lambda given: {name: np.roll(given[name], 1, axis=0) for name in _ENDS},
    ),
    Mistake(
        "a time limit is valued by the next episode's first observation",
        _ON_POLICY,
        {"time_limit_is_terminal": False},
        inputs=lambda given: {
            "next_observations": np.concatenate(
                [given["observations"][1:], given["next_observations"][-1:]]
            )
        },
    ),
    Mistake(
        "the rollout's last step is taken for an episode's end",
        _ON_POLICY,
        inputs=lambda given: {
            "terminated": np.concatenate([given["terminated"][:-1], [[True, True]]])
        },
    ),
    Mistake(
        "an LSTM's memory outlives its episode",
        _ON_POLICY,
        inputs=lambda given: {"episode_starts": np.zeros_like(given["episode_starts"])},
    ),
    Mistake("the entropy has the wrong sign", _ON_POLICY, factors={"ent_coef": -1}),
    Mistake("the values' squared error is not halved", ("ppo",), factors={"vf_coef": 2}),
    Mistake(
        "Adam adds ε after correcting its bias, as PyTorch's does",
        _AGENTS,
        factors=dict.fromkeys(("epsilon", "critic_epsilon"), _PYTORCH_EPSILON),
    ),
    Mistake(
        "tied scores are ranked in their order",
        ("es",),
        inputs=lambda given: {"scores": given["scores"] + 1e-6 * np.arange(16).reshape(-1, 2)},
    ),
)

# Each is tried alone, wherever a config has the setting, and costs `trace` about a second.
OTHER_VALUES: Mapping[str, tuple[Any, ...]] = {
    "gamma": (0.99,),
    "lam": (0.95, 1.0),
    "standardise_advantages": ("minibatch", "rollout"),
    "unbiased_advantage_std": (False, True),
    "cliprange": (0.2,),
    "cliprange_vf": (None, -1.0),
    "ent_coef": (0.0, 0.01),
    "policy_reduction": ("mean", "sum"),
    "value_reduction": ("mean", "sum"),
    "max_grad_norm": (None,),
    "optimiser": ("rmsprop", "rmsprop_outer_epsilon"),
    "actor_follows_critic": (False, True),
    "double_q": (False, True),
    "loss": ("huber", "mse"),
    "weight_decay": (0.0, 0.005),
    "elites": (0, 1),
    "validation_candidates": (0, 10),
}
