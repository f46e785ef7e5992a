import json
import shutil
from pathlib import Path

import pytest

import rlrepro
from rlrepro.results.verify.gather import gather
from rlrepro.results.verify.verdict import judge


@pytest.fixture
def baseline(config, verify):
    """Three seeds of 480, 481 and 482, on a task for which the config has no published score."""
    config.write_text(config.read_text().replace("CartPole-v1", "CartPole-v0"))
    verify(config, "--out", "before", "--save-baseline", "before.json")
    return Path("before.json")


@pytest.mark.parametrize("against", ["before", "before.json"])
@pytest.mark.parametrize(("level", "code"), [(470, 0), (300, 1)])
def test_runs_are_judged_by_other_runs_or_their_file(
    config, baseline, verify, against, level, code
):
    exit_code, (result,) = verify(config, "--set", f"level={level}", "--against", against)
    assert (exit_code, result["compared_with"]) == (code, "baseline")
    assert (result["score"], result["published_score"]) == (level + 1, 481)
    assert result["changes"] == [f"level = {level}.0 (the baseline has 480.0)"]


def test_both_are_read_at_the_last_step_that_both_reached(config, baseline, verify):
    _, (short,) = verify(config, "--steps", 200_000, "--against", baseline)
    assert (short["verdict"], short["budget_share"]) == ("pass", 0.4)
    assert short["score"] == short["published_score"] == pytest.approx(0.4 * 481)
    _, (long,) = verify(config, "--steps", 700_000, "--against", baseline)
    assert (long["budget"], long["budget_share"]) == (500_000, 1)


def test_another_margin_is_used_and_named(config, baseline, verify):
    flags = [config, "--set", "level=430", "--against", baseline]
    assert verify(*flags)[0] == 0
    code, (result,) = verify(*flags, "--margin", 0.05)
    assert (code, result["margin"]) == (3, 0.05)
    assert "the margin is 5% of the gain, not the default 15%" in result["notes"]


def test_the_baselines_spread_widens_the_interval():
    flags = {"published": 100, "published_count": 3, "random_play": 0}
    # s² = (2·15² + 200 + 2·40²) / 6, and t(0.95, 6) = 1.9432.
    reach = 1.9432 * (3850 / 6 * (2 / 3)) ** 0.5
    judgement = judge([60, 70, 80], published_deviation=40, **flags)
    assert judgement.interval == pytest.approx((70 - reach, 70 + reach), abs=0.01)
    assert judgement.verdict == "not-comparable"
    assert judge([60, 70, 80], published_deviation=5, **flags).verdict == "fail"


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
    code, (result,) = verify(config, *flags, "--seeds", 2, "--save-baseline", "saved.json")
    shutil.rmtree("runs")
    again_code, (again,) = verify("saved.json")
    assert (again_code, again["reason"]) == (code, result["reason"])
    assert again["score"] == pytest.approx(result["score"], rel=1e-5)
    assert Path("saved.json").stat().st_size < 8000


def test_the_file_records_its_origin_and_no_path(baseline, tmp_path):
    (saved,) = json.loads(baseline.read_text())["baselines"]
    assert (saved["env"], saved["config"]["settings"]["level"]) == ("CartPole-v0", 480)
    assert [seed["run"]["seed"] for seed in saved["seeds"]] == [0, 1, 2]
    assert {"commit", "cpu", "versions"} <= set(saved["seeds"][0]["run"]["platform"])
    assert str(tmp_path) not in baseline.read_text()
    assert gather(baseline)[0].band().scores[-1] == 481


def test_one_file_serves_several_environments(config, baseline, verify, refusal):
    verify(config, "--env", "CartPole-v1", "--set", "level=300", "--out", "before")
    verify("before", "--save-baseline", baseline)
    _, results = verify("before", "--against", baseline)
    assert sorted(result["published_score"] for result in results) == [301, 481]
    assert "no experiments on Acrobot-v1" in refusal(
        "verify", config, "--env", "Acrobot-v1", "--against", baseline
    )


def test_logs_of_an_unknown_environment_are_judged_by_each_other(config):
    for name, score in (("old", 100), ("new", 20)):
        Path(f"{name}.csv").write_text(f"steps,return\n10,0\n1000,{score}\n")
    (result,) = rlrepro.verify("new.csv", against="old.csv").results
    assert (result.verdict, result.random_play, result.published_score) == ("fail", 0, 100)


def test_only_an_unread_baseline_is_written_over(config, baseline, refusal):
    assert "reads it" in refusal(
        "verify", "before", "--against", baseline, "--save-baseline", baseline
    )
    Path("mine.json").write_text('{"precious": 1}')
    assert "something else" in refusal("verify", "before", "--save-baseline", "mine.json")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 2', "format"),
        ("[100000,", "[900000,", "rising steps"),
        ("[96.0,", "[NaN,", "finite"),
        ('"seeds"', '"sedes"', "seeds"),
    ],
)
def test_a_damaged_file_names_the_fault(baseline, refusal, old, new, words):
    baseline.write_text(baseline.read_text().replace(old, new))
    assert words in refusal("verify", "before", "--against", baseline)
