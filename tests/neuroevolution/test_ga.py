"""The GA's rules, on scripted returns."""

from unittest import mock

import numpy as np
import pytest
from evolution_helpers import build, by_first_weight, outcomes

import rlrepro
from rlrepro.core.players.select import make_player
from rlrepro.errors import InputError, RunError
from rlrepro.neuroevolution.ga import GASettings, best_first, contenders, population_of, truncated
from rlrepro.neuroevolution.search.clouds import rebuild_offspring
from rlrepro.runs.folder.layout import RunFolder

BARE = {"population": 4, "parents": 2, "validation_candidates": 0, "test_episodes": 0}


def small_ga(**changes):
    return build("ga/cartpole-quick", **BARE | changes)


def genomes(jobs):
    return [job.candidate.genome() for job in jobs]


def test_offspring_are_uniformly_chosen_parents_with_one_new_mutation(script):
    script.rule = by_first_weight
    ga = small_ga(population=600, parents=3)
    ga.step()
    assert all(not genome.mutations for genome in genomes(script.jobs(0)))
    parents = population_of(ga.state())
    ga.step()
    children = [job.candidate for job in script.jobs(1)]
    counts = [sum(child.parent == parent for child in children) for parent in parents]
    assert sum(counts) == 600
    assert min(counts) > 160
    assert len({child.mutation for child in children}) == 600
    assert {child.mutation[1] for child in children} == {0.02}


def test_tied_offspring_keep_their_order_of_creation(script):
    ga = small_ga()
    script.replies.append(outcomes([1, 5, 5, 5]))
    ga.step()
    assert list(population_of(ga.state())) == genomes(script.jobs(0))[1:3]


def test_fitness_is_the_mean_of_an_offsprings_episodes(script):
    ga = small_ga(population=2, parents=1, episodes_per_offspring=2)
    script.replies.append(outcomes([10, 0, 6, 6]))
    assert ga.step()["score"] == 6
    first, second, third, fourth = genomes(script.jobs(0))
    assert first == second != third == fourth == population_of(ga.state())[0]


def test_elites_are_the_very_best_and_keep_their_old_scores(script):
    ga = small_ga(parents=3, elites=2)
    script.replies.extend([outcomes([1, 9, 7, 8]), outcomes([2, 7.5, 3, 4])])
    ga.step()
    metrics = ga.step()
    first, second = genomes(script.jobs(0)), genomes(script.jobs(1))
    assert list(population_of(ga.state())) == [first[1], first[3], second[1]]
    assert (metrics["EpRewMax"], metrics["PopulationEpRewMax"]) == (9, 7.5)


def test_random_search_changes_its_policy_only_for_a_strictly_better_one(script):
    search = build("rs/cartpole-quick", **BARE | {"parents": 0, "elites": 1})
    script.replies.extend(outcomes(returns) for returns in ([1, 5, 2, 3], [5] * 4, [0, 0, 6, 0]))
    elites = [search.step()["TruncatedPopulationEliteSeeds"] for _ in range(3)]
    kept, better = genomes(script.jobs(0))[1], genomes(script.jobs(2))[2]
    assert elites == [kept.seeds(), kept.seeds(), better.seeds()]


def test_best_h5_is_chosen_by_validation_and_not_by_test(script, tmp_path):
    for validation, test in [([3, 9], 1), ([2, 4], 100)]:
        script.replies.extend([outcomes([4, 3, 2, 1]), outcomes(validation), outcomes(test)])
    validated = {"validation_candidates": 2, "validation_episodes": 1, "test_episodes": 1}
    flags = {"iterations": 2, "overrides": BARE | validated, "progress": False}
    summary = rlrepro.train("ga/cartpole-quick", tmp_path, **flags)
    run = RunFolder(tmp_path)
    assert (summary.score, summary.best_score, run.metrics()[1]["BestTestRewMean"]) == (4, 9, 1)
    best, first = (rlrepro.load_policy(path).theta for path in (run.best, run.snapshots()[1]))
    assert best.tolist() == first.tolist() != rlrepro.load_policy(run.last).theta.tolist()


def test_a_stored_run_with_one_validation_candidate_goes_on_as_it_was(script, tmp_path):
    """A new run is refused, since its first elite would stay for ever."""
    script.rule = by_first_weight
    flags = {"overrides": BARE | {"validation_candidates": 1}, "progress": False}
    with mock.patch.object(GASettings, "check"):
        rlrepro.train("ga/cartpole-quick", tmp_path, iterations=1, **flags)
    rlrepro.resume(tmp_path, iterations=3, progress=False)
    first, *later = (row["TruncatedPopulationEliteSeeds"] for row in RunFolder(tmp_path).metrics())
    assert later == [first, first]


def test_selection_by_hand():
    ranked = best_first("abcde", np.array([1, 5, 3, 5, 0]))
    assert ranked == list("bdcae")
    assert contenders(ranked, None, 3) == list("bdc")
    assert contenders(ranked, "d", 3) == list("dbc")
    assert truncated(ranked, "d", 3) == list("bdc")
    assert truncated(ranked, "z", 3) == list("zbd")


def test_batches_of_uneven_sizes_are_joined_and_cut_to_the_shortest_that_suffices(script):
    ga = small_ga(min_steps=100)
    script.replies.extend([outcomes(0, [10] * 4), outcomes(0, [5] * 6), outcomes(0, [20] * 5)])
    metrics = ga.step()
    assert (metrics["EpisodesThisIter"], metrics["TimestepsThisIter"]) == (12, 110)
    assert metrics["EpLenMean"] == 110 / 12


def test_min_steps_that_would_take_too_many_episodes_are_refused(script):
    with pytest.raises(InputError, match="min_steps: is 100,000,000, which takes more"):
        small_ga(min_steps=10**8).step()


def test_a_cloud_has_a_row_for_each_offspring_and_replays_all_its_episodes():
    settings = {"env": "evolution_helpers:Slider", "episodes_per_offspring": 3}
    ga = small_ga(**settings)
    ga.step()
    metrics, cloud = ga.step(), ga.cloud()
    assert (len(cloud.fitness), cloud.fitness.max()) == (4, metrics["EpRewMax"])
    assert (cloud.shared["episodes"], cloud.shared["parent_role"]) == (3, "elite")
    for row, fitness in enumerate(cloud.fitness):
        policy, episodes = rebuild_offspring(cloud, row)
        played = make_player(policy.spec).play(policy.theta, episodes)
        assert (len(played), np.mean([outcome.score for outcome in played])) == (3, fitness)


def test_test_episodes_are_played_and_ignore_the_cutoff_that_training_obeys():
    metrics = small_ga(cutoff=3, test_episodes=5).step()
    assert (metrics["EpLenMean"], metrics["TruncatedPopulationEliteTestEpCount"]) == (3, 5)
    assert metrics["TruncatedPopulationEliteTestRewMean"] >= 8  # the quickest fall


def test_observation_statistics_accumulate_and_are_saved(tmp_path):
    settings = BARE | {"model": "MujocoPolicy", "hidden": [4], "observation_share": 1}
    flags = {"env": "evolution_helpers:Slider", "workers": 1, "progress": False}
    raw = settings | {"env.rescale": False}
    rlrepro.train("ga/cartpole-quick", tmp_path, iterations=2, overrides=raw, **flags)
    ga = small_ga(env=flags["env"], **settings)
    observed = ga.step()["ObCount"] + ga.step()["ObCount"]
    assert ga.state()["observations"]["count"] == pytest.approx(observed + 0.01)
    saved = rlrepro.load_policy(tmp_path / "last.h5").spec.normaliser
    assert saved.mean.tolist() == ga.policy().spec.normaliser.mean.tolist()
    assert 1 < saved.mean[1] < 6  # the steps that are left


def test_the_normaliser_freezes_after_observation_generations():
    ga = small_ga(env="evolution_helpers:Slider", observation_share=1, observation_generations=1)
    assert [ga.step()["ObCount"] > 0 for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("kind", "unit", "duration", "powers"),
    [
        ("linear", "generations", 2, [0.4, 0.25, 0.1, 0.1]),
        ("exponential", "generations", 2, [0.4, 0.2, 0.1, 0.1]),
        ("step", "generations", 2, [0.4, 0.4, 0.1, 0.1]),
        ("linear", "steps", 12, [0.4, 0.3, 0.2, 0.1]),
    ],
)
def test_schedules_and_the_power_that_is_logged(script, kind, unit, duration, powers):
    schedule = {"kind": kind, "final": 0.1, "duration": duration, "unit": unit}
    ga = small_ga(mutation_power=0.4, mutation_schedule=schedule)
    assert [ga.step()["MutationPower"] for _ in powers] == pytest.approx(powers)
    assert [script.jobs(n)[0].candidate.mutation[1] for n in (1, 2, 3)] == pytest.approx(powers[1:])


@pytest.mark.parametrize(("inclusive", "cutoffs"), [(False, [5, 5, 7, 9]), (True, [5, 7, 9, 9])])
def test_the_cutoff_grows_in_whole_steps_up_to_its_limit(script, inclusive, cutoffs):
    growth = {"share": 0.5, "ratio": 1.5, "limit": 9, "inclusive": inclusive}
    ga = small_ga(cutoff=5, cutoff_growth=growth)
    script.replies.extend([outcomes(0, [5, 5, 1, 1]), *[outcomes(0, [9] * 4)] * 3])
    assert [ga.step()["TimestepLimitPerEpisode"] for _ in cutoffs] == cutoffs


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_return_that_is_not_finite_selects_nobody(script, bad):
    ga = small_ga()
    script.replies.append(outcomes([1, bad, 2, 3]))
    with pytest.raises(RunError, match=f"has the return {bad}"):
        ga.step()
    assert population_of(ga.state()) == ()


def test_ga_ns_breeds_from_the_most_novel_and_reports_the_fittest(script):
    settings = {"neighbours": 1, "archive_probability": 1, "distance": "euclidean"}
    ga = build("ga-ns/maze", **BARE | settings)
    script.replies.append(outcomes([9, 1, 2, 3], behaviours=[0, 1, 4, 10]))
    metrics = ga.step()
    first = genomes(script.jobs(0))
    assert list(population_of(ga.state())) == [first[3], first[2], first[0]]
    assert (metrics["score"], metrics["NoveltyMean"], metrics["ArchiveSize"]) == (9, 11 / 4, 4)
    # The archive makes old places dull, the carried elite's included.
    script.replies.append(outcomes(0, behaviours=[4, 20, 0, -3]))
    metrics = ga.step()
    second = genomes(script.jobs(1))
    assert list(population_of(ga.state())) == [second[1], second[3], first[0]]
    assert (metrics["score"], metrics["ArchiveSize"]) == (9, 8)
