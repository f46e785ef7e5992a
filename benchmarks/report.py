"""Times reports of 150 runs of 10,000 iterations each: python -m benchmarks.report [ENDING...]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT

SETTINGS, SEEDS, ITERATIONS = 50, 3, 10_000
MOST_SECONDS, MOST_BYTES = 30, 10**7
# The other columns that PPO logs, since reading them is most of the work.
COUNTS = {"episode_lengths": [1000], "updates": 12, "skipped_updates": 0}
LOSSES = ("policy_loss", "value_loss", "entropy", "approxkl", "clipfrac", "grad_norm")


def write_runs(root: Path) -> None:
    """PPO on Breakout at many learning rates, with noisy rising scores."""
    sys.path.insert(0, str(ROOT / "tests" / "helpers"))
    from made_up_runs import write_run

    rng = np.random.default_rng(0)
    for number in range(SETTINGS * SEEDS):
        setting, seed = divmod(number, SEEDS)
        scores = rng.poisson(np.linspace(1, 100 + 5 * setting, ITERATIONS))
        write_run(
            root / str(number),
            "ppo/atari",
            scores,
            stride=1000,
            columns=COUNTS | dict(zip(LOSSES, rng.random(len(LOSSES)), strict=True)),
            env="breakout",
            seed=seed,
            overrides={"learning_rate": (1 + setting) / 1e5},
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch, "runs")
        write_runs(runs)
        for ending in sys.argv[1:] or ("html", "pdf", "csv"):
            out, started = Path(scratch, f"report.{ending}"), time.monotonic()
            command = [sys.executable, "-m", "rlrepro", "report", runs, "--out", out]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds, size = time.monotonic() - started, out.stat().st_size
            within = "within" if seconds < MOST_SECONDS and size < MOST_BYTES else "NOT within"
            print(
                f".{ending}: {seconds:.1f} s and {size / 1e6:.2f} MB, "
                f"{within} {MOST_SECONDS} s and {MOST_BYTES / 1e6:.0f} MB"
            )


if __name__ == "__main__":
    main()
