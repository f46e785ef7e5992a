"""Times the inspector on 100 generations of 10,000 offspring: python -m benchmarks.inspector"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.helpers.browser import chromium

GENERATIONS, OFFSPRING = 100, 10_000
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_tables(run: Path) -> None:
    """Random rows in the layout of upstream's Humanoid sample, the same in each generation."""
    rng = np.random.default_rng(0)
    recipes = [*rng.integers(200_000_000, size=(2, OFFSPRING)), np.ones(OFFSPRING)]
    rows = np.column_stack([*rng.normal(size=(3, OFFSPRING)), *recipes])
    for number in range(GENERATIONS):
        folder = run / f"snapshot_gen_{number:04}"
        folder.mkdir()
        np.savetxt(folder / f"snapshot_parent_{number:04}.dat", [[0, 0, 0, 0.02]])
        np.savetxt(folder / f"snapshot_offspring_{number:04}.dat", rows, "%.12g")


def main() -> None:
    with tempfile.TemporaryDirectory() as run, chromium() as browser:
        write_tables(Path(run))
        out = Path(run, "page.html")
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "rlrepro", "inspect", run, "--out", out], check=True)
        print(f"written in {time.monotonic() - started:.1f} s, {out.stat().st_size / 1e6:.0f} MB")

        page = browser.new_page()
        started = time.monotonic()
        page.goto(out.as_uri())
        page.evaluate(PAINTED)
        print(f"opened and painted in {time.monotonic() - started:.1f} s")

        started = time.monotonic()
        for _ in range(10):
            page.keyboard.press("ArrowLeft")
            page.evaluate(PAINTED)
        print(f"another generation in {100 * (time.monotonic() - started):.0f} ms")


if __name__ == "__main__":
    main()
