"""Logs from the command line to the verdict."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from log_files import RUN, events, monitor, table, write
from made_up_runs import write_run

from rlrepro.cli import main
from rlrepro.results.verify.baselines import read_baseline
from rlrepro.results.verify.curves import Measure
from rlrepro.runs.config.resolve import SHIPPED
from support import shared_file

HOPPER = "--as", "ppo/mujoco", "--env", "Hopper-v4"
WRITTEN = {
    "wandb": lambda: table("a.csv", "_step,global_step,mean_return", [(1, *row) for row in RUN]),
    "baselines": lambda: events(
        "a", [(s // 10_000, {"eprewmean": r, "misc/total_timesteps": s}) for s, r in RUN]
    ),
    "progress": lambda: table("a.csv", "misc/total_timesteps,eprewmean", [(500, "nan"), *RUN]),
    "torn": lambda: table("a.csv", "steps,mean_return", [*RUN, (1_010_000, 22)], end=""),
    "tianshou": lambda: events("a", [(step, {"test/reward": score}) for step, score in RUN]),
    "export": lambda: table("a.csv", "Wall time,Step,Value", [(1, *row) for row in RUN]),
}


def seeds_of(result):
    return [(run["steps"], run["score"]) for run in result["runs"]]


@pytest.mark.parametrize("writer", WRITTEN)
def test_one_run_is_judged_alike_whoever_wrote_it(verify, writer):
    code, (result,) = verify(WRITTEN[writer](), *HOPPER)
    clean_code, (clean,) = verify(table("clean.csv", "steps,mean_return", RUN), *HOPPER)
    assert (code, seeds_of(result)) == (clean_code, seeds_of(clean))
    assert (result["budget"], result["score"]) == (10**6, 2200)


def test_a_verdict_names_the_columns_and_a_flag_chooses_the_steps(verify, capsys):
    log = WRITTEN["wandb"]()
    _, (result,) = verify(log, *HOPPER)
    read = [result[key] for key in ("step_column", "return_column", "log_unit")]
    assert read == ["global_step", "mean_return", "steps"]
    log = table("b.csv", "_step,global_step,mean_return", [(s // 2, s, r) for s, r in RUN])
    main.run(["verify", str(log), *HOPPER, "--step-column", "_step"])
    printed = capsys.readouterr().out
    for words in ("after 500k steps", "`mean_return`", "`_step` as steps"):
        assert words in printed


def test_a_log_is_placed_among_our_own_seeds(verify):
    (ours,) = read_baseline(SHIPPED / "curves" / "ppo-mujoco-hopper-v4.json")
    ends = sorted(seed.curve(Measure.TRAINING).at(10**6) for seed in ours.seeds)
    levels = [ends[0] - 1, (ends[1] + ends[2]) / 2, ends[-1] + 1]
    logs = [
        table(f"logs/{n}.csv", "steps,mean_return", [(steps, level) for steps, _ in RUN])
        for n, level in enumerate(levels)
    ]
    _, (result,) = verify(*logs, *HOPPER)
    (note,) = (note for note in result["notes"] if note.startswith("rlrepro's own"))
    assert f"above 0, 2, {len(ends)} of them" in note
    _, (by_ours,) = verify(*logs, *HOPPER, *shlex.split(note.partition(": add ")[2]))
    assert f"the verdict is {by_ours['verdict']}:" in note


def test_any_named_file_may_be_a_log(verify, refusal):
    assert verify(table("log.txt", "steps,mean_return", RUN), *HOPPER)[1][0]["score"] == 2200
    printed = write("log.txt", "-------\n| eprewmean | 21.3 |\n-------\n")
    assert "progress.csv" in refusal("verify", printed, *HOPPER)


def test_logs_beside_our_runs_are_judged_too_but_not_by_their_entropy(verify, refusal):
    write_run("all/ours", "ppo/mujoco", [5, 9], stride=500_000, env="Hopper-v4")
    events("all/theirs", [(s, {"charts/episodic_return": r, "losses/entropy": 1}) for s, r in RUN])
    names = [result["name"] for result in verify("all", *HOPPER[:2], "--env", "Hopper-v4")[1]]
    assert names == ["ppo/mujoco", "theirs as ppo/mujoco"]
    line = refusal("verify", "all/theirs", "--tag", "losses/entropy", "--against", "all/ours")
    assert "no return" in line


def test_versions_of_a_task_are_named(verify):
    def seeds(env):
        return [monitor(f"{env}/{n}/monitor.csv", [(1600 + n, 1000)] * 1000, env) for n in range(3)]

    _, (result,) = verify(*seeds("HalfCheetah-v5"), "--as", "ppo/mujoco")
    assert result["checks"]
    assert any("HalfCheetah-v5" in note and "-v1" in note for note in result["notes"])
    seeds("Ant-v3")
    _, (result,) = verify(*seeds("Ant-v4"), "--against", "Ant-v3")
    assert any("Ant-v4" in x and "Ant-v3" in x for x in [result["reason"], *result["notes"]])


def test_stable_baselines3s_pong_is_read_in_frames(verify):
    _, (result,) = verify(shared_file("cases/sb3-pong"), "--as", "ppo/atari")
    assert (result["env"], result["budget"]) == ("pong", 40_110_984)
    assert result["score"] == pytest.approx(20.98, abs=0.02)
    assert "raw, of whole games" in result["measured"]
    assert any("wrappers" in note for note in result["notes"])


def test_the_environment_is_never_guessed(refusal, verify):
    plain = table("log.csv", "steps,return", RUN)
    assert "add --env" in refusal("verify", plain, "--as", "ppo/atari")
    assert verify(plain, "--as", "ppo/atari", "--env", "Qbert")[1][0]["env"] == "qbert"
    assert "with --as" in refusal("verify", monitor("monitor.csv", [(9, 500)]))


def test_a_header_never_names_code_to_run(refusal, verify):
    write("trap.py", "open('ran', 'w')")
    log = monitor("monitor.csv", [(9, 500)], env="trap:make")
    assert "no score is published" in refusal("verify", log, "--as", "ppo/cartpole-cleanrl")
    verify(log, "--against", monitor("b/monitor.csv", [(8, 500)], env="trap:make"))
    assert not Path("ran").exists()


def test_judging_logs_needs_no_tensorflow():
    events("run", [(500_000, {"charts/episodic_return": 490.0})])
    program = (
        "import sys, rlrepro; rlrepro.verify('run', as_config='ppo/cartpole-cleanrl'); "
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
