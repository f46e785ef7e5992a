import numpy as np
import pytest

from benchmarks.verdicts import calibrate
from rlrepro.cli import main
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.curves import Curve, across_seeds, recent_returns, smoothed
from rlrepro.results.verify.published_curves import all_curves, judge_on_curve
from rlrepro.results.verify.random_play import (
    RandomPlay,
    play_at_random,
    random_play,
    recorded_random_play,
)
from rlrepro.runs.config.resolve import SHIPPED
from support import ROOT, shared_file

ELITE = "TruncatedPopulationEliteTestRewMean"


def follow(source, algorithm, env, share=1.0, stride=50_000, column="episode_returns"):
    """Flags for a scripted run that has a share of a published curve's gain at every step."""
    curve, floor = all_curves()[source, algorithm, env].curve, random_play(EnvConfig(id=env)).score
    points = np.stack([curve.steps, floor + share * (curve.scores - floor)], axis=1).tolist()
    settings = {"published.source": source, "published.algorithm": algorithm, "steps": curve.end}
    settings |= {"curve": points, "stride": stride, "column": column}
    return ["--env", env, *(f"--set={key}={value}" for key, value in settings.items())]


@pytest.mark.parametrize("name", ["curves.csv", "a3c-noop-scores.csv"])
def test_the_tables_are_those_that_were_transcribed(name):
    assert (SHIPPED / name).read_bytes() == shared_file(f"published/{name}").read_bytes()


def test_every_curve_is_read():
    assert len(all_curves()) == 176
    assert sum(len(reference.curve) for reference in all_curves().values()) == 2763


def test_the_running_mean_equals_a_plain_loop():
    rng = np.random.default_rng(0)
    ends, returns = np.cumsum(rng.integers(0, 50, 3000)) + 1, rng.normal(size=3000)
    curve = recent_returns(ends, returns)
    plain = [returns[(0.9 * end < ends) & (ends <= end)][-100:].mean() for end in curve.steps]
    np.testing.assert_allclose(curve.scores, plain, atol=1e-9)


def test_smoothing_is_centred():
    curve = smoothed(Curve(np.arange(5) * 50_000.0, np.array([0.0, 0, 9, 0, 3])))
    assert curve.scores.tolist() == [0, 3, 3, 4, 1.5]


def test_a_band_covers_what_every_seed_reached():
    seeds = [[(0, 0), (4, 4)], [(0, 0), (2, 4)], [(0, 0), (2, 30), (3, 0)], []]
    band = across_seeds([Curve.through(points) for points in seeds], "median")
    assert [x.tolist() for x in (band.steps, band.scores, band.low, band.high)] == [
        [0, 2], [0, 4], [0, 2], [0, 30]
    ]  # fmt: skip


@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCarContinuous-v0"])
def test_recorded_random_play_is_what_playing_gives(env):
    recorded, played = random_play(EnvConfig(id=env)), play_at_random(EnvConfig(id=env))
    assert vars(recorded) == pytest.approx(vars(played), rel=0.02)


def test_another_time_limit_has_random_play_of_its_own():
    assert random_play(EnvConfig(id="MountainCar-v0", max_episode_steps=500)).score == -500


def test_a_short_run_is_judged_at_its_steps_and_says_so(config, verify):
    flags = follow("schulman2017", "PPO", "pong", stride=64_000)
    code, (result,) = verify(config, *flags, "--steps", "1e6", "--seeds", 1)
    assert (code, result["compared_with"], result["budget_share"]) == (0, "curve", 0.1)
    assert (result["published_score"], result["budget"]) == (-5.811, 4_000_000)
    assert result["score"] == pytest.approx(-5.811, abs=0.1)


def test_the_text_of_a_prefix_claims_no_final_score(config, capsys):
    flags = [*follow("schulman2017", "PPO", "Hopper-v4"), "--steps", "2e5", "--workers", "1"]
    assert main.run(["verify", str(config), *flags]) == 0
    text = capsys.readouterr().out
    assert "(a prefix)" in text.splitlines()[0]
    assert "20% of the budget: no claim about the final score" in text


@pytest.mark.parametrize(
    ("share", "steps", "code", "words"),
    [
        (0.1, "1e6", 1, "whole interval is below"),
        (3.0, "1e6", 0, "far above"),
        (1.0, "1e5", 3, "has no point yet; 500,000 steps would tell"),
        (1.0, "2.5e5", 3, "has not yet left random play; 500,000 steps would tell"),
        (1.0, "2e7", 3, "a long run"),
    ],
)
def test_each_other_verdict_on_a_curve(config, verify, share, steps, code, words):
    flags = follow("schulman2017", "PPO", "pong", share, stride=min(int(float(steps)) // 2, 10**7))
    exit_code, (result,) = verify(config, *flags, "--steps", steps, "--seeds", 2)
    assert (exit_code, result["far_above"]) == (code, share > 1)
    assert words in result["reason"]


def test_one_long_iteration_does_not_pass_for_a_short_run(config, verify):
    flags = follow("schulman2017", "PPO", "Hopper-v4", share=0.2, stride=1_000_000)
    code, (result,) = verify(config, *flags, "--steps", "5e4", "--seeds", 1)
    assert (code, result["published_budget"]) == (1, 1_000_000)


def test_a_curve_of_test_episodes_judges_nothing_else(config, verify):
    def result(column):
        flags = follow("tianshou", "DDPG", "HalfCheetah-v4", stride=25_000, column=column)
        return verify(config, *flags, "--steps", 125_000, "--seeds", 1)[1][0]

    assert (result("test_returns")["verdict"], result("test_returns")["score"]) == ("pass", 6727)
    assert "has not logged" in result("episode_returns")["reason"]


def test_a_centred_window_is_judged_where_it_is_whole(config, verify):
    flags = follow("fujimoto2018", "DDPG", "HalfCheetah-v4", stride=51_000, column="test_returns")
    code, (result,) = verify(config, *flags, "--steps", 255_000, "--seeds", 1)
    assert (code, result["budget"], result["published_score"]) == (0, 200_000, 1746)


def test_the_first_generation_is_held_against_the_point_at_zero(config, verify):
    flags = follow("such2017_v3", "GA", "frostbite", stride=1, column=ELITE)
    code, (result,) = verify(config, *flags, "--iterations", 1, "--seeds", 1)
    assert (code, result["published_score"], result["statistic"]) == (0, 311.3, "median")


def test_the_a3c_papers_selection_fails_no_run():
    floor = RandomPlay(1.5, 1.2, 180)
    verdicts = [
        judge_on_curve([2, 2, 2], all_curves()[source, "A3C-FF", "breakout"], 20_000_000, floor)
        for source in ("muupan", "mnih2016")
    ]
    assert [judgement.verdict for judgement in verdicts] == ["fail", "not-comparable"]


def test_a_run_may_lag_where_the_curve_is_steep():
    pong, floor = all_curves()["schulman2017", "PPO", "pong"], RandomPlay(-20.5, 1, 900)
    # At 800k steps the curve is a fifth of the way from -11.79 to -5.811.
    assert judge_on_curve([-10], pong, 1_000_000, floor).pass_mark == pytest.approx(
        -10.594, abs=1e-3
    )
    assert judge_on_curve([10], pong, 10**7, floor).pass_mark == pytest.approx(20.79 - 0.15 * 41.29)


def test_random_play_passes_at_no_point_of_any_curve():
    for (_, _, env), reference in all_curves().items():
        floor = recorded_random_play().get(env)
        for steps in reference.curve.steps.astype(int) if floor else ():
            assert judge_on_curve([floor.score], reference, steps, floor).verdict != "pass"


@pytest.mark.parametrize("cases", [calibrate.SOUND, calibrate.BROKEN], ids=["sound", "broken"])
def test_the_docs_hold_the_calibration(cases):
    assert calibrate.table(cases) in (ROOT / "docs" / "verifying.md").read_text()
