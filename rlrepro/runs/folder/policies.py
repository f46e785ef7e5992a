"""best.h5 and last.h5, and whether they are the ones that their run wrote."""

import logging
from itertools import count
from pathlib import Path

from rlrepro.core.policy import Policy, read_policy, save_policy, weights_sha256
from rlrepro.errors import InputError, command
from rlrepro.runs.folder.layout import RunFolder

log = logging.getLogger(__name__)


def save(folder: RunFolder, last: Policy, best: Policy) -> None:
    policies = {folder.last: last, folder.best: best}
    new = {path.name: [weights_sha256(policy)] for path, policy in policies.items()}
    old = folder.manifest().get("policies", {})
    # The manifest lists both while the files change, so that a kill leaves it true.
    folder.update_manifest(policies={name: [*old.get(name, []), *new[name]] for name in new})
    for path, policy in policies.items():
        save_policy(policy, path)
    folder.update_manifest(policies=new)


def read_own(folder: RunFolder, path: Path) -> Policy:
    """`path` is the folder's `last` or `best`."""
    policy, listed = read_policy(path), folder.recorded("policies")
    if listed is not None and weights_sha256(policy) not in listed.get(path.name, []):
        raise InputError(
            f"{path}: these are not the weights that this run saved; "
            f"{command('rlrepro', 'resume', folder.path)} moves it aside and writes the run's own"
        )
    return policy


def intact(folder: RunFolder) -> bool:
    return all(_is_intact(folder, path) for path in (folder.last, folder.best))


def move_foreign_aside(folder: RunFolder) -> None:
    """What the user put in their place is a result too."""
    for path in (folder.last, folder.best):
        if path.exists() and not _is_intact(folder, path):
            names = (path.with_suffix(f".foreign-{number}.h5") for number in count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            log.warning("%s is not what this run saved; it is now %s", path, aside.name)


def _is_intact(folder: RunFolder, path: Path) -> bool:
    try:
        read_own(folder, path)
    except InputError:
        return False
    return True
