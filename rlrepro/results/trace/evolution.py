"""ES's step and the GA's selection, on made-up scores. Neither depends on the network."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlrepro.neuroevolution import es, ga
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.genomes.noise import fresh_indices, noise_table
from rlrepro.results.trace.layout import Arrays
from rlrepro.runs.config.experiment import Experiment

_PAIRS, _WEIGHTS = 8, 32


class PopulationUpdate:
    fixed: ClassVar[Mapping[str, Any]] = {}
    drawn_with: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, experiment: Experiment) -> None:
        self.settings: Any = experiment.settings

    def close(self) -> None:
        pass


class ESUpdate(PopulationUpdate):
    """Two steps, since Adam's first shows little but the gradient's sign."""

    fixed: ClassVar = {"population": 2 * _PAIRS}

    def inputs(self, rng: np.random.Generator) -> Arrays:
        indices = np.array(fresh_indices(rng, _PAIRS, _WEIGHTS))
        scores, second_scores = np.round(rng.normal(100, 30, (2, _PAIRS, 2)), 1)
        scores[1, 0] = scores[1, 1] = scores[4, 0]  # ties, within a pair and across two
        scores[6, 1] = 10_000
        return {
            "weights": rng.standard_normal(_WEIGHTS, np.float32),
            "noise": sliding_window_view(noise_table(), _WEIGHTS)[indices],
            "noise_indices": indices,
            "scores": scores,
            "second_scores": second_scores,
            "sign_scores": np.round(rng.normal(0, 5, (_PAIRS, 2))),
        }

    def results(self, inputs: Arrays) -> Arrays:
        settings, theta = self.settings, inputs["weights"]
        indices = inputs["noise_indices"].tolist()
        ranks, second_ranks = (
            settings.utilities(inputs[name].ravel(), inputs["sign_scores"].ravel())
            for name in ("scores", "second_scores")
        )
        first = es.update(
            settings, theta, settings.optimizer.fresh_moments(_WEIGHTS), 1, indices, ranks
        )
        moved = theta + first.change
        second = es.update(settings, moved, first.moments, 2, indices, second_ranks)
        return {
            "ranks": ranks.reshape(_PAIRS, 2),
            "gradient": first.gradient,
            "new_weights": moved,
            "final_weights": moved + second.change,
        }


class GAUpdate(PopulationUpdate):
    """A later generation, whose old elite validates best but is no longer the fittest."""

    def inputs(self, rng: np.random.Generator) -> Arrays:
        population, survivors = self.settings.population, max(self.settings.parents, 1)
        offspring = rng.normal(100, 30, population)
        # The old parents were the best of a generation much like this one.
        old_parents = np.sort(offspring)[::-1][:survivors] - 1e-3
        validation_scores = rng.normal(100, 10, population + survivors)
        validation_scores[population] = 200
        return {
            "fitness": np.concatenate([offspring, old_parents]),
            "old_elite": np.array(population),
            "validation_scores": validation_scores,
        }

    def results(self, inputs: Arrays) -> Arrays:
        settings, population = self.settings, self.settings.population
        members = [
            ga.Individual(Candidate(Genome(number)), fitness, np.zeros(0))
            for number, fitness in enumerate(inputs["fitness"].tolist())
        ]

        def numbers(individuals: list[ga.Individual]) -> np.ndarray:
            return np.array([each.candidate.genome().base for each in individuals], np.int64)

        def validate(contenders: list[ga.Individual]) -> ga.Validation:
            return ga.Validation(contenders, inputs["validation_scores"][numbers(contenders)], 0)

        old_elite = members[inputs["old_elite"]]
        _, ranked, validation, elite = ga.contest(
            settings, members[population:], old_elite, members[:population], validate
        )
        results = {
            "ranking": numbers(ranked),
            "contenders": numbers(validation.contenders),
            "elite": numbers([elite]).reshape(()),
            "parents": np.sort(numbers(ga.truncated(ranked, elite, settings.parents))),
        }
        return {name: array for name, array in results.items() if array.size}
