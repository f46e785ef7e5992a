"""Upstream's player: python -m scripts.viz ENV_ID FILE [--record] [--stochastic]."""

import sys
from pathlib import Path

import click

from rlrepro.cli.main import run
from rlrepro.results.video.screens import has_display


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("env_id")
@click.argument("policy_file")
@click.option("--record", is_flag=True, help="Write an MP4 here, named after POLICY_FILE.")
@click.option("--stochastic", is_flag=True, help="Add the policy's action noise.")
@click.argument("others", metavar="[OPTIONS OF rlrepro viz]", nargs=-1, type=click.UNPROCESSED)
def main(env_id: str, policy_file: str, record: bool, stochastic: bool, others: tuple[str]) -> None:
    """Play POLICY_FILE on ENV_ID in a window, or record it where there is no display."""
    video = f"{Path(policy_file).resolve().stem}.mp4"
    arguments = ["--out", video] if record or not has_display() else ["--window"]
    if any(word.partition("=")[0] == "--out" for word in others):
        arguments = []
    arguments += ["--sample"] if stochastic else []
    sys.exit(run(["viz", policy_file, "--env", env_id, *arguments, *others]))


if __name__ == "__main__":
    main()
