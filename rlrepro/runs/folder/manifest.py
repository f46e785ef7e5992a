"""Where and with what a run was made."""

import json
import logging
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import rlrepro
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment

# The scoreboard saves each row here, which must not mark the runs of the next row as dirty.
_RESULT_FILES = "benchmarks/scoreboard/results"

log = logging.getLogger(__name__)


def describe(experiment: Experiment, backend: str, device: str) -> dict[str, Any]:
    return {
        "seed": experiment.seed,
        "repeatable": experiment.settings.repeatable,
        "versions": pins.installed(experiment.env),
        "backend": backend,
        "device": device,
        "cpu": cpu_name(),
        "python": platform.python_version(),
        "rlrepro": rlrepro.__version__,
        "commit": commit(),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def resumed(manifest: dict[str, Any], now: dict[str, Any], iteration: int) -> dict[str, Any]:
    """Records each change of platform, after which the bits may leave the unbroken run's."""
    before = manifest | {k: v for move in manifest.get("moves", []) for k, v in move.items()}
    changed = {k: now[k] for k in ("versions", "backend", "device", "cpu") if now[k] != before[k]}
    if not changed:
        return manifest
    listed = "; ".join(f"{key} was {before[key]}, is {value}" for key, value in changed.items())
    log.warning("resuming on another platform, so bits may differ from an unbroken run: %s", listed)
    return manifest | {"moves": [*manifest.get("moves", []), {"iteration": iteration, **changed}]}


def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def commit() -> str | None:
    """Of the checkout that we run from, or the one that pip installed from."""
    checkout = Path(rlrepro.__file__).resolve().parents[1]

    def git(*arguments: str) -> str:
        found = subprocess.check_output(
            ["git", *arguments], cwd=checkout, stderr=subprocess.DEVNULL
        )
        return found.decode().strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if (checkout / ".git").exists():
            changed = git("diff", "--name-only", "HEAD", "--", ".", f":(exclude){_RESULT_FILES}")
            return git("rev-parse", "HEAD") + ("-dirty" if changed else "")
    with suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution("rlrepro").read_text("direct_url.json") or "{}"
        return json.loads(origin).get("vcs_info", {}).get("commit_id")
    return None
