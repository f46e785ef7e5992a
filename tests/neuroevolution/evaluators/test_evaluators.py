"""Atari's threads and Gymnasium's processes against one worker, and against playing each job."""

from contextlib import closing

import numpy as np
import pytest
from evolution_helpers import build, untimed

from rlrepro.core.players.contract import Episode
from rlrepro.core.players.select import make_player
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.errors import RunError
from rlrepro.neuroevolution.evaluators.jobs import Job
from rlrepro.neuroevolution.evaluators.worker import plan_chunks
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.search.clouds import rebuild_offspring

SLIDER = {"env": "evolution_helpers:Slider", "population": 20, "hidden": [4], "test_episodes": 5}
SHORT_GAMES = {"env.max_episode_steps": 90, "cutoff": 70, "population": 6, "test_episodes": 3}
SMALL_GA = SHORT_GAMES | {"parents": 2, "validation_candidates": 2, "validation_episodes": 2}


def history(config, generations=2, **options):
    """With the behaviours, which tell episodes apart where short games' scores do not."""
    with closing(build(config, **options)) as search:
        rows = [
            (untimed(search.step()), search.cloud().behaviours.tolist()) for _ in range(generations)
        ]
        return rows, search.policy().theta.tobytes()


def test_the_atari_ga_gives_the_same_bits_on_one_two_and_three_workers():
    one, two, three = (history("ga/frostbite-quick", workers=n, **SMALL_GA) for n in (1, 2, 3))
    assert one == two == three
    assert one[0][-1][0]["PopulationEpRewMax"] > 0


def test_atari_novelty_search_gives_the_same_bits_on_two_workers_and_across_a_restore():
    settings = SHORT_GAMES | {"population": 4, "agents": 2, "test_episodes": 1}
    rows, weights = history("nsr-es/frostbite", **settings)
    with closing(build("nsr-es/frostbite", workers=2, **settings)) as first:
        assert untimed(first.step()) == rows[0][0]
        state = first.state()
    with closing(build("nsr-es/frostbite", workers=2, **settings)) as second:
        second.restore(state)
        assert untimed(second.step()) == rows[1][0]
        assert second.policy().theta.tobytes() == weights
    assert rows[1][0]["NoveltyMean"] > 0


def test_worker_processes_give_the_same_bits_with_action_noise_and_a_changing_normaliser():
    settings = SLIDER | {"action_noise": 0.1, "observation_share": 0.5, "min_steps": 150}
    one, two = (history("es/pendulum-quick", 3, workers=n, **settings) for n in (1, 2))
    assert one == two
    assert all(row["ObCount"] > 0 for row, _ in one[0])


def test_each_sign_of_a_pair_plays_its_own_weights_on_atari():
    with closing(build("es/frostbite", **SHORT_GAMES | {"population": 4})) as strategy:
        strategy.step()
        cloud = strategy.cloud()
    assert cloud.behaviours[0].tolist() != cloud.behaviours[1].tolist()
    for row in range(4):
        policy, [episode] = rebuild_offspring(cloud, row)
        with closing(make_player(policy.spec)) as fresh:
            [outcome] = fresh.play(policy.theta, [episode])
        assert outcome.behaviour.tolist() == cloud.behaviours[row].tolist()


def test_noisy_offspring_of_a_normalised_policy_replay():
    settings = SLIDER | {"action_noise": 0.1, "observation_share": 1}
    with closing(build("es/pendulum-quick", **settings)) as strategy:
        strategy.step()
        strategy.step()
        cloud = strategy.cloud()
    for row, fitness in enumerate(cloud.fitness):
        policy, [episode] = rebuild_offspring(cloud, row)
        assert StepwisePlayer(policy.spec).play(policy.theta, [episode])[0].score == fitness


def test_a_nan_reward_stops_the_generation_and_leaves_the_weights():
    settings = SLIDER | {"env": "evolution_helpers:PoisonedSlider", "test_episodes": 0}
    with closing(build("es/pendulum-quick", **settings)) as strategy:
        before = strategy.policy().theta
        with pytest.raises(
            RunError, match=r"PoisonedSlider, step \d .*seed \d+: the reward is nan"
        ):
            strategy.step()
        np.testing.assert_array_equal(strategy.policy().theta, before)


@pytest.mark.parametrize("env", ["frostbite", "CartPole-v1", "evolution_helpers:Slider"])
@pytest.mark.parametrize("cores", [1, 2, 7, 64])
def test_a_plan_holds_every_job_once(env, cores, script):
    spec = build("rs/cartpole-quick", env=env).policy().spec
    rng = np.random.default_rng(cores)
    for count in (0, 1, 2, 31, 200):
        jobs = [
            Job(Candidate(Genome(parent), (index, 0.1)), Episode(seed))
            for parent, index, seed in rng.integers([2, 2, 1000], size=(count, 3)).tolist()
        ]
        chunks = plan_chunks(jobs, spec, cores)
        assert all(chunks)
        assert sorted(position for chunk in chunks for position in chunk) == list(range(count))
