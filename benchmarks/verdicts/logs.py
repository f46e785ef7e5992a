"""What a long log costs to judge: python -m benchmarks.verdicts.logs

Each figure is of a whole `rlrepro verify` command, on a log of a million episodes and of a tenth.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from rlrepro.results.verify.presentation import markdown_table
from rlrepro.system.runtime import tf

EPISODES = 100_000, 1_000_000
BUDGET = 10_000_000  # of ppo/atari, in steps


def monitor(folder: Path, steps: np.ndarray, returns: np.ndarray) -> None:
    header = '#{"t_start": 1.0, "env_id": "PongNoFrameskip-v4"}\nr,l,t'
    rows = np.stack([returns, np.diff(steps, prepend=0), steps / 500], axis=1)
    np.savetxt(folder / "monitor.csv", rows, "%.1f,%d,%.6f", header=header, comments="")


def plain(folder: Path, steps: np.ndarray, returns: np.ndarray) -> None:
    rows = np.stack([steps, returns], axis=1)
    np.savetxt(folder / "log.csv", rows, "%d,%.4f", header="steps,return", comments="")


def events(folder: Path, steps: np.ndarray, returns: np.ndarray) -> None:
    """A return and a length for each episode, as CleanRL writes."""
    both = [Event(wall_time=1.0), Event(wall_time=1.0)]
    for event, name in zip(both, ("return", "length"), strict=True):
        event.summary.value.add(tag=f"charts/episodic_{name}")
    with tf.io.TFRecordWriter(str(folder / "events.out.tfevents.1")) as file:
        for step, score in zip(steps.tolist(), returns.tolist(), strict=True):
            for event in both:
                event.step, event.summary.value[0].simple_value = step, score
                file.write(event.SerializeToString())


def cost(folder: str) -> tuple[float, float, float]:
    """Seconds, processor seconds, and megabytes at the peak."""
    flags = ["--as", "ppo/atari", "--env", "pong", "--log-unit", "steps"]
    started = time.monotonic()
    command = [sys.executable, "-m", "rlrepro", "verify", folder, *flags]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3):  # one seed settles nothing
        sys.exit("the log was refused, or failed")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    rows = []
    for name, write in (("Monitor CSV", monitor), ("Plain CSV", plain), ("TensorBoard", events)):
        for episodes in EPISODES:
            with tempfile.TemporaryDirectory() as folder:
                steps = np.arange(1, episodes + 1) * (BUDGET // episodes)
                write(Path(folder), steps, np.random.default_rng(0).normal(20, 1, episodes))
                seconds, processor, megabytes = cost(folder)
            figures = f"{seconds:.1f} s", f"{processor:.1f} s", f"{megabytes:.0f} MB"
            rows.append([name, f"{episodes:,}", *figures])
    print(markdown_table(("Log", "Episodes", "Time", "Processor time", "Peak memory"), rows))


if __name__ == "__main__":
    main()
