"""examples/suite.sbatch in bash, with SLURM's variables set by hand and a stand-in for scontrol."""

import os
import shlex
import signal

import pytest
from run_folders import job, rlrepro_command, wait_until

from rlrepro.runs.folder.layout import RunFolder
from support import ROOT


@pytest.fixture
def task(tmp_path):
    programs = {"rlrepro": f'exec {shlex.join(rlrepro_command())} "$@"', "scontrol": 'echo "$@"'}
    for name, line in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{line}\n")
        (tmp_path / name).chmod(0o755)

    def start(number, array, *arguments):
        return job(
            ["bash", ROOT / "examples/suite.sbatch", *arguments, "--out", "out"],
            tmp_path,
            PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
            RLREPRO_BACKEND="portable",
            SLURM_ARRAY_JOB_ID="77",
            SLURM_ARRAY_TASK_ID=str(number),
            SLURM_ARRAY_TASK_COUNT=str(len(array)),
            SLURM_ARRAY_TASK_MIN=str(min(array)),
            SLURM_ARRAY_TASK_MAX=str(max(array)),
            SLURM_CPUS_PER_TASK="1",
        )

    return start


def runs_in(path):
    return [RunFolder(manifest.parent) for manifest in sorted(path.rglob("manifest.json"))]


@pytest.mark.slow
def test_a_task_saves_requeues_itself_and_finishes_its_shard(task, tmp_path):
    config = 'algorithm = "slow_walk:SlowWalk"\nenv = "CartPole-v1"\niterations = 60'
    (tmp_path / "slow.toml").write_text(config)
    with task(2, [1, 2], "slow.toml", "--seeds", "2") as first:
        wait_until(lambda: any(tmp_path.glob("*.walking")), first)
        first.send_signal(signal.SIGUSR1)  # as --signal=B:USR1 does, to the shell alone
        output, errors = first.communicate(timeout=60)
    assert (first.returncode, output) == (128 + signal.SIGUSR1, "requeue 77_2\n"), errors
    (run,) = runs_in(tmp_path)
    assert 3 < max(run.checkpoints()) == len(run.metrics()) < 60

    with task(2, [2], "slow.toml", "--seeds", "2") as second:
        output, errors = second.communicate(timeout=120)
    assert (second.returncode, "requeue" in output) == (0, False), errors
    assert [(run.experiment().seed, run.is_finished()) for run in runs_in(tmp_path)] == [(1, True)]


def test_a_part_of_the_array_gets_the_same_shards_as_at_first(task, tmp_path):
    (tmp_path / "rlrepro").write_text('#!/bin/bash\necho "$6"\n')

    def shard(number, array, suite="suite/a"):
        with task(number, array, suite) as process:
            return process.communicate(timeout=60)[0].strip() or process.returncode

    assert shard(7, [7, 12]) == 2
    assert shard(7, range(1, 50)) == shard(7, [7, 12]) == "7/49"
    assert shard(5, range(1, 6)) == "5/49"
    assert shard(5, range(1, 6), "suite/b") == "5/5"


@pytest.mark.regression
def test_a_cancelled_task_of_a_papers_suite_saves_and_is_not_requeued(task, tmp_path):
    small = ["--set", "n_steps=64", "--set", "steps_per_iteration=64"]
    with task(3, range(1, 8), "suite/ppo-mujoco", "--seeds", "1", *small) as process:
        wait_until(lambda: any(run.has_results() for run in runs_in(tmp_path)), process)
        os.killpg(process.pid, signal.SIGTERM)
        output, errors = process.communicate(timeout=300)
    assert (process.returncode, output) == (143, ""), errors
    (run,) = runs_in(tmp_path)
    assert max(run.checkpoints()) > 0
