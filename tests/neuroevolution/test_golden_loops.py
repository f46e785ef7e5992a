"""Upstream's loops, replayed through its own config files on the returns that it was given."""

from dataclasses import replace

import numpy as np
import pytest
from evolution_helpers import build, golden, outcomes

from rlrepro.core.algorithm import Start
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.neuroevolution import es
from rlrepro.neuroevolution.ga import population_of
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.search.novelty import Archive
from rlrepro.neuroevolution.search.observations import ObservationStatistics

# About the Redis transport, which has no counterpart.
TRANSPORT_COLUMNS = ("UniqueWorkers", "UniqueWorkersFrac", "ResultsSkippedFrac")


def assert_columns(metrics, log, leave_out=()):
    for name in log.keys() - set(leave_out):
        expected = log[name]
        if not isinstance(expected, list):
            expected = pytest.approx(expected, rel=1e-4, abs=1e-6)
        assert metrics[name] == expected, name


def step_with_offspring(ga, genomes):
    """Our random choices differ from upstream's, so its offspring stand in for ours."""
    ga._ask = lambda *_: [
        Candidate(Genome(g.base, g.mutations[:-1]), g.mutations[-1])
        if g.mutations
        else Candidate(g)
        for g in genomes
    ]
    return ga.step()


def parents_of(ga, count):
    return list(population_of(ga.state())[:count])


def read_genomes(chains, **options):
    return [Genome.from_seeds(seeds, **options) for seeds in chains]


@pytest.mark.parametrize("case", golden("gpu_ga_selection.json"), ids=["ga", "rs"])
def test_gpu_ga_and_random_search(case, script, upstream_file):
    ga = build(upstream_file(case["experiment"]))
    for step in case["steps"]:
        count = case["experiment"]["selection_threshold"]
        assert parents_of(ga, count) == read_genomes(step["parents"])
        for part in ("", "validation_", "test_"):
            script.replies.append(outcomes(step[f"{part}returns"], step[f"{part}lengths"]))
        metrics = step_with_offspring(ga, read_genomes(step["offspring"]))
        validated = [job.candidate.genome() for job in script.jobs(-2)[::3]]
        assert validated == read_genomes(step["candidates"])
        np.testing.assert_allclose(ga.policy().theta, step["elite_theta"], atol=1e-6)
        # Upstream logs a σ for random search too, which mutates nothing.
        assert_columns(metrics, step["log"] | ({} if count else {"MutationPower": 0}))
        assert {job.episode.cutoff for job in script.jobs(-2) + script.jobs(-3)} == {5000}
        assert {job.episode.cutoff for job in script.jobs(-1)} == {None}

    # The best so far goes by the elite's own mean. Upstream's record is lower.
    best = max(case["steps"], key=lambda s: s["log"]["TruncatedPopulationEliteValidationRewMean"])
    assert metrics["BestValidationRewMean"] == pytest.approx(
        np.mean(best["validation_returns"], 1).max()
    )
    assert metrics["BestTestRewMean"] == pytest.approx(np.mean(best["test_returns"]))
    assert metrics["BestValidationRewMean"] > case["final"]["curr_solution_val"]


def test_cpu_ga(script, upstream_file):
    case = golden("es_ga_selection.json")
    ga = build(upstream_file(case["experiment"]), test_episodes=0)
    for step in case["steps"]:
        script.replies.append(outcomes(step["returns"]))
        metrics = step_with_offspring(ga, read_genomes(step["offspring"], bare_scale=0.02))
        # Upstream sorts only the first place.
        expected = read_genomes(step["population_after"], bare_scale=0.02)
        assert parents_of(ga, 1) == expected[:1]
        assert set(parents_of(ga, 3)) == set(expected)
        np.testing.assert_allclose(ga.policy().theta, step["theta_after"], atol=1e-5)
        assert_columns(metrics, step["log"])


def started_at(strategy, theta):
    spec = replace(strategy.policy().spec, normaliser=None)
    strategy.start_from("init_from", Start("the recording", Policy(spec, theta)))
    return strategy


@pytest.mark.parametrize("case", golden("gpu_es_updates.json"), ids=["adam", "sgd", "schedule"])
def test_gpu_es(case, script, upstream_file, monkeypatch):
    strategy = started_at(build(upstream_file(case["experiment"])), case["theta0"])
    script.replies.append(outcomes(case["initial_test_returns"]))
    power = case["experiment"]["mutation_power"]
    power = power["initial_p"] if isinstance(power, dict) else power
    for step in case["steps"]:
        monkeypatch.setattr(es, "fresh_indices", lambda *_, step=step: step["noise_indices"])
        for part in ("", "test_"):
            script.replies.append(outcomes(step[f"{part}returns"], step[f"{part}lengths"]))
        metrics = strategy.step()
        jobs, broadcast = script.calls[-2]
        decoder = strategy._problem.evaluator.decoder
        pair = [decoder.weights(job.candidate, broadcast.vector) for job in jobs[:2]]
        np.testing.assert_allclose(pair, step["first_pair_thetas"], atol=1e-5)
        np.testing.assert_allclose(strategy.policy().theta, step["theta_after"], atol=1e-5)
        # Upstream logs the next generation's σ, and we the one that was used.
        assert_columns(metrics, step["log"] | {"MutationPower": power})
        power = step["log"]["MutationPower"]


def cpu_case_id(case):
    experiment = case["experiment"]
    parts = [experiment["config"][key] for key in ("return_proc_mode", "episode_cutoff_mode")]
    return "-".join([case["algo"], experiment["optimizer"]["type"], *parts])


def ignores_novelty(case):
    mode = case["experiment"]["config"]["return_proc_mode"]
    return case["algo"] != "es" and mode == "centered_rank"


CPU_CASES = golden("es_updates.json")


@pytest.mark.parametrize("case", [c for c in CPU_CASES if not ignores_novelty(c)], ids=cpu_case_id)
def test_cpu_es_and_novelty_search(case, script, upstream_file, monkeypatch):
    monkeypatch.setattr(Archive, "novelty", lambda _, behaviour: behaviour[0])
    strategy = started_at(build(upstream_file(case["experiment"]), test_episodes=3), case["theta0"])
    behaviour = [] if case["algo"] == "es" else [outcomes(0)]
    steps = case["steps"]
    tests = [outcomes(step["eval_returns"], step["eval_lengths"]) for step in [*steps, steps[0]]]
    script.replies.extend([*behaviour, tests[0]])
    cutoff = case["timestep_limit0"]
    for step, next_test in zip(steps, tests[1:], strict=True):
        monkeypatch.setattr(es, "fresh_indices", lambda *_, step=step: step["noise_indices"])
        played = outcomes(
            step["returns"], step["lengths"], step.get("sign_returns", 0), step.get("novelty", 0)
        )
        script.replies.extend([played, next_test, *behaviour])
        metrics = strategy.step()
        np.testing.assert_allclose(strategy.policy().theta, step["theta_after"], atol=1e-5)
        assert_columns(metrics, step["log"], leave_out=(*TRANSPORT_COLUMNS, "ObCount"))
        assert metrics["TimestepLimitPerEpisode"] == cutoff
        cutoff = step["timestep_limit_after"]
        assert not script.replies


@pytest.mark.parametrize("case", [c for c in CPU_CASES if ignores_novelty(c)], ids=cpu_case_id)
def test_a_mode_that_ignores_novelty_is_refused(case, upstream_file):
    with pytest.raises(InputError, match=r"return_proc_mode.*ignores novelty.*centered_sign_rank"):
        build(upstream_file(case["experiment"]))


def test_observation_statistics_of_the_cpu_loop():
    statistics = ObservationStatistics.fresh((3,))
    for step in CPU_CASES[0]["steps"]:
        statistics = statistics.plus(np.array([step["ob_sum"], step["ob_sumsq"]]), step["ob_count"])
        np.testing.assert_allclose(statistics.normaliser().mean, step["ob_mean_after"], rtol=1e-4)
        np.testing.assert_allclose(statistics.normaliser().std, step["ob_std_after"], rtol=1e-4)
