import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from rlrepro.results.verify.evidence.tables import read_table
from rlrepro.results.verify.gather import gather
from support import shared_file

# CleanRL's CartPole row: 490.04 over the last training episodes, after 500,000 steps.
CARTPOLE = "--as", "ppo/cartpole-cleanrl"
CLEAN = "steps,return\n1000,20.5\n250000,1300.25\n500000,480.75\n"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return Path(name)


def monitor(name, episodes, env="PongNoFrameskip-v4", began=0):
    header = json.dumps({"t_start": 1000.5 + began, "env_id": env})
    rows = (f"{score},{length},{10.5 * n}" for n, (score, length) in enumerate(episodes, 1))
    return write(name, "\n".join([f"#{header}", "r,l,t", *rows, ""]))


def events(name, tag, points, text=None, as_tensors=False):
    write(name, "")
    with open(name, "wb") as file:
        writer = RecordWriter(file)
        first = Event(file_version="brain.Event:2")
        if text:
            first.summary.value.add(
                tag="hyperparameters/text_summary", tensor=make_tensor_proto([text])
            )
        writer.write(first.SerializeToString())
        for step, score in points:
            event = Event(step=step)
            event.summary.value.add(tag="losses/value_loss", simple_value=7)
            value = {"tensor": make_tensor_proto(score)} if as_tensors else {"simple_value": score}
            event.summary.value.add(tag=tag, **value)
            writer.write(event.SerializeToString())
    return Path(name)


def test_stable_baselines3s_pong_passes_and_its_first_fifth_meets_the_curve(verify):
    folder = shared_file("cases/sb3-pong")
    code, (result,) = verify(folder, "--as", "ppo/atari")
    assert (code, result["env"], result["compared_with"]) == (0, "pong", "final")
    assert (result["score"], result["budget"]) == (pytest.approx(20.98, abs=0.02), 40_110_984)
    assert any("wrappers" in note for note in result["notes"])
    for file in folder.glob("*.csv"):
        write(f"fifth/{file.name}", "".join(file.read_text().splitlines(True)[: 2 + 144]))
    code, (result,) = verify("fifth", "--as", "ppo/atari")
    assert (code, result["compared_with"]) == (0, "curve")
    assert 0.15 < result["budget_share"] < 0.3


@pytest.mark.parametrize("frames_per_step", [1, 4])
def test_a_monitors_unit_is_told_from_its_first_episodes(verify, frames_per_step):
    for number in range(2):
        monitor(f"run/{number}.monitor.csv", [(-5, 1000 * frames_per_step)] * 500)
    code, (result,) = verify("run", "--as", "ppo/atari")
    assert (code, result["runs"][0]["steps"], result["published_score"]) == (0, 10**6, -5.811)


def test_an_unclear_unit_is_asked_for(verify, refusal):
    log = monitor("monitor.csv", [(-5, 2000)] * 500)
    assert "--log-unit" in refusal("verify", log, "--as", "ppo/atari")
    assert verify(log, "--as", "ppo/atari", "--log-unit", "steps")[1][0]["budget"] == 4 * 10**6


def test_each_file_or_folder_is_a_seed_and_a_copy_counts_once(verify, refusal):
    for name, score in (("a", 480), ("b", 490), ("copy", 490)):
        monitor(f"logs/{name}/0.monitor.csv", [(score, 500)] * 1000, "CartPole-v1")
        write(f"logs/{name}/config.json", "{}")
    code, (result,) = verify("logs", *CARTPOLE)
    assert (code, [run["score"] for run in result["runs"]]) == (0, [480, 490])
    assert verify("logs/a", "logs/b/0.monitor.csv", *CARTPOLE)[1][0]["score"] == 485
    write("logs/summary.csv", CLEAN)
    assert "both summary.csv and folders" in refusal("verify", "logs", *CARTPOLE)


@pytest.mark.parametrize(("steps", "code"), [(485_000, 0), (515_000, 0), (400_000, 3), (10**6, 3)])
def test_a_log_may_be_a_little_off_the_budget(verify, steps, code):
    assert verify(write("log.csv", f"steps,return\n1,9\n{steps},480\n"), *CARTPOLE)[0] == code


def test_a_poor_log_fails(verify):
    assert verify(write("log.csv", "steps,return\n1,9\n500000,30\n"), *CARTPOLE)[0] == 1


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n").upper(),
        CLEAN.replace("\n", "\r"),
        "\ufeffMy PPO, seed 1\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("steps,return", "Global Step, Episodic Return").replace("\n", ",\n"),
        'return,steps\n"20,5",1000\n"1300,25",2.5e5\n,300000\n"480,75",500000.0',
        "r,l\n20.5,1000\n1300.25,249000\n480.75,250000\n17",
    ],
)
def test_a_table_as_people_save_it_reads_the_same(text):
    log = read_table(write("log.csv", text))
    assert (log.steps.tolist(), log.returns.tolist()) == (
        [1e3, 2.5e5, 5e5],
        [20.5, 1300.25, 480.75],
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no header row"),
        ("a,b\n1,2\n", "no header row"),
        ("steps,return\n", "no episode"),
        ("steps,return\n1000,20,5\n", "line 2 has 3 cells"),
        ("steps,return\n1000\n2000,5\n", "line 2 has 1 cells"),
        ("steps;return\n1.000;20\n2.000;30\n", "line 2: steps is '1.000': that may be a decimal"),
        ("steps;return\n1000;1,200\n", "line 2: return is '1,200': that may be a decimal"),
        ('steps,return\n1000,"1,200.5"\n', "mixes commas and points"),
        ("steps,return\n1000,5\n\n2000,nan\n", "line 4: return is 'nan'"),
        ("r,l\n,200\n5,200\n", "line 2: r is ''"),
        ("steps,return\n0.25,5\n", "whole steps"),
        ("steps,return\n2000,5\n1000,5\n", "line 3: steps is '1000': the steps fall"),
        ("steps,return\n200,5\n200,5\n", "never grow"),
        ("seed,steps,return\n0,1,5\n1,2,5\n", "holds 2 seeds"),
    ],
)
def test_a_table_in_doubt_names_the_cause(refusal, text, words):
    assert words in refusal("verify", write("log.csv", text), *CARTPOLE)


def test_monitor_files_of_different_runs_are_not_added_up(refusal):
    monitor("turns/a.monitor.csv", [(9, 500)] * 9, "CartPole-v1")
    monitor("turns/b.monitor.csv", [(9, 500)] * 9, "CartPole-v1", began=200)
    assert "one after another" in refusal("verify", "turns", *CARTPOLE)
    monitor("turns/b.monitor.csv", [(9, 500)], "CartPole-v1")
    assert "differ much" in refusal("verify", "turns", *CARTPOLE)


def test_the_environment_is_never_guessed(refusal, verify):
    plain, pong = write("log.csv", CLEAN), monitor("monitor.csv", [(-21, 900)])
    assert "add --env" in refusal("verify", plain, "--as", "ppo/atari")
    assert verify(plain, "--as", "ppo/atari", "--env", "Qbert")[1][0]["env"] == "qbert"
    assert "PongNoFrameskip-v4 and Qbert" in refusal("verify", pong, *CARTPOLE, "--env", "Qbert")
    assert "with --as" in refusal("verify", pong)


def test_a_header_never_names_code_to_run(refusal):
    write("trap.py", "open('ran', 'w')")
    log = monitor("monitor.csv", [(9, 500)], env="trap:make")
    assert "no score is published" in refusal("verify", log, *CARTPOLE)
    gather(log, against=log)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("tag", "flags", "as_tensors", "score"),
    [
        ("charts/episodic_return", (), False, 480),
        ("rollout/ep_rew_mean", (), False, 490),  # a mean already
        ("mine", ("--tag", "mine"), True, 480),
    ],
)
def test_event_files(verify, tag, flags, as_tensors, score):
    points = [(1000, 9.0), (499_000, 470.0), (500_000, 490.0)]
    events("run/events.out.tfevents.1", tag, points, as_tensors=as_tensors)
    code, (result,) = verify("run", *CARTPOLE, *flags)
    assert (code, result["score"]) == (0, score)


def test_cleanrls_events_name_their_environment(verify):
    table = "|param|value|\n|-|-|\n|env_id|BreakoutNoFrameskip-v4|\n|seed|1|"
    events("run/events.out.tfevents.1", "charts/episodic_return", [(10**6, 22.0)], table)
    code, (result,) = verify("run", "--as", "ppo/atari-cleanrl")
    assert (code, result["env"], result["published_score"]) == (0, "breakout", 21.95)


def test_a_resumed_runs_events_replace_what_it_repeats(refusal):
    tag = "rollout/ep_rew_mean"
    events("run/events.out.tfevents.1", tag, [(1, 1), (2, 2), (3, 3), (4, 4), (5, -1)])
    events("run/events.out.tfevents.2", tag, [(5, 5), (6, 6)])
    np.testing.assert_array_equal(gather("run")[0].curves[0].scores, [1, 2, 3, 4, 5, 6])
    events("run/events.out.tfevents.3", tag, [(1, 7)])
    assert "logs the same steps" in refusal("verify", "run", *CARTPOLE)


def test_events_that_are_cut_damaged_or_without_the_tag(refusal):
    file = events("events.out.tfevents.1", "rollout/ep_rew_mean", [(1, 1), (2, 2), (3, 3)])
    assert "did you mean 'rollout/ep_rew_mean'" in refusal(
        "verify", file, *CARTPOLE, "--tag", "ep_rew_mean"
    )
    file.write_bytes(file.read_bytes()[:-5])
    assert gather(file)[0].curves[0].end == 2
    file.write_bytes(b"\xff" + file.read_bytes()[1:])
    assert "damaged" in refusal("verify", file, *CARTPOLE)


def test_judging_logs_needs_no_tensorflow():
    events("run/events.out.tfevents.1", "charts/episodic_return", [(500_000, 490.0)])
    program = (
        "import sys, rlrepro; assert rlrepro.verify('run', as_config='ppo/cartpole-cleanrl'); "
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
