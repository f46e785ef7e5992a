"""`init_from`, `load_from` and `load_population`."""

import json

import numpy as np
import pytest
from evolution_helpers import build, by_first_weight

import rlrepro
from rlrepro.core.policy import save_policy
from rlrepro.errors import InputError
from rlrepro.neuroevolution.ga import population_of
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.runs.folder import checkpoints
from rlrepro.runs.folder.layout import RunFolder
from support import DATA

GA_SNAPSHOT = DATA / "legacy" / "gpu_ga_snapshot.pkl"  # SimpleClassifier on CartPole


@pytest.fixture
def train(tmp_path, script):
    script.rule = by_first_weight

    def run(config, name="run", env=None, **settings):
        script.calls.clear()
        overrides = {"population": 10, "test_episodes": 1} | settings
        rlrepro.train(
            config, tmp_path / name, env=env, iterations=1, overrides=overrides, progress=False
        )
        return tmp_path / name

    return run


@pytest.fixture
def stored(tmp_path, script):
    def store(config, **options):
        policy = build(config, seed=5, **options).policy()
        save_policy(policy, tmp_path / "start.h5")
        return policy, str(tmp_path / "start.h5")

    return store


@pytest.mark.parametrize("config", ["es/maze", "ns-es/maze-quick", "es/frostbite-2b"])
def test_the_first_update_starts_from_the_loaded_weights(config, train, stored):
    start, path = stored(config)
    moved = rlrepro.load_policy(train(config, init_from=path, learning_rate=1e-3)).theta
    assert 0 < np.abs(moved - start.theta).max() < 1.01e-3


def test_a_smaller_policy_fills_the_leading_corner(train, stored, script):
    small, path = stored("es/pendulum-quick", env="MountainCarContinuous-v0", hidden=[3])
    train("es/pendulum-quick", init_from=path, hidden=[5])
    _, broadcast = script.calls[0]
    kernel = broadcast.spec.architecture.unflatten(broadcast.vector)["l0/w"]
    assert kernel.shape == (3, 5)
    assert kernel[:2, :3].tolist() == small.theta[:6].reshape(2, 3).tolist()
    # The uncovered input's deviation of 0.001 meets the floor of 0.1.
    np.testing.assert_allclose(broadcast.spec.normaliser.std, [1, 1, 0.1])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"hidden": [8, 8]}, r"has l0/w \(3, 32\), larger than \(3, 8\)"),
        ({"hidden": [32]}, "has l0/w, l0/b, l1/w"),
        ({"observation_share": 0}, "normalises its observations"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(train, stored, settings, reason):
    _, path = stored("es/pendulum-quick")
    with pytest.raises(InputError, match=f"init_from: .*start.h5 {reason}"):
        train("es/pendulum-quick", init_from=path, **settings)


def test_es_starts_from_a_genome(train, script, tmp_path):
    path = tmp_path / "genome.json"
    path.write_text(json.dumps({"seeds": [7, [900, 0.1]]}))
    train("es/cartpole-quick", init_from=str(path))
    expected = rlrepro.load_policy(path, env="CartPole-v1", model="SimpleClassifier")
    assert script.calls[0][1].vector.tolist() == expected.theta.tolist()


def parents_bred_from(script):
    return {job.candidate.parent for job in script.jobs(0)}


def test_the_top_of_an_old_population_become_the_parents(train, script):
    recorded = json.loads((DATA / "legacy" / "expected_gpu.json").read_text())
    train("ga/cartpole-quick", load_population=str(GA_SNAPSHOT), parents=2, population=40)
    best = recorded[GA_SNAPSHOT.name]["population"][:2]
    assert parents_bred_from(script) == {Genome.from_seeds(member["seeds"]) for member in best}


def test_a_ga_takes_over_the_parents_of_one_of_our_runs(train, script):
    first = train("ga/cartpole-quick", "first", parents=3)
    state = checkpoints.newest(RunFolder(first)).state
    train("ga/cartpole-quick", load_population=str(first), parents=3, population=40)
    assert parents_bred_from(script) == set(population_of(state))
    with pytest.raises(InputError, match="evolved another network"):
        train("ga/cartpole-quick", "third", load_population=str(first), hidden=[4])


def test_weights_without_genomes_are_no_population(train, stored):
    _, path = stored("es/cartpole-quick")
    with pytest.raises(InputError, match=r"load_population: .*holds no genomes"):
        train("ga/cartpole-quick", load_population=path)
