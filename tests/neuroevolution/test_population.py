"""The public door to the evaluators, against playing each member alone."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from evolution_helpers import MemoryJournal, Slider

from rlrepro.algorithm import Context, EnvConfig
from rlrepro.errors import InputError, RunError
from rlrepro.neuroevolution.evaluators import recall
from rlrepro.population import EvaluatorSettings, PopulationEvaluator

SLIDER = "evolution_helpers:Slider"


def evaluator_on(env, workers=1, journal=None, **changes):
    settings = EvaluatorSettings(**{"model": "LinearClassifier", "population": 8} | changes)
    context = Context(EnvConfig(id=env), workers=workers, journal=journal)
    return closing(PopulationEvaluator(settings, context))


def random_weights(evaluator, count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, evaluator.num_params))


def by_hand(env, theta, seed):
    """A linear policy is a kernel and then a bias."""
    observation, _ = env.reset(seed=seed)
    kernel, bias = np.split(theta.reshape(len(observation) + 1, -1), [-1])
    score, steps, over = 0.0, 0, False
    while not over:
        outputs = observation @ kernel + bias[0]
        action = outputs if env.action_space.shape else outputs.argmax()
        observation, reward, terminated, truncated, _ = env.step(action)
        score, steps, over = score + reward, steps + 1, terminated or truncated
    return score, steps


@pytest.mark.parametrize("name", [SLIDER, "CartPole-v1"], ids=["processes", "threads"])
def test_two_workers_play_any_weights_as_a_loop_by_hand_does(name):
    env = Slider() if name == SLIDER else gymnasium.make(name)
    seeds = np.arange(10).reshape(5, 2)
    with evaluator_on(name, workers=2) as evaluator:
        weights = random_weights(evaluator, 5)
        results = evaluator.evaluate(weights, seeds)
    expected = [[by_hand(env, weights[k], int(seed)) for seed in seeds[k]] for k in range(5)]
    np.testing.assert_allclose(np.dstack(results[:2]), expected, atol=1e-5)
    assert results.behaviours.shape == (5, 2, *env.observation_space.shape)


def test_a_perturbation_plays_as_its_weights_do():
    with evaluator_on(SLIDER) as evaluator:
        rng = np.random.default_rng(0)
        centre, indices = evaluator.initial_weights(rng), evaluator.draw_indices(rng, 4)
        weights = [centre + 0.25 * evaluator.noise(index) for index in indices]
        found = evaluator.evaluate_perturbations(centre, indices, 0.25, range(4))
        assert found.returns.tolist() == evaluator.evaluate(weights, range(4)).returns.tolist()
    assert len(set(found.returns)) == 4


def test_the_cutoff_and_the_action_noise_apply():
    with evaluator_on(SLIDER, cutoff=2, action_noise=0.1) as evaluator:
        still = np.zeros((1, evaluator.num_params))
        noisy, plain = (evaluator.evaluate(still, [0], noisy=noisy) for noisy in (True, False))
    assert noisy.lengths.tolist() == [2]
    assert noisy.behaviours[0, 0] != plain.behaviours[0, 0] == 0


def test_the_journal_tells_weights_apart(monkeypatch):
    monkeypatch.setattr(recall, "RECORD_SECONDS", 0)
    records = MemoryJournal()

    def returns(seed):
        with evaluator_on(SLIDER, journal=records) as evaluator:
            return evaluator.evaluate(random_weights(evaluator, 3, seed), range(3)).returns.tolist()

    assert returns(0) != returns(1) != returns(0) == returns(0)
    assert len(records) == 6


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("evaluate", (np.zeros(3), [0]), r"weights has the shape \(3,\); give \(n, 3\)"),
        ("evaluate", (np.zeros((2, 4)), [0, 1]), r"shape \(2, 4\); give \(n, 3\)"),
        ("evaluate", (np.zeros((2, 3)), [0]), r"seeds has the shape \(1,\) for 2 members"),
        ("evaluate", (np.zeros((2, 3)), 0), r"seeds has the shape \(\) for 2 members"),
        ("evaluate", (np.zeros((0, 3)), []), "give at least one member"),
        ("evaluate", (np.zeros((1, 3)), [-1]), r"seeds is \[-1\]; give whole numbers from 0"),
        ("evaluate", (np.zeros((1, 3)), [0.5]), "give whole numbers"),
        ("evaluate_perturbations", (np.zeros(3), [0, 1], [1.0], [0, 1]), "one scale or n"),
        ("evaluate_perturbations", (np.zeros(3), [10**9], 1.0, [0]), "to 249,999,997"),
        ("noise", (-1,), "give whole numbers"),
        ("policy", (np.zeros(4),), "give a vector of 3 weights"),
    ],
)
def test_a_wrong_argument_is_named(method, arguments, message):
    with evaluator_on(SLIDER) as evaluator, pytest.raises(InputError, match=message):
        getattr(evaluator, method)(*arguments)


def test_weights_that_have_diverged_fail_the_run():
    with evaluator_on(SLIDER) as evaluator, pytest.raises(RunError, match="not finite"):
        evaluator.evaluate([[0, np.nan, 0]], [0])
