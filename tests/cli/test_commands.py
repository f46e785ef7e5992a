import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toys import cartpole_policy

import rlrepro
from rlrepro.cli import main
from rlrepro.core.policy import save_policy
from rlrepro.runs.folder.layout import RunFolder


@pytest.fixture
def snapshot(tmp_path):
    save_policy(cartpole_policy(), tmp_path / "balancing.h5")
    return tmp_path / "balancing.h5"


def test_help_list_show_and_refusals_load_neither_tensorflow_nor_ray():
    program = """
import sys
from rlrepro.cli.main import COMMANDS, run
from rlrepro.runs.config.resolve import shipped_names

lines = [["--help"], ["list"], *([command, "--help"] for command in COMMANDS)]
lines += [["show", name] for name in shipped_names()]
assert [line for line in lines if run(line)] == []
assert run(["train", "ga/frostbite", "--out", "unused", "--env", "frostbit"]) == 2
assert not {"tensorflow", "ray"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_ctrl_c_stops_the_papers_ga_in_its_first_generation(tmp_path):
    command = [sys.executable, "-m", "rlrepro", "train", "ga/frostbite", "--out", "run"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any("iteration 1: " in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            rest = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert rest.splitlines()[-1] == "Interrupted. Go on with: rlrepro resume run"
    assert "Traceback" not in rest
    assert RunFolder(tmp_path / "run").metrics() == []


def test_json_is_one_object_and_mirrors_the_function(snapshot, capsys):
    assert main.run(["evaluate", str(snapshot), "--episodes", "2e0", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["returns"] == printed["lengths"] == [500, 500]
    assert printed == vars(rlrepro.evaluate(snapshot, episodes=2))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--episodes", "0"], ["--episodes", "whole number from 1"]),
        (["--all-starts"], ["Atari", "CartPole-v1"]),
        (["--env", "Acrobot-v1"], ["(4,)", "(6,)", "trained on CartPole-v1"]),
        (["--offspring", "1"], ["--generation"]),
        (["--episode", "1"], ["--episodes"]),
    ],
)
def test_bad_flags_get_one_line(snapshot, refusal, flags, words):
    line = refusal("evaluate", snapshot, *flags)
    assert [word for word in words if word not in line] == [], line


def test_a_missing_or_damaged_snapshot_gets_one_line(snapshot, refusal):
    assert "did you mean 'balancing.h5'" in refusal("evaluate", snapshot.with_stem("balanceing"))
    snapshot.write_bytes(snapshot.read_bytes()[:-1])
    assert "balancing.h5: damaged" in refusal("evaluate", snapshot)


def test_ray_is_never_silently_ignored(refusal, tmp_path):
    train = ["train", "ppo/cartpole", "--out", tmp_path / "run", "--ray", "unused"]
    assert "no population to spread" in refusal(*train)
    assert "drop one" in refusal(*train, "--device", "gpu")


def test_a_misspelt_command_names_the_nearest(refusal):
    assert "did you mean 'train'" in refusal("trian")


@pytest.mark.parametrize("syncs", [0, 1, 2, 3, 5, 8])
def test_a_full_disk_is_one_line_and_loses_nothing(
    walk_config, tmp_path, monkeypatch, capsys, syncs
):
    whole = rlrepro.train(walk_config, tmp_path / "whole", progress=False)
    train, room = ["train", str(walk_config), "--out", str(tmp_path / "run")], [None] * syncs

    def sync(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        assert main.run(train) == 1
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith(f"error: cannot write {tmp_path / 'run'}")
    assert "No space left on device" in line
    again = ["resume", train[-1]] if Path(train[-1], "config.json").exists() else train
    assert main.run([*again, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["weights_sha256"] == whole.weights_sha256
