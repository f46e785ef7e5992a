import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import RUN, table, write

from rlrepro.errors import InputError
from rlrepro.results.logs import tables
from rlrepro.results.logs.tables import read_table
from rlrepro.results.logs.writers import LogOptions

CLEAN = "steps,return\n1000,20.5\n250000,1300.25\n500000,480.75\n"
CHART = ",".join(f"{run} - rollout/ep_rew_mean{end}" for run in "ab" for end in ("", "__MIN"))


def points(log):
    return list(zip(log.steps.tolist(), log.returns.tolist(), strict=True))


@pytest.mark.parametrize(
    ("header", "writer", "is_mean"),
    [
        ("misc/serial_timesteps,misc/total_timesteps,eprewmean", "baselines", True),
        ("EpisodesSoFar,TimestepsSoFar,EpRewMean", "baselines", True),
        ("serial_timesteps,total_timesteps,ep_reward_mean", "Stable-Baselines 2", True),
        ("time/iterations,time/total_timesteps,rollout/ep_rew_mean", "Stable-Baselines3", True),
        ("_step,global_step,charts/episodic_return", "W&B's export", False),
        ("_step,global_step,mean_return", "W&B's export", True),
        ("train/reward,test/env_step,test/reward", "Tianshou", True),
        ("epoch,env_step,mean_return", "plain table", True),
        ("agent_timesteps_total,timesteps_total,episode_reward_mean", "RLlib", True),
        ("x,num_env_steps_sampled_lifetime,env_runners/episode_return_mean", "RLlib", True),
        ("Wall time,Step,Value", "TensorBoard's export", True),
        ("length,steps,episode_reward", "plain table", False),
    ],
)
def test_each_writers_columns_are_read_and_named(read, header, writer, is_mean):
    log = read(table("log.csv", header, [(step // 10, step, score) for step, score in RUN]))
    assert (points(log), log.writer, log.is_mean) == (RUN, writer, is_mean)
    assert [log.step_column, log.return_column] == header.split(",")[1:]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n").upper(),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeffMy PPO, seed 1\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("steps,return", "Global Step, Episodic Return").replace("\n", ",\n"),
        'return,steps\n"20,5",1000\n"1300,25",2.5e5\n,300000\n"480,75",500000.0',
        "r,l\n20.5,1000\n1300.25,249000\n480.75,250000\n17",
        CLEAN.replace("\n", ',"a note\nof two lines"\n').replace('"a note\nof two lines"', "x", 1),
    ],
)
def test_a_table_as_people_save_it_reads_the_same(read, text):
    assert points(read(write("log.csv", text))) == [(1e3, 20.5), (2.5e5, 1300.25), (5e5, 480.75)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no header row"),
        ("a,b\n1,2\n", "no header row"),
        ("steps,gain\n1,2\n", "name one with --tag"),
        ("episode,return\n1,2\n", "name one with --step-column"),
        ("steps,return\n", "no episode"),
        ("steps,return\n5,nan\n", "no episode"),
        ("steps,return\n1000,20,5\n", "line 2 has 3 cells"),
        ("steps,return\n1000\n2000,5\n", "line 2 has 1 cells"),
        ("steps;return\n1.000;20\n2.000;30\n", "line 2: steps is '1.000': that may be a decimal"),
        ("steps;return\n1000;1,200\n", "line 2: return is '1,200': that may be a decimal"),
        ('steps,return\n1000,"1,200.5"\n', "mixes commas and points"),
        ("steps,return\n1000,5\n\n2000,nan\n", "line 4: return is 'nan'"),
        ("steps,mean_return\n1000,5\n2000,6\n3000,nan\n", "line 4: mean_return is 'nan'"),
        ("steps,return\n1000,inf\n2000,5\n", "line 2: return is 'inf'"),
        ("r,l\n,200\n5,200\n", "line 2: r is ''"),
        ("steps,return\n0.25,5\n", "whole steps"),
        ("steps,return\n2000,5\n1000,5\n", "line 3: steps is '1000': the steps fall"),
        ("steps,return\n200,5\n200,5\n", "never grow"),
        ('steps,return,note\n1,5,\n3,6,"halved\n5,7,\n', "line 3 opens a quote"),
        ('steps,return,note\n1,5,"from\n3,6,\n5,7,to"\n9,8,\n', "line 2 opens a quote"),
        ("steps,return,score\n1,2,3\n", "add --tag return or --tag score"),
        ("step,global step,return\n1,2,3\n", "--step-column step or --step-column 'global step'"),
        ("steps,return,return\n1,2,3\n", "could be the returns"),
        ("_step,return\n1,2\n", "add --step-column _step if"),
        (f"Step,{CHART}\n1,2,2,3,3\n", "add --step-column Step if"),
        ("steps,return\n" + "".join(f"{n},5\n" for n in range(10)), "rises by 1 each time"),
        ("phase,steps,return\ntrain,1,5\neval,3,9\n", "phase is both 'eval' and 'train'"),
        ("who,steps,mean_return\n" + "0,1,5\n1,1,9\n0,3,6\n1,3,8\n", "several means share"),
        ("-----\n| eprewmean | 21.3 |\n| total_timesteps | 2e+03 |\n-----\n", "progress.csv"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_table_in_doubt_names_the_cause(refused, text, words):
    assert words in refused(write("log.csv", text))


def test_flags_settle_the_columns(read, refused):
    log = write("log.csv", "_step,steps,return,score\n10,1,5,7\n20,3,6,8\n")
    assert points(read(log, tag="score", step_column="_step")) == [(10, 7), (20, 8)]
    assert "did you mean 'score'" in refused(log, tag="scores")
    assert "--step-column is 'epoch'" in refused(log, tag="score", step_column="epoch")


@pytest.mark.parametrize("tag", ["losses/entropy", "train/approx_kl", "rollout/ep_len_mean"])
def test_only_returns_are_judged(refused, tag):
    assert "no return" in refused(table("log.csv", f"steps,{tag}", RUN), tag=tag)


def test_a_mean_may_be_nan_before_and_between_episodes(read):
    rows = [(5, "nan"), (10, 1), (20, "nan"), (30, 2), (40, "nan")]
    assert points(read(table("log.csv", "total_timesteps,eprewmean", rows))) == [(10, 1), (30, 2)]


@pytest.mark.parametrize("form", ["{:.0f}", "{:.1f}", "{:.6e}"])
def test_a_file_cut_anywhere_in_its_last_line_gives_no_wrong_return(read, form):
    whole = table("log.csv", "steps,return", [(s, form.format(r)) for s, r in RUN]).read_text()
    for end in range(whole.rindex("1000000,"), len(whole)):
        assert points(read(write("log.csv", whole[:end]))) in (RUN, RUN[:-1])
    assert points(read(write("log.csv", whole.rstrip()))) == RUN


def test_a_half_line_is_named(sets):
    (found,) = sets(table("log.csv", "steps,return", [*RUN[:-1], (10**6, 22)], end=""))
    assert found.notes == ["log.csv: line 101 is only half written, and is left out"]


def test_a_file_may_hold_several_seeds(sets):
    rows = [(run, step, score / run) for step, score in RUN for run in (1, 4)]
    (found,) = sets(table("long.csv", "run_id,steps,mean_return", rows))
    assert {log.label: log.returns[-1] for log in found.logs} == {
        "long.csv (run_id 1)": 2200,
        "long.csv (run_id 4)": 550,
    }
    (found,) = sets(write("wide.csv", f"global_step,{CHART}\n10,1,1,,\n15,,,7,7\n20,2,2,8,8\n"))
    assert [points(log) for log in found.logs] == [[(10, 1), (20, 2)], [(15, 7), (20, 8)]]


def test_the_name_of_tensorboards_download_tells_its_tag(read, refused):
    def export(tag):
        return table(f"run-a-tag-{tag}.csv", "Wall time,Step,Value", [(0, *row) for row in RUN])

    assert not read(export("charts_episodic_return")).is_mean
    assert read(export("rollout_ep_rew_mean")).is_mean
    assert "may count writes" in refused(export("eprewmean"))
    assert "no return" in refused(export("losses_value_loss"))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    header=st.sampled_from(["steps,return", "r,l,t", "seed;step;mean reward", f"steps,{CHART}"]),
    body=st.text('0123456789,,,;."-e \n\n\rn'),
)
def test_any_body_is_read_or_refused(tmp_path_factory, header, body):
    path = write(tmp_path_factory.getbasetemp() / "any.csv", f"{header}\n{body}")
    try:
        found = read_table(path, LogOptions())
    except InputError:
        return
    for series in found:
        assert len(series.steps) == len(series.returns) > 0
        assert sorted(series.steps) == list(series.steps)


ODD_ROWS = ["", ",", "{},", "{}", "{},7,8", '{},"7"', '{},"7', "{}, 7 ", "{},x", "{},7\r", "0,7"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(["{},21.5"] * 30 + ODD_ROWS), max_size=12), st.integers(0, 4))
def test_plain_rows_are_read_as_one_by_one(tmp_path_factory, rows, cut):
    text = "steps,return\n" + "".join(f"{row}\n".format(n) for n, row in enumerate(rows, 1))
    (path := tmp_path_factory.getbasetemp() / "plain.csv").write_text(text[: len(text) - cut])

    def outcome(name, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tables, name, value)
            try:
                (series,) = read_table(path, LogOptions())
            except InputError as error:
                return str(error)
        return series.steps.tolist(), series.returns.tolist(), series.notes

    assert outcome("_BLOCK", 10) == outcome("_read_plain_rows", lambda *arguments: [])
