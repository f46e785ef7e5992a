"""The GA paper's claim on the hard maze: GA-NS reaches the goal, and the plain GA stalls in a trap.

`python -m benchmarks.maze` prints a table and draws docs/images/maze.png.
"""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.harness import ROOT
from rlrepro.gym_tf.envs.maze import GOAL, RADIUS, START, WALLS
from rlrepro.neuroevolution.ga import GeneticAlgorithm
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

CONFIGS = {"GA": "ga/maze", "GA-NS": "ga-ns/maze"}
SEEDS = range(5)
PICTURE = ROOT / "docs" / "images" / "maze.png"


class Search(NamedTuple):
    positions: np.ndarray  # [generation, offspring, 2]: where each episode ended

    @property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.positions - GOAL, axis=2)

    @property
    def nearest(self) -> np.ndarray:
        return self.positions.reshape(-1, 2)[self.distances.argmin()]

    @property
    def solved_in(self) -> int | None:
        """The first generation in which a disc came to rest covering the goal."""
        solved = np.flatnonzero(self.distances.min(axis=1) < RADIUS)
        return int(solved[0]) + 1 if len(solved) else None


def search(config: str, seed: int) -> Search:
    experiment, positions = load_experiment(config, seed=seed), []
    with closing(make_algorithm(experiment, Resources())) as ga:
        assert isinstance(ga, GeneticAlgorithm)
        while not experiment.is_finished(ga.steps, len(positions)):
            ga.step()
            positions.append(ga.cloud().behaviours)
    return Search(np.array(positions))


def draw(searches: dict[str, list[Search]]) -> Figure:
    figure = Figure(figsize=(2.2 * len(SEEDS) + 0.8, 2.35 * len(searches)), layout="constrained")
    rows = figure.subplots(len(searches), len(SEEDS))
    for (name, its_searches), row in zip(searches.items(), rows, strict=True):
        for seed, found, axes in zip(SEEDS, its_searches, row, strict=True):
            generations, offspring, _ = found.positions.shape
            born = np.repeat(np.arange(1, generations + 1), offspring)
            # The earliest on top, so that a place's colour says when it was first reached.
            dots = axes.scatter(*found.positions.reshape(-1, 2)[::-1].T, 1, born[::-1], lw=0)
            for wall in WALLS:
                axes.plot(wall[::2], wall[1::2], color="black", lw=1.2)
            axes.plot(*START, "o", color="white", mec="black")
            axes.plot(*GOAL, "*", color="crimson", mec="white", ms=13)
            axes.set_title(f"{name}, seed {seed}: {found.distances.min():.1f} away", fontsize=10)
            axes.set(aspect="equal", ylim=(206, 0))
            axes.axis("off")
    figure.colorbar(dots, ax=rows, label="generation", shrink=0.7, pad=0.01)
    return figure


def main() -> None:
    searches = {name: [search(config, seed) for seed in SEEDS] for name, config in CONFIGS.items()}
    print("| Algorithm | Seed | Least distance | At | Reached the goal in generation |")
    print("|---|--:|--:|---|--:|")
    for name, its_searches in searches.items():
        for seed, found in zip(SEEDS, its_searches, strict=True):
            x, y = found.nearest
            cells = [name, seed, f"{found.distances.min():.1f}", f"({x:.0f}, {y:.0f})"]
            print("|", " | ".join(map(str, [*cells, found.solved_in or "never"])), "|")
    PICTURE.parent.mkdir(exist_ok=True)
    draw(searches).savefig(PICTURE, dpi=100, bbox_inches="tight")
    with Image.open(PICTURE) as picture:  # a palette makes it a third of the size
        picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(PICTURE)


if __name__ == "__main__":
    main()
