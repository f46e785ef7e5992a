import json
import shutil
from pathlib import Path

import pytest
from log_files import monitor

import rlrepro
from rlrepro.results.verify.gather import gather


@pytest.fixture
def baseline(config, verify):
    """Five seeds of 480 to 484, on a task for which the config has no published score."""
    config.write_text(config.read_text().replace("CartPole-v1", "CartPole-v0"))
    assert verify(config, "--out", "before", "--save-baseline", "before.json")[0] == 0
    return Path("before.json")


@pytest.mark.parametrize("against", ["before", "before.json"])
@pytest.mark.parametrize(("level", "code"), [(490, 0), (200, 1)])
def test_runs_are_judged_by_other_runs_or_their_file(
    config, baseline, verify, against, level, code
):
    exit_code, (result,) = verify(config, "--set", f"level={level}", "--against", against)
    assert (exit_code, result["compared_with"]) == (code, "baseline")
    assert (result["score"], result["published_score"]) == (level + 1 + code, 482)
    assert result["changes"] == [f"level = {level}.0 (the baseline has 480.0)"]


def test_both_are_read_at_the_last_step_that_both_reached(config, baseline, verify):
    _, (short,) = verify(config, "--steps", 200_000, "--against", baseline)
    assert (short["verdict"], short["budget_share"]) == ("pass", 0.4)
    assert short["published_score"] == pytest.approx(0.4 * 482)
    _, (long,) = verify(config, "--steps", 700_000, "--against", baseline)
    assert (long["budget"], long["budget_share"]) == (500_000, 1)


def test_another_margin_is_used_and_named(config, baseline, verify):
    flags = [config, "--set", "level=450", "--against", baseline]
    assert verify(*flags)[0] == 0
    code, (result,) = verify(*flags, "--margin", 0.05, "--seeds", 5)
    assert (code, result["margin"], result["checks"][0]["mark"]) == (3, 0.05, 0.95)
    assert "the margin is 5%, not the usual 20%" in result["notes"]


def test_a_run_that_learns_late_fails_although_it_ends_as_well(config, baseline, verify):
    late = "curve=[[0, 20], [400000, 20], [500000, 482]]"
    code, (result,) = verify(config, "--set", late, "--against", baseline)
    whole, end = result["checks"]
    assert (code, whole["high"] < 0.5, end["share"]) == (1, True, 1)


def test_a_run_that_collapses_fails_although_it_began_as_well(config, baseline, verify):
    collapse = "curve=[[0, 400], [400000, 400], [500000, 100]]"
    code, (result,) = verify(config, "--set", collapse, "--against", baseline)
    assert (code, result["checks"][0]["low"] > 1) == (1, True)


def test_a_noisy_baseline_gets_more_seeds_and_a_tiny_one_asks_for_them(config, baseline, verify):
    _, (noisy,) = verify(config, "--set", "spread=50", "--save-baseline", "noisy.json")
    assert len(noisy["runs"]) == 12
    verify(config, "--seeds", 1, "--save-baseline", "tiny.json")
    code, (result,) = verify(config, "--against", "tiny.json")
    assert (code, result["verdict"], len(result["runs"])) == (3, "inconclusive", 3)
    assert "seeds here and in the baseline" in result["reason"]


def test_a_budget_in_generations_is_compared_by_generation(config, baseline, verify):
    flags = "--set", "column=other", "--set", "steps=none", "--set", "iterations=5"
    verify(config, *flags, "--set", "stride=5e5", "--save-baseline", "a.json")
    code, (result,) = verify(config, *flags, "--set", "stride=6e5", "--against", "a.json")
    assert (code, result["budget"], result["budget_unit"]) == (0, 5, "generations")


def logs_of(env):
    """Three seeds that climb to 5,000."""
    folder = env.replace("/", "-")
    for seed in range(3):
        monitor(f"{folder}/{seed}/monitor.csv", [(5000 + seed, 1000)] * 200, env=env)
    return folder


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ("Ant-v4", "Ant-v3", "not-comparable"),
        ("Ant-v2", "Ant-v3", "pass"),
        ("HalfCheetah-v5", "HalfCheetah-v3", "pass"),
        ("Walker2d-v5", "Walker2d-v4", "not-comparable"),
    ],
)
def test_versions_are_named_and_judged_where_the_task_is_the_same(config, ours, theirs, verdict):
    verification = rlrepro.verify(logs_of(ours), against=logs_of(theirs))
    assert verification.verdict == verdict
    assert f"ours is {ours}, and the baseline's is {theirs}" in str(verification)


def test_a_newer_version_of_a_papers_task_is_judged_by_its_curve(config):
    verification = rlrepro.verify(logs_of("HalfCheetah-v5"), as_config="ppo/mujoco")
    assert verification.verdict == "pass"
    assert "ours is HalfCheetah-v5, and the reference's is HalfCheetah-v1" in str(verification)


@pytest.mark.parametrize("is_published", [True, False])
def test_sticky_actions_are_not_compared_with_a_score_that_had_none(config, is_published):
    flags = {"as_config": "ppo/atari"}
    if not is_published:
        flags = {"against": logs_of("PongNoFrameskip-v4")}
    (result,) = rlrepro.verify(logs_of("ALE/Pong-v5"), log_unit="steps", **flags).results
    assert (result.verdict, "sticky actions" in result.reason) == ("not-comparable", True)
    assert "raw, of whole games" in result.measured
    assert ("--against" in result.notes[-1], result.changes) == (is_published, [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--env", "CartPole-v1"], "the baseline ran on CartPole-v1"),
        (["--set", "level=21"], "has not left random play"),
        (["--set", "broken_seed=2"], "the baseline's seed 2 is no evidence: it diverged"),
    ],
)
def test_a_baseline_that_can_judge_nothing(config, baseline, verify, flags, words):
    verify(config, *flags, "--save-baseline", "other.json")
    code, (result,) = verify("before", "--against", "other.json")
    assert (code, words in result["reason"]) == (3, True), result["reason"]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--set", "broken_seed=1"],
        [
            "--env=Hopper-v4",
            "--set=published.source=schulman2017",
            "--set=stride=1001",
            "--steps=1.5e5",
        ],
    ],
    ids=["final", "broken", "curve"],
)
def test_the_file_gives_the_runs_verdict_again(config, verify, flags):
    _, (result,) = verify(config, *flags, "--seeds", 3, "--save-baseline", "saved.json")
    shutil.rmtree("runs")
    _, (again,) = verify("saved.json")
    assert (again["verdict"], again["reason"]) == (result["verdict"], result["reason"])
    assert again["score"] == pytest.approx(result["score"], rel=1e-5)
    assert Path("saved.json").stat().st_size < 12_000


def test_the_file_records_its_origin_and_no_path(baseline, tmp_path):
    (saved,) = json.loads(baseline.read_text())["baselines"]
    assert (saved["env"], saved["config"]["settings"]["level"]) == ("CartPole-v0", 480)
    assert [seed["run"]["seed"] for seed in saved["seeds"]] == [0, 1, 2, 3, 4]
    assert {"commit", "cpu", "versions"} <= set(saved["seeds"][0]["run"]["platform"])
    assert str(tmp_path) not in baseline.read_text()
    assert gather(baseline)[0].band().scores[-1] == 482


def test_one_file_serves_several_environments(config, baseline, verify, refusal):
    verify(config, "--env", "CartPole-v1", "--set", "level=300", "--out", "before")
    verify("before", "--save-baseline", baseline)
    _, results = verify("before", "--against", baseline)
    assert sorted(result["published_score"] for result in results) == [302, 482]
    assert "no experiments on Acrobot-v1" in refusal(
        "verify", config, "--env", "Acrobot-v1", "--against", baseline
    )


def test_logs_of_an_unknown_environment_are_judged_by_each_other(config):
    for name, score in (("old", 100), ("new", 20)):
        Path(name).mkdir()
        for seed in (-1, 0, 1):
            Path(name, f"{seed}.csv").write_text(f"steps,return\n10,0\n1000,{score + seed}\n")
    (result,) = rlrepro.verify("new", against="old").results
    assert (result.verdict, result.random_play, result.published_score) == ("fail", 0, 100)
    assert "`rlrepro trace`" in result.notes[-1]
    assert (result.step_column, result.return_column, result.log_unit) == (
        "steps",
        "return",
        "steps",
    )


def test_only_an_unread_baseline_is_written_over(config, baseline, refusal):
    assert "reads it" in refusal(
        "verify", "before", "--against", baseline, "--save-baseline", baseline
    )
    Path("mine.json").write_text('{"precious": 1}')
    assert "did not write it" in refusal("verify", "before", "--save-baseline", "mine.json")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 2', '"format_version": 3', "format"),
        ("[100000,", "[900000,", "rising steps"),
        ("[96.0,", "[NaN,", "finite"),
        ('"seeds"', '"sedes"', "seeds"),
    ],
)
def test_a_damaged_file_names_the_fault(baseline, refusal, old, new, words):
    baseline.write_text(baseline.read_text().replace(old, new))
    assert words in refusal("verify", "before", "--against", baseline)
