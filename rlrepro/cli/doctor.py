"""`rlrepro doctor`."""

import click

from rlrepro.cli import options
from rlrepro.runs.diagnosis import Diagnosis, diagnose


@click.command()
@options.as_json
def command(as_json: bool) -> int:
    """Show versions, backend, ROMs and devices, with the remedy for anything missing.

    Builds the native ops on first use. The exit code is 1 if something stops runs altogether.
    """
    found = diagnose()
    if as_json:
        options.print_json(found)
    else:
        for label, value in _rows(found):
            click.echo(f"{label:<12} {value}")
    return 1 if found.problems else 0


def _rows(found: Diagnosis) -> list[tuple[str, str]]:
    backend: str = found.backend or "none"
    if found.backend == "native":
        backend += f", {found.instructions}, built by {found.compiler}"
    return [
        *((name, version or "not installed") for name, version in found.versions.items()),
        ("backend", backend),
        ("CUDA kernel", found.cuda_kernel),
        ("ROMs", f"{found.roms} Atari games"),
        *(("device", device) for device in found.devices),
        ("cache", found.cache),
        *(("note", note) for note in found.notes),
        *(("PROBLEM", problem) for problem in found.problems),
    ]
