"""What ten times the run length, population or genome length costs: python -m benchmarks.growth

Pendulum's episodes all have 200 steps and cost almost nothing, so nothing hides an overhead.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import cores
from rlrepro.results.verify.presentation import markdown_table
from rlrepro.runs.folder.layout import RunFolder

GA = "ga/cartpole-quick", "--env", "Pendulum-v1"


class Cost(NamedTuple):
    seconds: float  # of the whole command
    megabytes: float  # at the peak, without mapped files such as the noise table
    checkpoints: int


def from_a_genome(length: int, folder: Path) -> list[str]:
    base, *indices = np.random.default_rng(0).integers(200_000_000, size=1 + length).tolist()
    path = folder / "genome.json"
    path.write_text(json.dumps({"seeds": [base, *([index, 0.002] for index in indices)]}))
    return [*GA, "--set=population=1000", f"--set=load_population={path}"]


# By what grows: its usual size, and the arguments of `train` for a size.
CASES: dict[str, tuple[int, Callable[[int, Path], list[str]]]] = {
    "PPO's steps": (100_000, lambda n, _: ["ppo/cartpole-quick", f"--set=steps={n}"]),
    "PPO's steps on MuJoCo": (40_960, lambda n, _: ["ppo/mujoco", f"--set=steps={n}"]),
    "ES's generations": (200, lambda n, _: ["es/pendulum-quick", f"--iterations={n}"]),
    "The GA's generations": (200, lambda n, _: [*GA, f"--iterations={n}"]),
    "The GA's population": (1000, lambda n, _: [*GA, f"--set=population={n}"]),
    "Mutations in a genome": (250, from_a_genome),
}


def cost(size: int, arguments: Callable[[int, Path], list[str]]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, cores(1):
        out = Path(scratch, "run")
        command = [sys.executable, "-m", "rlrepro", "train", *arguments(size, Path(scratch))]
        started, peak = time.monotonic(), 0
        with subprocess.Popen([*command, "--out", out], stdout=sys.stderr) as run:
            while run.poll() is None:
                status = Path(f"/proc/{run.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
                time.sleep(0.05)
        if run.returncode:
            sys.exit(run.returncode)
        seconds = time.monotonic() - started
        return Cost(seconds, peak * 1024 / 1e6, len(RunFolder(out).checkpoints()))


def main() -> None:
    rows = []
    for name, (size, arguments) in CASES.items():
        usual, large = cost(size, arguments), cost(10 * size, arguments)
        rows.append(
            [
                f"{name}, {size:,} → {10 * size:,}",
                f"{usual.seconds:.0f} → {large.seconds:.0f} s",
                f"{large.seconds / usual.seconds:.1f}×",
                f"{usual.megabytes:,.0f} → {large.megabytes:,.0f} MB",
                f"{usual.checkpoints} → {large.checkpoints}",
            ]
        )
    print(markdown_table(("Ten times", "Time", "Ratio", "Peak memory", "Checkpoints"), rows))


if __name__ == "__main__":
    main()
