"""The GPU's evaluator, run on the CPU, against the default one."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from batched_cases import (
    CPU,
    TwoDevices,
    assert_same,
    batched,
    broadcast_for,
    make_task,
    plain,
    ragged_jobs,
)

from rlrepro.core.network.architecture import Layer
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.players.contract import Episode
from rlrepro.core.policy import weights_sha256
from rlrepro.errors import InputError, MachineError, RunError
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.evaluators.gpu.evaluator import (
    BatchedEvaluator,
    distinct_jobs,
    slots_that_fit,
)
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Job
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector
from rlrepro.neuroevolution.search import problem
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.runner import Resources, make_algorithm
from rlrepro.system.processes import Workers

pytestmark = pytest.mark.slow


def test_atari_episodes_on_two_devices_are_the_default_evaluators_step_for_step():
    env = EnvConfig(id="frostbite", preprocessing="antialiased", max_episode_steps=70)
    task = make_task(env, "ModelVirtualBN", behaviour="trajectory")
    jobs, broadcast = ragged_jobs(task, [40, 1, None, 23]), broadcast_for(task)
    expected = plain(task, jobs, broadcast)
    assert {outcome.cut for outcome in expected} == {True, False}
    assert any(outcome.score for outcome in expected)
    with closing(Workers(TwoDevices, [()])) as process:
        process.submit(0, "play", task, jobs, broadcast)
        found, devices = process.result(0)
    assert_same(found, expected)
    assert devices == [{"CPU:1"}, {"CPU:2"}] * 2


def test_the_steps_and_the_new_stack_after_a_lost_life_are_the_default_evaluators():
    rules = {"restart_after_lost_life": True, "stack_padding": "zeros", "preprocessing": "area"}
    task = make_task(EnvConfig(id="breakout", **rules), "Model", behaviour="trajectory")
    jobs, broadcast = ragged_jobs(task, [120], observe=True)[1:2], broadcast_for(task)
    expected = plain(task, jobs, broadcast)
    lives_in_ram = 57
    assert expected[0].behaviour[-2, lives_in_ram] < 5
    assert_same(batched(task, jobs, broadcast), expected, tolerance=1e-9)


def test_a_ga_on_atari_ends_with_the_same_weights_and_scores(monkeypatch):
    small = {"population": 5, "parents": 2, "cutoff": 40, "test_episodes": 1}
    small |= {"validation_candidates": 2, "validation_episodes": 1}
    experiment = load_experiment("ga/frostbite-quick", overrides=small)

    def run():
        with closing(make_algorithm(experiment, Resources(workers=1))) as algorithm:
            scores = [algorithm.step()["PopulationEpRewMean"] for _ in range(2)]
            return scores, weights_sha256(algorithm.policy())

    expected = run()
    monkeypatch.setattr(problem, "make_evaluator", lambda _, t: BatchedEvaluator(t, [CPU], 2, 1))
    assert run() == expected


# The default player sums a layer in another order, so these agree up to rounding.
@pytest.mark.parametrize(
    ("env", "model", "settings", "cutoffs"),
    [
        ("CartPole-v1", "SimpleClassifier", {"behaviour": "trajectory"}, [None, 5, 16]),
        (
            EnvConfig(id="maze", max_episode_steps=32),
            "SimpleClassifier",
            {"action_bins": 5},
            [None, 20],
        ),
        ("LunarLanderContinuous-v3", "LinearClassifier", {"action_noise": 0.2}, [None, 9]),
        ("FrozenLake-v1", "LinearClassifier", {"behaviour": "trajectory"}, [None, 2]),
    ],
    ids=["cartpole", "maze", "on the host", "discrete observations"],
)
def test_other_environments_agree_with_the_default_evaluator(env, model, settings, cutoffs):
    task = make_task(env, model, **settings)
    jobs, broadcast = ragged_jobs(task, cutoffs, sample=True), broadcast_for(task)
    assert_same(batched(task, jobs, broadcast), plain(task, jobs, broadcast), tolerance=1e-3)


@pytest.mark.parametrize("env", ["Pendulum-v1", "LunarLanderContinuous-v3"])
def test_noise_statistics_and_a_new_broadcast_reach_every_slot(env):
    task = make_task(env, "MujocoPolicy", normalised=True, hidden=(130, 9), action_noise=0.3)
    jobs = ragged_jobs(task, [35, 16, 3], sample=True, observe=True)
    first, old = broadcast_for(task), task.policy_spec.normaliser
    moved = replace(task.policy_spec, normaliser=Normaliser(-old.mean, 2 * old.std, old.clip))
    second = Broadcast(moved, broadcast_for(task, seed=1).vector)
    with closing(BatchedEvaluator(task, [CPU], 3, cores=1)) as evaluator:
        for broadcast in (first, second):
            found = evaluator.evaluate(jobs, broadcast)
            assert_same(found, plain(task, jobs, broadcast), tolerance=1e-3)
        # Other slots and other neighbours change no bit.
        assert_same(evaluator.evaluate(jobs[::-1], second)[::-1], found)
    assert_same(batched(task, jobs, second, slots=17), found)


def test_an_evaluation_that_is_broken_off_leaves_nothing_for_the_next():
    task = make_task("FrozenLake-v1", "LinearClassifier")
    jobs, broadcast = ragged_jobs(task, [None, 2]) * 20, broadcast_for(task)

    with closing(BatchedEvaluator(task, [CPU], 2, cores=1)) as evaluator:
        with closing(evaluator.arrivals(jobs, broadcast)) as arrivals:
            next(arrivals)
        assert evaluator.evaluate([], broadcast) == []
        assert_same(evaluator.evaluate(jobs[:9], broadcast), plain(task, jobs[:9], broadcast))


def test_weights_that_no_genome_describes_are_played():
    task = make_task("FrozenLake-v1", "LinearClassifier")
    vectors = [Vector(broadcast_for(task, seed).vector) for seed in range(3)]
    jobs = [Job(Candidate(vector), Episode(seed)) for vector in vectors for seed in range(2)]
    broadcast = Broadcast(task.policy_spec)
    assert_same(batched(task, jobs, broadcast), plain(task, jobs, broadcast))


def test_a_fault_in_a_groups_thread_reaches_the_caller():
    task = make_task("LunarLanderContinuous-v3", "LinearClassifier")
    broken = Broadcast(task.policy_spec, np.full_like(broadcast_for(task).vector, np.nan))
    with pytest.raises(RunError, match="LunarLanderContinuous-v3, step 1"):
        batched(task, [Job(Candidate(None), Episode(0))], broken)


def test_an_endless_episode_is_cut_by_the_cap_or_by_its_own_cutoff():
    task = make_task(EnvConfig(id="evolution_helpers:Endless", episode_cap=7), "LinearClassifier")
    jobs, broadcast = ragged_jobs(task, [None, 3, 12]), broadcast_for(task)
    found = batched(task, jobs, broadcast)
    assert [(o.length, o.cut) for o in found[:3]] == [(7, True), (3, True), (12, True)]
    assert_same(found, plain(task, jobs, broadcast), tolerance=1e-3)


@pytest.mark.parametrize(
    ("env", "model"), [("Throttle", "LinearClassifier"), ("ChannelsFirst", "ModelVirtualBN")]
)
def test_a_rescaled_environment_agrees_with_the_default_evaluator(env, model):
    task = make_task(f"evolution_helpers:{env}", model)
    jobs, broadcast = ragged_jobs(task, [None, 2], observe=True), broadcast_for(task)
    assert_same(batched(task, jobs, broadcast), plain(task, jobs, broadcast), tolerance=1e-3)


def test_a_users_network_is_refused_with_the_remedy():
    spec = make_task("CartPole-v1", "LinearClassifier")
    own = Layer(kind="custom", name="own", custom={"function": "mine:build", "variables": ()})
    architecture = spec.policy_spec.architecture.model_copy(update={"layers": (own,)})
    spec = replace(spec, policy_spec=replace(spec.policy_spec, architecture=architecture))
    with pytest.raises(InputError, match="use --device cpu"):
        BatchedEvaluator.on_gpus(spec, cores=1)


def test_two_hundred_atari_test_episodes_are_thirty_to_play():
    jobs = [Job(Candidate(Genome(1)), Episode(seed)) for seed in range(200)]
    distinct = distinct_jobs(jobs, make_task("frostbite", "Model").policy_spec)
    assert [positions for _, positions in distinct] == [list(range(k, 200, 30)) for k in range(30)]


def test_sticky_episodes_are_all_played():
    jobs = [Job(Candidate(Genome(1)), Episode(seed)) for seed in range(200)]
    sticky = EnvConfig(id="frostbite", repeat_action_probability=0.25)
    assert len(distinct_jobs(jobs, make_task(sticky, "Model").policy_spec)) == 200


def test_the_slots_fit_the_free_memory():
    spec = make_task("frostbite", "LargeModel").policy_spec
    counts = [slots_that_fit(spec, free) for free in (2.5e9, 4e9, 8e9, 80e9)]
    assert 1 <= counts[0] < counts[1] < counts[2] == counts[3] == 64
    assert 1e9 + 2 * counts[1] * 4 * spec.architecture.num_params < 0.6 * 4e9
    with pytest.raises(
        MachineError, match=r"2.0 GB of GPU memory are free, but this model needs 2.3"
    ):
        slots_that_fit(spec, 2e9)
