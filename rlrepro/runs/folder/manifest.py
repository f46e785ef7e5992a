"""Where and with what a run was made."""

import json
import logging
import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import rlrepro
from rlrepro.core.algorithm import Start
from rlrepro.core.policy import weights_sha256
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.native import build
from rlrepro.gym_tf.native.backend import backend
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.exactness import why_not_exact
from rlrepro.system import source, user_code
from rlrepro.system.machine import cpu_info, instruction_sets

# The scoreboard saves each row in these, which must not mark the runs of the next row as dirty.
_NOT_RESULTS = (":!benchmarks/scoreboard/results", ":!configs/curves")
_PLATFORM = ("versions", "backend", "device")
_MACHINE = ("cpu", "instructions", "compiler", "libc")  # none of which an exact run depends on
# What a saved baseline keeps, beside the platform that its verdict names.
ORIGIN = (
    *("repeatable", "why_not_exact", "instructions", "compiler", "libc", "python"),
    *("rlrepro", "code", "starts", "view", "extensions", "moves"),
)

log = logging.getLogger(__name__)


def describe(experiment: Experiment, device: str, starts: Mapping[str, Start]) -> dict[str, Any]:
    reason = why_not_exact(experiment, device)
    return {
        "seed": experiment.seed,
        "repeatable": experiment.settings.repeatable,
        "exact": reason is None,
        "why_not_exact": reason,
        "versions": pins.installed(experiment.env),
        "backend": backend(),
        "device": device,
        "cpu": cpu_name(),
        "instructions": " ".join(instruction_sets()),
        "compiler": _compiler(build.find_compiler()) if backend() == "native" else None,
        "libc": " ".join(platform.libc_ver()).strip() or None,
        "python": platform.python_version(),
        "rlrepro": rlrepro.__version__,
        "commit": commit(),
        "code": code_of(experiment),
        "environment_code": registry.code_of(experiment.env),
        "starts": {key: weights_sha256(x.policy) for key, x in starts.items() if x.policy},
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def resumed(manifest: dict[str, Any], now: dict[str, Any], iteration: int) -> dict[str, Any]:
    """Records each change of machine or code, and warns if bits may leave the unbroken run's."""
    before = latest(manifest)
    manifest = {key: value for key, value in manifest.items() if key != "failure"}
    keys = (key for key in (*_PLATFORM, *_MACHINE) if key in before)
    changed = {key: now[key] for key in keys if now[key] != before[key]}
    harmless = _MACHINE if before["exact"] and now["exact"] else ()
    notes = [f"{key} was {before[key]}, is {now[key]}" for key in changed if key not in harmless]
    if edited := differing(before.get("code", {}), now["code"]):
        changed["code"] = now["code"]
        notes.append(f"the code of {' and '.join(edited)} has changed")
    if before["exact"] and not now["exact"]:
        notes.append(now["why_not_exact"])
    if notes:
        log.warning(
            "resuming on another platform, so bits may differ from an unbroken run: %s",
            "; ".join(notes),
        )
        if before["exact"]:
            reason = f"it was resumed after iteration {iteration}, when {'; '.join(notes)}"
            manifest |= {"exact": False, "why_not_exact": reason}
    if changed or notes:
        manifest["moves"] = [*manifest.get("moves", []), {"iteration": iteration, **changed}]
    return manifest


def code_of(experiment: Experiment) -> dict[str, str | None]:
    """A SHA-256 of the source that trains it: ours, and each package that the user named."""
    names = [experiment.algorithm, *experiment.settings.user_code()]
    names += registry.code_of(experiment.env)
    packages = {user_code.module_of(name).partition(".")[0] for name in names if ":" in name}
    return {name: source.sha256(name) for name in sorted(packages - {"gymnasium"} | {"rlrepro"})}


def latest(manifest: dict[str, Any]) -> dict[str, Any]:
    return manifest | {k: v for move in manifest.get("moves", []) for k, v in move.items()}


def differing(before: Mapping[str, str | None], now: Mapping[str, str | None]) -> list[str]:
    """None stands for source that cannot be found, of which nothing is known."""
    return [name for name, old in before.items() if old and now.get(name) not in (None, old)]


def cpu_name() -> str:
    return cpu_info("model name") or platform.processor() or platform.machine()


@cache
def _compiler(command: tuple[str, ...]) -> str:
    return build.version_of(command).partition("\n")[0]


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
