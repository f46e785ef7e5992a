"""ES on in-graph CartPole beside EvoTorch's GymNE and evosax on gymnax.

All three start from the same trained weights, so that nearly every episode lasts its 500 steps:
evosax always simulates that many, and would waste most of them on untrained policies. Rates count
the steps of live episodes, over whole generations of sampling, playing and updating.
"""

from contextlib import closing
from time import perf_counter

from benchmarks.harness import Comparison, cores, run_peer
from rlrepro.core.algorithm import Start
from rlrepro.core.policy import Policy
from rlrepro.neuroevolution.es import EvolutionStrategy
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

SECONDS = 2.0  # for each of us, after a first generation that compiles
POPULATIONS = (256, 5000)  # es/cartpole-quick's, and that of upstream's es_gym_config.json
POWER, LEARNING_RATE = 0.05, 0.01


def strategy(population: int) -> EvolutionStrategy:
    settings = {"population": population, "mutation_power": POWER, "test_episodes": 0}
    settings["optimizer.learning_rate"] = LEARNING_RATE
    experiment = load_experiment("es/cartpole-quick", overrides=settings)
    algorithm = make_algorithm(experiment, Resources(workers=1))
    assert isinstance(algorithm, EvolutionStrategy)
    return algorithm


def trained_policy() -> Policy:
    with closing(strategy(POPULATIONS[0])) as es:
        for _ in range(150):
            es.step()
        return es.policy()


def our_rate(policy: Policy, population: int) -> float:
    with closing(strategy(population)) as es:
        es.start_from("init_from", Start("the trained policy", policy))
        es.step()
        start, played = perf_counter(), es.steps
        while perf_counter() - start < SECONDS:
            es.step()
        return (es.steps - played) / (perf_counter() - start)


def compare(policy: Policy, population: int) -> list[Comparison]:
    arrays = policy.spec.architecture.unflatten(policy.theta)
    task = {
        "arrays": [array.tolist() for array in arrays.values()],
        "population": population,
        "power": POWER,
        "learning_rate": LEARNING_RATE,
        "seconds": SECONDS,
    }
    work, ours = f"ES, CartPole, population {population:,}", our_rate(policy, population)
    evosax = run_peer("evosax_es", **task)
    note = f"evosax's episodes last {evosax['length']:.0f} of their 500 steps"
    rows = [Comparison(work, ours, "evosax on gymnax", evosax["rate"], 1, note=note)]
    if population == POPULATIONS[0]:  # a larger generation would take EvoTorch minutes
        evotorch = run_peer("evotorch_es", **task)
        rows.append(Comparison(work, ours, "EvoTorch GymNE", evotorch["rate"], 20))
    return rows


def measure() -> list[Comparison]:
    with cores(1):
        policy = trained_policy()
        return [row for population in POPULATIONS for row in compare(policy, population)]
