from pathlib import Path

import pytest
from toys import cartpole_policy

from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.comparison import compare_with_published
from rlrepro.results.verify.evidence import Seed, group_of
from rlrepro.results.verify.objections import objection_to_plan
from rlrepro.results.verify.playing import play, play_at_random
from rlrepro.results.verify.result import Measurement
from rlrepro.results.verify.sources import (
    Protocol,
    all_rows,
    budget_text,
    curve_for,
    row_for,
    task_of,
)
from rlrepro.runs.config.resolve import SHIPPED, load_experiment, shipped_documents
from support import shared_file

PINNED = [name for name, document in shipped_documents().items() if "published" in document]


def games_of(source):
    rows = (row for row in all_rows() if row.source == source and row.budget_unit == "frames")
    return sorted({row.environment for row in rows})


def finished(experiment, score, seed=0):
    steps, iterations = experiment.steps or 1, experiment.iterations or 1
    run = Measurement(seed, score, 1, steps, iterations, 1)
    return Seed(label=f"seed {seed}", path=Path(), run=run, final=lambda protocol: run)


def compare(experiment, seeds):
    return compare_with_published(group_of(experiment, seeds)).result


def test_the_scores_are_those_that_were_transcribed_but_for_three_budgets():
    ours = set((SHIPPED / "published" / "scores.csv").read_text().splitlines())
    tables = (shared_file(f"published/{kind}scores.csv") for kind in ("", "a3c-noop-", "zoo-dqn-"))
    theirs = {line for table in tables for line in table.read_text().splitlines()}
    # The zoo's files name later budgets than those of the agents that it scored.
    assert {tuple(line.split(",")[i] for i in (1, 2, 7)) for line in ours - theirs} == {
        ("A2C", "LunarLander-v2", "2000000"),
        ("DDPG", "MountainCarContinuous-v0", "400000"),
        ("PPO", "CartPole-v1", "1000000"),
    }


def test_every_row_has_an_environment_that_runs():
    assert len(all_rows()) == 701 + 118 + 12
    assert {row.environment for row in all_rows() if not task_of(row.environment)} == set()


@pytest.mark.parametrize("name", PINNED)
def test_a_pinned_config_finds_its_row_and_has_its_budget(name):
    # The one published curve of A3C with an LSTM is on another game than the config's own.
    experiment = load_experiment(name, env="space_invaders" if name == "a3c/atari-lstm" else None)
    row, curve = row_for(experiment), curve_for(experiment)
    assert experiment.source
    assert {"tensorflow", "numpy", "gymnasium"} <= set(experiment.pins)
    if row is None:
        assert curve.curve.end == experiment.steps
    elif row.budget_unit != "days_on_16_cores":
        assert row.spent(experiment.steps or 0, experiment.iterations or 0) == row.budget
    assert objection_to_plan(experiment) == (None if curve else row.objection)


@pytest.mark.parametrize(
    ("name", "env", "score"),
    [
        ("ga/frostbite", None, 4536),
        ("ga/frostbite-6b", None, 6220),
        ("ga/frostbite-v1", None, 4801),
        ("rs/frostbite", None, 1164),
        ("es/frostbite", None, 370),
        ("nsra-es/frostbite", None, 3785.4),
        ("ns-es/humanoid-trap", None, 14.1),
        ("ppo/pendulum", None, -168.285),
        ("ppo/mujoco-cleanrl", "Walker2d-v4", 2287.95),
    ],
)
def test_scores_by_hand(name, env, score):
    assert row_for(load_experiment(name, env=env)).score == score


@pytest.mark.parametrize(
    ("algorithm", "source", "count"),
    [(name, "such2017_v3", 13) for name in ("ga", "rs", "es")]
    + [(name, "conti2018", 12) for name in ("ns-es", "nsr-es", "nsra-es")],
)
def test_env_picks_the_row_of_each_of_a_papers_games(algorithm, source, count):
    assert len(games_of(source)) == count
    for game in games_of(source):
        experiment = load_experiment(f"{algorithm}/frostbite", env=game)
        row = row_for(experiment)
        assert (row.algorithm, row.environment) == (algorithm.upper(), game)
        assert row.budget == 4 * experiment.steps
        assert {"ale-py", f"rom-{experiment.env.id}"} <= set(experiment.pins)


def test_a_budget_picks_among_a_sources_rows():
    assert row_for(load_experiment("ga/frostbite", steps=1_500_000_000)).score == 6220
    assert row_for(load_experiment("ga/frostbite", steps=5_000_000)).score == 4536


def test_no_human_starts_row_judges_a_run():
    rows = [row for row in all_rows() if row.algorithm.startswith("A3C")]
    rows = [row for row in rows if row.source not in ("pfrl", "fortunato2018")]
    assert len(rows) == 3 * 57 + 13
    assert all("human starts" in row.objection for row in rows)


@pytest.mark.parametrize(
    ("name", "words", "statistic"),
    [
        ("ga/frostbite", "the best policy for 200 episodes, with deterministic actions", "median"),
        ("es/frostbite", "the last policy for 10 episodes, with deterministic actions", "mean"),
        ("ppo/acrobot", "the last policy for 150,000 steps, with sampled actions", "mean"),
        ("ddpg/pendulum", "the last policy for 150,000 steps, with deterministic actions", "mean"),
        ("ppo/mujoco-cleanrl", "the last 100 training episodes", "mean"),
    ],
)
def test_each_source_keeps_its_protocol(name, words, statistic):
    protocol = row_for(load_experiment(name)).protocol
    assert (protocol.describe(), protocol.statistic) == (words, statistic)


def test_changed_hyperparameters_are_judged_and_listed():
    experiment = load_experiment("ppo/acrobot", overrides={"gamma": 0.5})
    result = compare(experiment, [finished(experiment, -85)] * 3)
    assert result.verdict == "pass"
    assert result.changes == ["gamma = 0.5 (ppo/acrobot has 0.99)"]


def test_a_run_on_another_game_is_listed_against_the_config_moved_there():
    experiment = load_experiment("ppo/atari", env="pong", overrides={"gamma": 0.5})
    result = compare(experiment, [finished(experiment, 20)])
    assert result.changes == ["gamma = 0.5 (ppo/atari has 0.99)"]


def test_schedules_that_were_cut_short_are_listed_and_a_prefix_is_not():
    def changes(**flags):
        experiment = load_experiment("ppo/atari", **flags)
        return compare(experiment, [finished(experiment, 20)]).changes

    assert changes(steps=10**6) == []
    assert changes(overrides={"steps": 10**6}) == [
        "schedule_steps = 1000000 (ppo/atari has 10000000)"
    ]


def test_a3c_is_judged_by_pfrls_scores_from_no_op_starts():
    experiment = load_experiment("a3c/atari")
    result = compare(experiment, [finished(experiment, 580)] * 3)
    assert (result.verdict, result.published_score) == ("pass", 581)
    assert curve_for(experiment).label == "A3C-FF (muupan/async-rl)"


def test_a_config_moved_to_another_task_is_listed_against_that_tasks_own():
    experiment = load_experiment("ppo/acrobot", env="MountainCar-v0")
    result = compare(experiment, [finished(experiment, -140)])
    assert result.published_score == -143.501
    assert all("ppo/mountaincar has" in change for change in result.changes)


def test_the_ga_is_judged_in_frames_by_the_median():
    experiment = load_experiment("ga/frostbite")
    runs = [finished(experiment, score, seed) for seed, score in enumerate((4400, 4500, 4900))]
    result = compare(experiment, runs)
    assert (result.score, result.checks[-1].theirs, result.budget) == (4500, 4536, 10**9)


def test_play_takes_the_fewest_whole_episodes_that_fill_the_steps():
    assert play(cartpole_policy(), Protocol(steps=1001)) == [500, 500, 500]


def test_play_samples_only_where_the_source_did():
    timid = cartpole_policy(cartpole_policy().theta / 100)
    assert play(timid, Protocol(episodes=2)) == [500, 500]
    assert max(play(timid, Protocol(episodes=5, sample=True))) < 150


def test_random_play_on_tasks_where_it_is_known():
    assert play_at_random(EnvConfig(id="MountainCar-v0")).score == -200
    # 999 steps, each costing 0.1 × the mean square of a uniform action.
    continuous = play_at_random(EnvConfig(id="MountainCarContinuous-v0")).score
    assert continuous == pytest.approx(-33.3, abs=1)


@pytest.mark.parametrize(
    ("amount", "text"), [(600, "600 x"), (100_096, "100.1k x"), (6 * 10**9, "6B x")]
)
def test_budget_text(amount, text):
    assert budget_text(amount, "x") == text
