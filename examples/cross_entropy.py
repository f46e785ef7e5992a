"""The cross-entropy method, on rlrepro's evaluators and runner.

It samples weights from a diagonal Gaussian, and fits the Gaussian to the best of them. The noise
that keeps it from collapsing early is from Szita and Lőrincz 2006, "Learning Tetris Using the
Noisy Cross-Entropy Method".

    python cross_entropy.py runs/cem
"""

import sys

import numpy as np

import rlrepro
from rlrepro.algorithm import Batch, Context, Fraction, Metrics, Policy, State, generator
from rlrepro.population import EvaluatorSettings, PopulationEvaluator

CONFIG = {
    "algorithm": "cross_entropy:CrossEntropy",
    "iterations": 20,
    "env": {"id": "CartPole-v1"},
    "settings": {"model": "LinearClassifier", "population": 64},
}


class CrossEntropySettings(EvaluatorSettings):
    elites: Batch = 8  # the best of a generation, to which the Gaussian is fitted
    initial_variance: Fraction = 1.0
    extra_variance: Fraction = 0.01  # added after each fit


class CrossEntropy:
    settings_type = CrossEntropySettings

    def __init__(self, settings: CrossEntropySettings, context: Context) -> None:
        self.settings, self.seed = settings, context.seed
        self.evaluator = PopulationEvaluator(settings, context)
        self.mean = self.evaluator.initial_weights(generator(self.seed, "weights"))
        self.variance = np.full_like(self.mean, settings.initial_variance)
        self.generation = self.steps = 0

    def step(self) -> Metrics:
        # The generator belongs to the generation, so a resumed run draws the same numbers.
        rng, size = generator(self.seed, "offspring", self.generation), self.settings.population
        noise = rng.standard_normal((size, len(self.mean)), np.float32)
        weights = self.mean + np.sqrt(self.variance) * noise

        results = self.evaluator.evaluate(weights, seeds=rng.integers(2**31, size=size))

        elites = weights[np.argsort(-results.returns, kind="stable")[: self.settings.elites]]
        self.mean = elites.mean(axis=0)
        self.variance = elites.var(axis=0) + self.settings.extra_variance
        self.generation += 1
        self.steps += int(results.lengths.sum())
        return {"score": float(results.returns.mean()), "best": float(results.returns.max())}

    def policy(self) -> Policy:
        return self.evaluator.policy(self.mean)

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("mean", "variance", "generation", "steps")}

    def restore(self, state: State) -> None:
        vars(self).update(state)

    def close(self) -> None:
        self.evaluator.close()


if __name__ == "__main__":
    [folder] = sys.argv[1:] or ["runs/cem"]
    rlrepro.train(CONFIG, folder)
    print(f"The best policy averages {rlrepro.evaluate(folder).mean:.0f}")
