"""A scheduler's signals save the work, say how to go on, and end with 128 plus their number."""

import os
import signal
import time

import pytest
from run_folders import job, rlrepro_command, wait_until
from toys import RandomWalk

import rlrepro
from rlrepro.cli import main
from rlrepro.runs import runner
from rlrepro.runs.folder import checkpoints
from rlrepro.runs.folder.layout import RunFolder


@pytest.fixture(autouse=True)
def only_signals_save(monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 3600)
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, inherited)


def in_the_third_iteration(monkeypatch, act):
    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(lambda w: w.steps == 20 and act()))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_each_signal_acts_as_ctrl_c(walk_config, tmp_path, monkeypatch, capsys, number):
    in_the_third_iteration(monkeypatch, lambda: [signal.raise_signal(number) for _ in range(2)])
    assert main.run(["train", str(walk_config), "--out", str(tmp_path / "run")]) == 128 + number
    assert capsys.readouterr().err.endswith(f"Go on with: rlrepro resume {tmp_path / 'run'}\n")
    assert max(RunFolder(tmp_path / "run").checkpoints()) == 3
    assert signal.getsignal(number) == signal.SIG_DFL


def test_a_program_saves_and_then_ends(walk_config, tmp_path, monkeypatch):
    in_the_third_iteration(monkeypatch, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as stop:
        rlrepro.train(walk_config, tmp_path / "run")
    assert (stop.value.code, max(RunFolder(tmp_path / "run").checkpoints())) == (143, 3)


def test_nohup_is_respected(walk_config, tmp_path, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    in_the_third_iteration(monkeypatch, lambda: signal.raise_signal(signal.SIGHUP))
    assert rlrepro.train(walk_config, tmp_path / "run").iterations == 6


def test_a_long_iteration_is_not_waited_for(walk_config, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "UNSAVED_GRACE_SECONDS", 0.01)
    in_the_third_iteration(
        monkeypatch, lambda: (signal.raise_signal(signal.SIGTERM), time.sleep(60))
    )
    assert main.run(["train", str(walk_config), "--out", str(tmp_path / "run")]) == 143
    assert len(RunFolder(tmp_path / "run").metrics()) == 2


def test_a_save_under_way_ends(walk_config, tmp_path, monkeypatch):
    def save(folder, position, state):
        if position.iteration:
            signal.raise_signal(signal.SIGTERM)
        usual(folder, position, state)

    usual = checkpoints.save
    monkeypatch.setattr(checkpoints, "save", save)
    assert main.run(["train", str(walk_config), "--out", str(tmp_path / "run")]) == 143
    assert list(RunFolder(tmp_path / "run").checkpoints()) == [0, 1]


def test_a_simulator_that_the_same_signal_ended_is_no_failure(walk_config, tmp_path, monkeypatch):
    def die():
        signal.raise_signal(signal.SIGTERM)
        raise rlrepro.RunError("the simulator has gone")

    in_the_third_iteration(monkeypatch, die)
    assert main.run(["train", str(walk_config), "--out", str(tmp_path / "run")]) == 143
    assert RunFolder(tmp_path / "run").failure() is None


SIDE_BY_SIDE = {
    "verify": ["--seeds", 2],
    "sweep": ["--trials", 2, "--over", "stride=1..2"],
}


@pytest.mark.parametrize(("command", "whole_job"), [("verify", False), ("sweep", True)])
def test_runs_side_by_side_all_save(tmp_path, command, whole_job):
    if command == "sweep":
        pytest.importorskip("optuna")
    config = 'algorithm = "slow_walk:SlowWalk"\nenv = "CartPole-v1"\niterations = 100_000'
    (tmp_path / "slow.toml").write_text(config)
    line = [command, "slow.toml", "--out", "out", "--workers", 2, *SIDE_BY_SIDE[command]]
    with job(rlrepro_command(*line), tmp_path, RLREPRO_BACKEND="portable") as process:
        wait_until(lambda: len(list(tmp_path.glob("*.walking"))) == 2, process)
        workers = [int(path.stem) for path in tmp_path.glob("*.walking")]
        os.killpg(process.pid, signal.SIGTERM)
        for worker in workers * whole_job:  # as SLURM signals them, whatever their group
            os.kill(worker, signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 143, errors
    assert errors.endswith("The same command goes on from the last checkpoints.\n")
    assert "Traceback" not in errors
    folders = [RunFolder(path.parent) for path in tmp_path.rglob("manifest.json")]
    assert len(folders) == 2
    for folder in folders:
        assert max(folder.checkpoints()) == len(folder.metrics()) > 3
