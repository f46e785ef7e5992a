"""From the command to the first step, with warm caches, beside TensorFlow's own import."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.harness import Comparison, cores

REPEATS = 5
CONFIGS = ("ga/frostbite", "es/cartpole-quick", "ppo/cartpole-quick")

# Each program prints the system's clock at the moment of interest, and leaves at once.
_MARK = "print(time.monotonic(), flush=True); os._exit(0)"
_IMPORT = f"import os, time, tensorflow; {_MARK}"
_TRAIN = f"""
import os, time
from rlrepro.cli.main import main
from rlrepro.runs import runner

def first_step(session):
    {_MARK}

runner._Session._step = first_step
main()
"""


def seconds_to_mark(program: str, *arguments: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", program, *arguments]
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return float(done.stdout or done.stderr.split()[-1]) - started


def measure() -> list[Comparison]:
    programs = {"import": [_IMPORT]} | {c: [_TRAIN, "train", c, "--out", "run"] for c in CONFIGS}
    with cores(1):
        rounds = [
            {name: seconds_to_mark(*program) for name, program in programs.items()}
            for _ in range(1 + REPEATS)
        ]
    seconds = {name: median(taken[name] for taken in rounds[1:]) for name in programs}
    return [
        Comparison(
            f"Start of `{config}`",
            60 / seconds[config],
            "`import tensorflow`",
            60 / seconds["import"],
            target=0.67,
            unit="starts/min",
            note=f"{seconds[config]:.2f} s against {seconds['import']:.2f} s",
        )
        for config in CONFIGS
    ]
