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
from rlrepro.gym_tf import registry
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment
from rlrepro.system import source, user_code

# The scoreboard saves each row in these, which must not mark the runs of the next row as dirty.
_NOT_RESULTS = (":!benchmarks/scoreboard/results", ":!benchmarks/scoreboard/curves")
_PLATFORM = ("versions", "backend", "device", "cpu")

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
        "code": code_of(experiment),
        "environment_code": registry.code_of(experiment.env),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def resumed(manifest: dict[str, Any], now: dict[str, Any], iteration: int) -> dict[str, Any]:
    """Records each change of platform or code, after which bits may leave the unbroken run's."""
    before = latest(manifest)
    changed = {key: now[key] for key in _PLATFORM if now[key] != before[key]}
    notes = [f"{key} was {before[key]}, is {value}" for key, value in changed.items()]
    if edited := _differing(before.get("code", {}), now["code"]):
        changed["code"] = now["code"]
        notes.append(f"the code of {' and '.join(edited)} has changed")
    manifest = {key: value for key, value in manifest.items() if key != "failure"}
    if not changed:
        return manifest
    log.warning(
        "resuming on another platform, so bits may differ from an unbroken run: %s",
        "; ".join(notes),
    )
    return manifest | {"moves": [*manifest.get("moves", []), {"iteration": iteration, **changed}]}


def code_of(experiment: Experiment) -> dict[str, str | None]:
    """A SHA-256 of the source that trains it: ours, and each package that the user named."""
    names = [experiment.algorithm, *experiment.settings.user_code()]
    names += registry.code_of(experiment.env)
    packages = {user_code.module_of(name).partition(".")[0] for name in names if ":" in name}
    return {name: source.sha256(name) for name in sorted(packages - {"gymnasium"} | {"rlrepro"})}


def latest(manifest: dict[str, Any]) -> dict[str, Any]:
    return manifest | {k: v for move in manifest.get("moves", []) for k, v in move.items()}


def _differing(before: dict[str, str | None], now: dict[str, str | None]) -> list[str]:
    """None stands for source that cannot be found, of which nothing is known."""
    return [name for name, old in before.items() if old and now.get(name) not in (None, old)]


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
            changed = git("diff", "--name-only", "HEAD", "--", ".", *_NOT_RESULTS)
            return git("rev-parse", "HEAD") + ("-dirty" if changed else "")
    with suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution("rlrepro").read_text("direct_url.json") or "{}"
        return json.loads(origin).get("vcs_info", {}).get("commit_id")
    return None
