"""What the benchmarks share: a row of the table, and a way to run a peer on the same core."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari_settings import FRAMES_PER_STEP

BARE_EMULATOR = "bare emulator"
ROOT = Path(__file__).resolve().parents[1]
PEER_PYTHON = Path(os.environ.get("PEER_PYTHON", ROOT / ".venv-bench" / "bin" / "python"))


@dataclass(frozen=True)
class Comparison:
    """Two rates for the same work, measured in one run. Higher is better."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None  # the least ratio that we aim for
    unit: str = "steps/s"
    note: str = ""  # compilation times, and the like

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Confines every thread of this process, and the peers that it starts, to `count` cores."""

    def confine(allowed: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):  # it has just ended
                os.sched_setaffinity(int(thread), allowed)

    before = os.sched_getaffinity(0)
    confine(set(sorted(before)[-count:]))
    try:
        yield
    finally:
        confine(before)


def bare_emulator(game: str) -> Any:
    """ale-py, to be called once a step."""
    emulator = games.load_emulator(game)
    emulator.setInt("frame_skip", FRAMES_PER_STEP)
    emulator.loadROM(games.rom_path(game))
    return emulator


@contextmanager
def peer(name: str, **arguments: Any) -> Iterator[Callable[[], dict[str, Any]]]:
    """Starts peers/<name>.py with one JSON argument. Each call asks it for a line of JSON."""
    if not PEER_PYTHON.exists():
        sys.exit("The peers are not installed; run `make bench`.")
    # A forced OpenBLAS kernel would slow the peer's NumPy.
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    with (
        tempfile.TemporaryDirectory() as folder,  # MuJoCo leaves a log where it runs
        subprocess.Popen(
            [PEER_PYTHON, "-m", f"benchmarks.peers.{name}", json.dumps(arguments)],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def ask() -> dict[str, Any]:
            print(file=process.stdin, flush=True)
            answer = next((line for line in process.stdout if line.startswith("{")), None)
            return json.loads(answer) if answer else sys.exit(f"The peer {name} failed.")

        yield ask


def run_peer(name: str, **arguments: Any) -> dict[str, Any]:
    with peer(name, **arguments) as ask:
        return ask()


def table(comparisons: list[Comparison]) -> str:
    lines = [
        "| Work | Ours | Beside | Theirs | Unit | Ratio | Target | Note |",
        "|---|--:|---|--:|---|--:|---|---|",
    ]
    for row in comparisons:
        target = ""
        if row.target is not None:
            target = f"{row.target:g}× {'met' if row.ratio >= row.target else '**missed**'}"
        rates = [f"{rate:,.{0 if rate >= 100 else 2}f}" for rate in (row.ours, row.theirs)]
        cells = [row.work, rates[0], row.peer, rates[1], row.unit, f"{row.ratio:.2f}×", target]
        lines.append("| " + " | ".join([*cells, row.note]) + " |")
    return "\n".join(lines)
