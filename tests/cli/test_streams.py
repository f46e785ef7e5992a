import json
import shlex
import subprocess
import sys

import pytest
from run_folders import environment, rlrepro_command

from rlrepro.runs.folder.layout import RunFolder

NOISY = """
import atexit, ctypes, os, toys

ctypes.CDLL(None).puts(b"simulator 1.0")
os.system("echo a child")
atexit.register(print, "goodbye")

class Walk(toys.RandomWalk):
    before_step = staticmethod(print)
"""


def train(tmp_path, redirection):
    (tmp_path / "noisy.py").write_text(NOISY)
    (tmp_path / "c.toml").write_text('algorithm = "noisy:Walk"\nenv = "CartPole-v1"\nsteps = 50')
    line = shlex.join(rlrepro_command("train", "c.toml", "--out", "run", "--json"))
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{line} {redirection}"],
        cwd=tmp_path,
        env=environment(RLREPRO_BACKEND="portable"),
        capture_output=True,
    )


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_standard_output_is_the_json_alone_wherever_the_rest_goes(tmp_path, redirection):
    done = train(tmp_path, redirection)
    assert (done.returncode, json.loads(done.stdout)["steps"]) == (0, 50)


def test_a_reader_that_leaves_does_not_end_the_run(tmp_path):
    assert train(tmp_path, "2>&1 | head -1").returncode == 0
    assert RunFolder(tmp_path / "run").is_finished()


def test_windows_is_pointed_to_wsl():
    program = """
import sys
from rlrepro.cli.main import COMMANDS, run
sys.modules["fcntl"] = sys.modules["resource"] = None
assert [run([command]) for command in COMMANDS] == [2] * len(COMMANDS)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all("WSL 2" in line for line in done.stderr.splitlines())
