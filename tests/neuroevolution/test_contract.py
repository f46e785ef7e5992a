"""What all seven algorithms promise: they learn, rerun exactly at any worker count, and resume."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest
import tomli_w
from evolution_helpers import build, by_first_weight, untimed

import rlrepro
from rlrepro.core.players.select import make_player
from rlrepro.neuroevolution.search.clouds import rebuild_offspring, rebuild_parent
from rlrepro.runs.algorithms import ALGORITHMS
from rlrepro.runs.folder.clouds import read_cloud
from rlrepro.runs.folder.layout import RunFolder
from support import DATA

# One network throughout, so that it compiles once. 130 offspring are three blocks of lanes.
COMMON = {"model": "SimpleClassifier", "population": 130, "test_episodes": 10}
VALIDATED = {"validation_candidates": 3, "validation_episodes": 4}
MIRRORED = {"mutation_power": 0.1, "optimizer": {"learning_rate": 0.05}}
SETTINGS = {
    "ga": VALIDATED | {"parents": 5, "mutation_power": 0.05},
    "rs": VALIDATED,
    "ga-ns": {"parents": 10, "mutation_power": 0.05, "archive_probability": 0.05},
    "es": MIRRORED,
    "ns-es": MIRRORED | {"agents": 2},
    "nsr-es": MIRRORED | {"agents": 2},
    "nsra-es": MIRRORED | {"agents": 2, "patience": 1},
}
EVERY_ALGORITHM = pytest.mark.parametrize("algorithm", SETTINGS)


@pytest.fixture(scope="module")
def config_of(tmp_path_factory):
    @cache
    def write(algorithm):
        path = tmp_path_factory.mktemp(algorithm) / "config.toml"
        settings = COMMON | SETTINGS[algorithm]
        document = {"algorithm": algorithm, "env": {"id": "CartPole-v1"}, "settings": settings}
        path.write_text(tomli_w.dumps(document))
        return path

    return write


def history(config, generations, **options):
    with closing(build(config, **options)) as search:
        rows = [untimed(search.step()) for _ in range(generations)]
        return rows, search.policy().theta.tobytes()


def test_no_algorithm_is_left_out():
    assert set(SETTINGS) == {name for name in ALGORITHMS if "neuroevolution" in ALGORITHMS[name]}


@EVERY_ALGORITHM
def test_it_learns(algorithm, config_of):
    """Random play lasts 22 steps on CartPole.

    NS-ES ignores the reward, so it gets a task in which going somewhere new pays: up to 4.5.
    """
    env, good = ("evolution_helpers:Rover", 4) if algorithm == "ns-es" else ("CartPole-v1", 200)
    with closing(build(config_of(algorithm), env=env)) as search:
        assert search.step()["PopulationEpRewMean"] < good / 2
        assert any(search.step()["score"] >= good for _ in range(60))


@EVERY_ALGORITHM
def test_one_two_and_three_workers_give_the_same_bits(algorithm, config_of):
    one, two, three = (history(config_of(algorithm), 3, workers=n) for n in (1, 2, 3))
    assert one == two == three
    assert one[1] != history(config_of(algorithm), 3, seed=1)[1]


@EVERY_ALGORITHM
def test_it_resumes_exactly(algorithm, config_of, tmp_path):
    rows, weights = history(config_of(algorithm), 5)
    rlrepro.train(config_of(algorithm), tmp_path, iterations=2, workers=1, progress=False)
    rlrepro.resume(tmp_path, iterations=5, workers=2, progress=False)
    logged = RunFolder(tmp_path).metrics()
    assert [{name: row[name] for name in rows[0]} for row in logged] == rows
    assert rlrepro.load_policy(tmp_path / "last.h5").theta.tobytes() == weights


@EVERY_ALGORITHM
def test_every_offspring_is_in_the_cloud_and_replays(algorithm, config_of):
    with closing(build(config_of(algorithm))) as search:
        search.step()
        search.step()
        cloud = search.cloud()
    assert len(cloud.fitness) == len(cloud.behaviours) == COMMON["population"]
    assert cloud.shared["parent_role"] == ("centre" if "es" in algorithm else "elite")
    for row in (0, 1, int(cloud.fitness.argmax())):
        policy, [episode] = rebuild_offspring(cloud, row)
        [outcome] = make_player(policy.spec).play(policy.theta, [episode])
        assert outcome.score == cloud.fitness[row]
        np.testing.assert_array_equal(outcome.behaviour, cloud.behaviours[row])


@pytest.mark.parametrize("algorithm", ["ga", "es"])
def test_a_cloud_holds_the_new_elite_or_the_old_centre(algorithm, config_of, script):
    script.rule = by_first_weight
    search = build(config_of(algorithm), population=6)
    before, _, after = search.policy().theta, search.step(), search.policy().theta
    assert before.tolist() != after.tolist()
    expected = after if algorithm == "ga" else before
    assert rebuild_parent(search.cloud()).theta.tolist() == expected.tolist()


def test_the_offspring_in_clouds_of_format_1_replay():
    files = sorted((DATA / "format-1").glob("*/clouds/*.h5"))
    assert len(files) > 1
    for cloud in map(read_cloud, files):
        policy, [episode] = rebuild_offspring(cloud, 0)
        if policy.spec.env.id == "CartPole-v1":  # whose scores are the same on any platform
            assert (
                make_player(policy.spec).play(policy.theta, [episode])[0].score == cloud.fitness[0]
            )


@EVERY_ALGORITHM
def test_later_steps_leave_a_policy_alone(algorithm, config_of):
    with closing(build(config_of(algorithm))) as search:
        search.step()
        policy = search.policy()
        before = policy.theta.copy()
        search.step()
    np.testing.assert_array_equal(policy.theta, before)
