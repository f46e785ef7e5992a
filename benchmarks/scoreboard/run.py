"""Runs rows of the scoreboard through the command line, and keeps their result files.

Whatever is interrupted goes on when the same command is given again.
"""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from benchmarks import harness
from benchmarks.scoreboard import board
from rlrepro import __version__
from rlrepro.files import write_atomically
from rlrepro.results.logs.reading import LogOptions
from rlrepro.results.verify import suites
from rlrepro.results.verify.gather import read_groups
from rlrepro.results.verify.sources import row_for
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder.manifest import commit, cpu_name

CURVE_POINTS = 50
NAMES = [*board.TRAININGS, *board.PAPERS, board.TABLE_1]


def rlrepro(*arguments: Any) -> dict[str, Any]:
    command = [sys.executable, "-m", "rlrepro", *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if not done.stdout:  # a failed verdict has an exit code too, but it is a result
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def train(training: board.Training, out: Path, workers: list[str]) -> dict[str, Any]:
    (result,) = rlrepro("verify", *training.arguments, "--out", out, *workers)["results"]
    (group,) = read_groups([out], LogOptions())
    thinned = (seed.curve(group.own_measure).thinned(CURVE_POINTS) for seed in group.seeds)
    curves = [
        [[int(step), round(score, 2)] for step, score in zip(c.steps, c.scores, strict=True)]
        for c in thinned
    ]
    command = shlex.join(["rlrepro", "verify", *training.arguments])
    return _record(command, results=[board.measured(result)], curves=curves)


def table_1(out: Path, workers: list[str]) -> dict[str, Any]:
    groups = []
    for label in board.OBJECTIVES:
        settings, _ = suites.OBJECTIVE_ROWS[label]
        paths = sorted(board.CURVES.glob("ppo-mujoco-*"))  # the row that changes no setting
        if flags := [f"--set={key}={value}" for key, value in settings.items()]:
            paths = [out / label.replace(" ", "-")]
            seeds = "--seeds", board.OBJECTIVE_SEEDS
            rlrepro("verify", "suite/ppo-mujoco", *flags, *seeds, "--out", *paths, *workers)
        for group in read_groups(paths, LogOptions()):
            first = group.seeds[: board.OBJECTIVE_SEEDS]
            groups.append(replace(group, name=suites.OBJECTIVE_NAME + label, seeds=first))
    scores = {
        f"{group.name.removeprefix(suites.OBJECTIVE_NAME)}, {group.env}": [
            round(seed.curve(group.own_measure).scores[-1], 2) for seed in group.seeds
        ]
        for group in groups
    }
    rows = list(map(asdict, suites.objective_rows(groups)))
    return _record(f"python -m benchmarks.scoreboard.run {board.TABLE_1}", rows=rows, scores=scores)


def peer(name: str, seeds: int, results: Path) -> None:
    """Stable-Baselines3 at the row's settings. Each seed is saved as it ends."""
    training = board.TRAININGS[name]
    experiment = load_experiment(training.config, env=training.env)
    protocol = row_for(experiment).protocol
    runs = (board.read(board.peer_name(name), results) or {"runs": []})["runs"]
    for seed in range(len(runs), seeds):
        arguments = experiment.model_dump(mode="json", include={"algorithm", "settings", "steps"})
        arguments |= {"env": experiment.env.id, "seed": seed, "sample": protocol.sample}
        runs.append(
            harness.run_peer("sb3_scores", in_training=protocol.subject == "training", **arguments)
        )
        command = f"python -m benchmarks.scoreboard.run {name} --peer {len(runs)}"
        _save(results, board.peer_name(name), _record(command, runs=runs))


def _record(command: str, **content: Any) -> dict[str, Any]:
    made = {"release": __version__, "commit": commit(), "hardware": cpu_name()}
    return {"command": command, **made, **content}


def _save(results: Path, name: str, record: dict[str, Any]) -> None:
    text = json.dumps(record, indent=1, ensure_ascii=False)
    # A line for each point of a curve, not four.
    text = re.sub(r"\[\s+([-\d.e]+),\s+([-\d.e]+)\s+\]", r"[\1, \2]", text)
    write_atomically(results / f"{name}.json", text + "\n")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[ROW]...")
@click.option("--out", default="runs/scoreboard", type=Path, help="Where the runs are kept.")
@click.option("--results", default=board.RESULTS, type=Path, help="Where the result files go.")
@click.option("--curves", default=board.CURVES, type=Path, help="Where the papers' rows go.")
@click.option("--seeds", type=int, help="Fewer seeds of a paper's row.")
@click.option("--steps", type=int, help="Fewer steps of a paper's row.")
@click.option("--workers", help="Cores to use; all by default.")
@click.option("--peer", "peer_seeds", type=int, help="Train this many seeds of Stable-Baselines3.")
def main(
    names: tuple[str, ...],
    out: Path,
    results: Path,
    curves: Path,
    seeds: int | None,
    steps: int | None,
    workers: str | None,
    peer_seeds: int | None,
) -> None:
    results.mkdir(parents=True, exist_ok=True)
    cores = ["--workers", workers] if workers else []
    with_a_peer = [name for name in board.TRAININGS if name.startswith(("ppo", "a2c"))]
    if peer_seeds and not (names and set(names) <= set(with_a_peer)):
        raise click.UsageError(f"--peer needs some of these rows: {', '.join(with_a_peer)}")
    for name in names or NAMES:
        if peer_seeds:
            peer(name, peer_seeds, results)
        elif name == board.TABLE_1:
            _save(results, name, table_1(out / name, cores))
        elif name in board.PAPERS:
            row = board.PAPERS[name]
            row = replace(row, seeds=seeds or row.seeds, steps=steps or row.steps)
            curves.mkdir(parents=True, exist_ok=True)
            saved = "--save-baseline", curves / f"{name}.json"
            rlrepro("verify", *row.arguments, "--out", out / name, *saved, *cores)
        else:
            _save(results, name, train(board.TRAININGS[name], out / name, cores))


if __name__ == "__main__":
    main()
