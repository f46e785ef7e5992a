"""Upstream's command lines."""

import json
import runpy
import subprocess
import sys

import pytest
from moving_dot import write_snapshot

from rlrepro.runs.folder.layout import RunFolder
from scripts import viz
from support import HELPERS, ROOT

SCRIPTS = ROOT / "scripts"
GPU_CONFIG = {
    "game": "gym.CartPole-v1",
    "model": "SimpleClassifier",
    "population_size": 8,
    "timesteps": 1,
    "episode_cutoff_mode": 20,
    "mutation_power": 0.02,
    "num_test_episodes": 2,
    "num_validation_episodes": 2,
}
GA = {"validation_threshold": 2, "selection_threshold": 2}
ES = {
    "return_proc_mode": "centered_rank",
    "l2coeff": 0.005,
    "optimizer": {"type": "adam", "args": {"stepsize": 0.01}},
}


def test_viz_records_under_the_snapshots_name(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{HELPERS}")
    file, _, env = write_snapshot(tmp_path / "old" / "snapshot_iter00020.h5")
    command = [sys.executable, "-m", "scripts.viz", env, file, "--record"]
    assert "score 12 in 12 steps" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert (tmp_path / "snapshot_iter00020.mp4").stat().st_size


@pytest.mark.parametrize(
    ("display", "given", "passed_on"),
    [
        (True, "", "--window"),
        (True, "--record --stochastic", "--out a.mp4 --sample"),
        (False, "", "--out a.mp4"),
        (True, "--out b.gif --seed 3", "--out b.gif --seed 3"),
    ],
)
def test_viz_passes_its_flags_on(monkeypatch, display, given, passed_on):
    monkeypatch.setattr(viz, "has_display", lambda: display)
    monkeypatch.setattr(viz, "run", " ".join)
    with pytest.raises(SystemExit) as stop:
        viz.main(["Humanoid-v1", "a.h5", *given.split()])
    assert stop.value.code == f"viz a.h5 --env Humanoid-v1 {passed_on}"


@pytest.mark.parametrize(
    ("script", "keys", "algorithm"),
    [("ga.py", GA, "ga"), ("ga.py", GA | {"selection_threshold": 0}, "rs"), ("es.py", ES, "es")],
)
def test_the_gpu_scripts_train_into_a_new_folder(tmp_path, monkeypatch, script, keys, algorithm):
    (tmp_path / "old.json").write_text(json.dumps(GPU_CONFIG | keys))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", [script, "old.json", "--workers", "1"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(SCRIPTS / script), run_name="__main__")
    assert stop.value.code == 0
    [run] = map(RunFolder, tmp_path.glob("runs/old-*"))
    assert (run.experiment().algorithm, len(run.metrics())) == (algorithm, 1)


def sourced(*arguments, cwd):
    line = '. "$0" "$@"; echo "the shell lives on after $?"'
    command = ["bash", "-c", line, SCRIPTS / "local_run_exp.sh", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.slow
def test_the_cpu_script_can_be_sourced_from_any_folder(tmp_path):
    config = {
        "env_id": "Swimmer-v4",
        "population_size": 2,
        "num_elites": 1,
        "policy": {
            "type": "MujocoPolicy",
            "args": {
                "ac_bins": "continuous:",
                "ac_noise_std": 0.01,
                "connection_type": "ff",
                "hidden_dims": [4],
                "nonlin_type": "tanh",
            },
        },
        "config": {
            "calc_obstat_prob": 0.0,
            "episodes_per_batch": 4,
            "eval_prob": 0.01,
            "l2coeff": 0.005,
            "noise_stdev": 0.005,
            "snapshot_freq": 20,
            "timesteps_per_batch": 1,
            "return_proc_mode": "centered_rank",
            "episode_cutoff_mode": 5,
        },
    }
    (tmp_path / "my config.json").write_text(json.dumps(config))
    options = ["--iterations", "1", "--workers", "1", "--out", "here"]
    result = sourced("rs", "my config.json", *options, cwd=tmp_path)
    assert result.stdout.endswith("lives on after 0\n"), result.stderr
    assert RunFolder(tmp_path / "here").experiment().algorithm == "rs"


def test_the_cpu_script_states_its_usage(tmp_path):
    result = sourced("es", cwd=tmp_path)
    assert result.stdout == "the shell lives on after 2\n"
    assert "ALGO CONFIG" in result.stderr
