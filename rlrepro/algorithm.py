"""The contract for an algorithm of your own, named in a config as `algorithm = "module:Class"`.

    class Mine:
        settings_type = MySettings              # a subclass of AlgorithmSettings
        steps: int                              # played so far; counted against the budget

        def __init__(self, settings, context)   # context: the environment, the seed, the workers
        def step(self) -> Metrics               # one iteration; `score` is the learning curve
        def state(self) -> State                # all that the next step depends on
        def restore(self, state)
        def policy(self) -> Policy              # a copy, for snapshots, `verify` and `viz`
        def close(self)

Draw randomness from `generator(context.seed, ...)`, and the runner's resume is exact.
"""

from rlrepro.core.algorithm import (
    Algorithm,
    AlgorithmSettings,
    Context,
    Journal,
    Metrics,
    Start,
    State,
)
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import episode_seeds, generator
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space
from rlrepro.schema import Batch, Count, Fraction, Repeats, Whole, Widths

__all__ = [
    "Algorithm",
    "AlgorithmSettings",
    "Architecture",
    "Batch",
    "Context",
    "Count",
    "EnvConfig",
    "EnvInfo",
    "Fraction",
    "Head",
    "Journal",
    "Layer",
    "Metrics",
    "Normaliser",
    "Policy",
    "PolicySpec",
    "Repeats",
    "Space",
    "Start",
    "State",
    "Whole",
    "Widths",
    "describe",
    "episode_seeds",
    "generator",
]
