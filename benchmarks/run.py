"""Runs the benchmarks, and prints one table. Usage: python -m benchmarks.run [TOPIC...]"""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import ROOT, Comparison, table

TOPICS = ("op", "atari", "es", "agents", "cores", "physics", "session_loop", "startup")


@click.command()
@click.argument("topics", nargs=-1)
@click.option("--rows", type=Path, hidden=True)
def main(topics: tuple[str, ...], rows: Path | None) -> None:
    """Times TOPICS (all by default) beside their peers. Keep the machine quiet meanwhile."""
    if rows:
        comparisons = import_module(f"benchmarks.{topics[0]}").measure()
        rows.write_text(json.dumps([asdict(row) for row in comparisons]))
    else:
        print(table([row for topic in topics or TOPICS for row in _measure_apart(topic)]))


def _measure_apart(topic: str) -> list[Comparison]:
    """In a process of its own, so that no topic inherits another's threads or memory."""
    print(f"timing {topic}", file=sys.stderr)
    with tempfile.NamedTemporaryFile("r") as rows:
        command = [sys.executable, "-m", "benchmarks.run", topic, "--rows", rows.name]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
        return [Comparison(**row) for row in json.load(rows)]


if __name__ == "__main__":
    main()
