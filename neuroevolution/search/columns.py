"""The log columns that all of upstream's algorithms share, under upstream's names."""

import numpy as np

from rlrepro.core.algorithm import Metrics
from rlrepro.neuroevolution.search.generation import Generation, Totals


def shared_columns(generation: Generation, totals: Totals) -> Metrics:
    """`totals` include the generation."""
    offspring, test = generation.scores, generation.parent_test
    beaten = np.searchsorted(np.sort(offspring.returns), test.returns)
    return {
        "Iteration": totals.generations,
        "MutationPower": generation.power,
        "TimestepLimitPerEpisode": generation.cutoff,
        **summary("PopulationEpRew", offspring.returns, "Max", "Mean", "Median"),
        "PopulationEpCount": len(offspring.returns),
        "PopulationTimesteps": offspring.steps,
        **summary("EpRew", offspring.returns, "Max", "Mean", "Std"),
        **summary("EpLen", offspring.lengths, "Mean"),
        **summary("EvalEpRew", test.returns, "Mean", "Median", "Std"),
        **summary("EvalEpLen", test.lengths, "Mean"),
        "EvalPopRank": float(beaten.mean()) / len(offspring.returns) if len(beaten) else None,
        "EvalEpCount": len(test.returns),
        "ObCount": generation.observed_steps,
        "EpisodesThisIter": len(offspring.returns),
        "EpisodesSoFar": totals.episodes,
        "TimestepsThisIter": generation.steps,
        "TimestepsComputed": totals.offspring_steps,
        "TimestepsSoFar": totals.steps,
        "TimestepsPerSecondThisIter": generation.steps / generation.training_seconds,
        "TimeElapsedThisIter": generation.training_seconds,
        "TimeElapsedThisIterTotal": generation.total_seconds,
        "TimeElapsed": totals.training_seconds,
        "TimeElapsedTotal": totals.total_seconds,
    }


def summary(prefix: str, values: np.ndarray, *statistics: str) -> Metrics:
    """Columns such as `EpRewMean`. With no values they are None, where upstream logs NaN."""
    return {
        prefix + name: float(getattr(np, name.lower())(values)) if len(values) else None
        for name in statistics
    }


def squared_length(vector: np.ndarray) -> float:
    # Not a BLAS dot product, whose order of summation changes with its threads.
    return float(np.square(vector).sum(dtype=np.float64))
