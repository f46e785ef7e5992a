"""The evaluators of the GA and ES, for a population method of your own (docs/extending.md)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rlrepro.core.algorithm import Context
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf import registry
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Job
from rlrepro.neuroevolution.genomes.genome import Candidate, Vector
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH, fresh_indices, noise_table
from rlrepro.neuroevolution.search.generation import Scores
from rlrepro.neuroevolution.search.problem import Problem
from rlrepro.neuroevolution.search.settings import EvaluatorSettings

__all__ = ["EvaluatorSettings", "PopulationEvaluator", "Results"]


class Results(NamedTuple):
    """Each array has the shape of the seeds; `behaviours` has one more axis."""

    returns: np.ndarray  # sums of raw rewards
    lengths: np.ndarray  # in steps
    behaviours: np.ndarray  # where the episode ended: RAM, a position, or the last observation


class PopulationEvaluator:
    """Plays a population wherever `context` says: on threads, processes or a Ray cluster.

    An episode depends on its weights and its seed alone, so results are the same everywhere.
    `seeds` is [n] for one episode of each of the n members, or [n, episodes] for several.
    """

    def __init__(self, settings: EvaluatorSettings, context: Context) -> None:
        settings.check(context.env, registry.describe(context.env), None)
        self._settings = settings
        self._problem = Problem(settings, context)
        self.num_params: int = self._problem.num_params

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """A fresh network, as ES starts from: float32 [num_params]."""
        return initial_weights(self._problem.genome_spec, rng)

    def evaluate(self, weights: ArrayLike, seeds: ArrayLike, *, noisy: bool = True) -> Results:
        """Plays each row of `weights` [n, num_params]. `noisy` applies any `action_noise`."""
        members = [Candidate(Vector(theta)) for theta in self._checked("weights", weights, 2)]
        return self._play(members, seeds, noisy, None)

    def evaluate_perturbations(
        self,
        centre: ArrayLike,
        indices: ArrayLike,
        scales: ArrayLike,
        seeds: ArrayLike,
        *,
        noisy: bool = True,
    ) -> Results:
        """Plays `centre + scales[k] * noise(indices[k])`, which exists only while it plays.

        Only the centre is sent to the workers. `scales` may be one number for all.
        """
        indices = self._checked_indices(indices)
        scales = np.asarray(scales, np.float64)
        if indices.ndim != 1 or scales.shape not in ((), indices.shape):
            raise InputError(
                f"indices and scales have the shapes {indices.shape} and {scales.shape}; "
                "give n indices, and one scale or n"
            )
        terms = zip(indices.tolist(), np.broadcast_to(scales, indices.shape).tolist(), strict=True)
        # A copy, since workers keep a centre for as long as it is the same object.
        centre = self._checked("centre", centre, 1).copy()
        return self._play([Candidate(None, term) for term in terms], seeds, noisy, centre)

    def draw_indices(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uniformly drawn places in the noise table."""
        return np.array(fresh_indices(rng, count, self.num_params), np.int64)

    def noise(self, index: int) -> np.ndarray:
        """The standard normals at that place: a read-only float32 [num_params]."""
        start = int(self._checked_indices(index))
        return noise_table()[start : start + self.num_params]

    def policy(self, weights: ArrayLike) -> Policy:
        """The network with a copy of these weights, to save, evaluate or film."""
        return Policy(self._problem.policy_spec(), np.asarray(weights))

    def close(self) -> None:
        """Ends the workers."""
        self._problem.close()

    def _play(
        self, members: Sequence[Candidate], seeds: ArrayLike, noisy: bool, centre: np.ndarray | None
    ) -> Results:
        seeds = _whole_numbers("seeds", seeds, 2**62)
        if seeds.ndim not in (1, 2) or len(seeds) != len(members) or not seeds.size:
            raise InputError(
                f"seeds has the shape {seeds.shape} for {len(members)} members; "
                "give at least one member, and a seed or a row of seeds for each"
            )
        cutoff, sample = self._settings.cutoff, noisy and self._settings.action_noise > 0
        jobs = [
            Job(member, Episode(seed, cutoff, sample))
            for member, row in zip(members, seeds.reshape(len(members), -1).tolist(), strict=True)
            for seed in row
        ]
        broadcast = Broadcast(self._problem.policy_spec(), centre)
        outcomes = [result.outcome for result in self._problem.evaluate(jobs, broadcast)]
        returns, lengths = (column.reshape(seeds.shape) for column in Scores.of(outcomes))
        behaviours = np.array([outcome.behaviour for outcome in outcomes])
        return Results(returns, lengths, behaviours.reshape(*seeds.shape, -1))

    def _checked(self, name: str, values: ArrayLike, ndim: int) -> np.ndarray:
        weights = np.asarray(values, np.float32)
        if weights.ndim != ndim or weights.shape[-1] != self.num_params:
            wanted = f"(n, {self.num_params})" if ndim == 2 else f"({self.num_params},)"
            raise InputError(f"{name} has the shape {weights.shape}; give {wanted}")
        if not np.isfinite(weights).all():
            raise RunError(f"{name} holds values that are not finite; search in smaller steps")
        return weights

    def _checked_indices(self, indices: ArrayLike) -> np.ndarray:
        return _whole_numbers("indices", indices, TABLE_LENGTH - self.num_params)


def _whole_numbers(name: str, values: ArrayLike, most: int) -> np.ndarray:
    numbers = np.asarray(values)
    if numbers.size and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() > most
    ):
        raise InputError(f"{name} is {values!r:.40}; give whole numbers from 0 to {most:,}")
    return numbers
