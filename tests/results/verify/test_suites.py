import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from made_up_runs import write_run

from rlrepro.cli import main
from rlrepro.results.verify import suites, training
from rlrepro.results.verify.gather import gather
from rlrepro.results.verify.result import Measurement, Result
from rlrepro.results.verify.rule import Check
from rlrepro.results.verify.suites import aggregates

GAMES = ["CartPole-v1", "Acrobot-v1"]


@pytest.fixture
def suite(config, monkeypatch):
    """The scripted algorithm, on two tasks that CleanRL scored."""
    monkeypatch.setitem(suites.SUITES, "suite/mine", str(config))
    monkeypatch.setattr(suites, "members", lambda name: [(str(config), env) for env in GAMES])
    monkeypatch.setattr(training, "estimate", lambda *_: SimpleNamespace(seconds=600.0))
    return "verify", "suite/mine", "--workers", "1"


def result(env, scores):
    runs = [Measurement(seed, score) for seed, score in enumerate(scores)]
    figures = {"random_play": 10, "checks": [Check("end", 0, 110, 0, 0, 0, 0)] if scores else []}
    return Result(name="a", env=env, score=0, statistic="mean", measured="", runs=runs, **figures)


@pytest.mark.parametrize(
    ("name", "count"),
    [("ga-atari", 13), ("ppo-atari", 49), ("ppo-mujoco", 7), ("a3c-atari", 62), ("ddpg-mujoco", 9)],
)
def test_a_suite_has_its_sources_whole_table(name, count):
    assert len(suites.members(f"suite/{name}")) == count


def test_shards_share_out_the_runs_and_the_table_reuses_them(suite, answer, capsys):
    listed = answer(*suite, "--list")
    assert (len(listed["runs"]), listed["seconds_left"]) == (6, 3600)
    assert not Path("runs").exists()
    shards = [answer(*suite, "--shard", f"{number}/4")["runs"] for number in (1, 2, 3, 4)]
    assert sorted(run["folder"] for shard in shards for run in shard) == sorted(
        run["folder"] for run in listed["runs"]
    )
    assert answer(*suite, "--list")["seconds_left"] == 0
    assert answer(*suite, "--shard", "7/7")["runs"] == []
    assert main.run(suite) == 0
    table, notices = capsys.readouterr()
    assert "6 of 6 runs" in notices
    assert "| scripted | CartPole-v1 | pass | 481.0 |" in table
    assert "scripted over 2 environments: interquartile mean" in table
    main.run([*suite, "--json"])
    assert json.loads(capsys.readouterr().out)["aggregates"][0]["environments"] == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--shard", "0/4"], "from 1 to N"),
        (["--shard", "5/4"], "from 1 to N"),
        (["--shard", "half"], "I/N"),
        (["--shard", "1/4", "--junit", "a.xml"], "no verdict"),
        (["--env", "pong"], "environments of its own"),
        (["replay", "--list"], "configs and suites alone"),
    ],
)
def test_bad_flags(suite, refusal, flags, words):
    assert words in refusal(*suite, *flags)


def test_the_table_of_objectives_has_the_papers_rows_on_its_seven_tasks():
    experiments = suites.experiments_of("suite/ppo-objectives", {"steps": 4096})
    assert len({(one.env.id, one.settings) for one in experiments}) == len(experiments) == 11 * 7
    assert {one.name for one in experiments if one.published} == {"ppo-objectives clipping 0.2"}


def test_objectives_are_scaled_from_random_play_to_each_tasks_best_run(tmp_path):
    floors = {"Hopper-v4": 19.691, "InvertedPendulum-v4": 6.1728}
    rises = {"clipping 0.2": (1000, 100), "clipping 0.3": (-10, 400)}
    for label, own in rises.items():
        for (env, floor), rise in zip(floors.items(), own, strict=True):
            run = write_run(tmp_path / label / env, "ppo/mujoco", [floor + rise], stride=1, env=env)
            name = suites.OBJECTIVE_NAME + label
            run.write_experiment(run.experiment().model_copy(update={"name": name}))
    rows = suites.objective_rows([comparison.group for comparison in gather(tmp_path)])
    assert [(row.label, row.published, row.runs) for row in rows] == [
        ("clipping 0.2", 0.82, 2),
        ("clipping 0.3", 0.70, 2),
    ]
    assert [row.score for row in rows] == pytest.approx([(1 + 0.25) / 2, (-0.01 + 1) / 2])


def test_a_misspelt_suite(refusal):
    assert "suite/ppo-atari" in refusal("verify", "suite/ppo-atary")


def test_the_interquartile_mean_by_hand():
    results = [result("x", [10, 60, 110, 5000]), result("y", [-900, 70, 80, 120]), result("z", [])]
    (aggregate,) = aggregates(results)
    assert aggregate.iqm == pytest.approx((0.5 + 0.6 + 0.7 + 1.0) / 4)
    assert (aggregate.environments, aggregate.left_out) == (2, ["z"])


def test_the_bootstrap_resamples_runs_and_not_environments():
    (aggregate,) = aggregates([result("x", [10, 10]), result("y", [110, 110])])
    assert aggregate.interval == (0.5, 0.5)


def test_the_interval_equals_a_plain_stratified_bootstrap():
    rng = np.random.default_rng(1)
    scores = rng.normal(rng.uniform(50, 150, (8, 1)), 30, (8, 5))
    drawn = np.take_along_axis(scores[None], rng.integers(5, size=(20_000, 8, 5)), axis=2)
    means = (np.sort(drawn.reshape(-1, 40))[:, 10:30].mean(axis=1) - 10) / 100
    (aggregate,) = aggregates([result(str(n), row.tolist()) for n, row in enumerate(scores)])
    assert aggregate.interval == pytest.approx(np.percentile(means, [2.5, 97.5]), abs=0.01)


def test_one_seed_gives_no_interval():
    assert aggregates([result("x", [60]), result("y", [110])])[0].interval is None
