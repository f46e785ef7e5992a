"""Which environment an old file is for. Most do not say."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlrepro.core.fit import check_fit
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.ids import UNNAMED
from rlrepro.gym_tf.spec import EnvConfig, Space

_FOLDERS_SEARCHED = 3  # VINE keeps a snapshot in <run>/snapshots/<generation>/
_MAX_WORDS = 3  # as in kung_fu_master
_GYM_ID = re.compile(r"[A-Z][A-Za-z0-9]*(-[A-Za-z0-9]+)*?-v\d+")


def choose_environment(
    path: Path, env: str | None, observation: Space, action: Space, **keys: Any
) -> EnvConfig:
    """`env` if given; else one in the path that fits; else the only known one with these spaces.

    Failing all three it is UNNAMED: the policy can then act, but not play. `keys` are of [env].
    """
    name = env or _likely_name(path, observation, action)
    if name == UNNAMED:
        return EnvConfig(id=name, **keys)
    config = registry.canonical(EnvConfig(id=name, **keys))
    if env:
        check_fit(observation, action, config, str(path))
    return config


def _likely_name(path: Path, observation: Space, action: Space) -> str:
    """As it is spelt, since an Atari id says more than its game."""
    if _unknown_id_in(path):  # a guess would be another task with the same spaces
        return UNNAMED
    path = path.absolute()
    for part in (path.stem, *(folder.name for folder in path.parents[:_FOLDERS_SEARCHED])):
        for name in _names_in(part):
            if fits(name, observation, action):
                return name
    if len(observation.shape) == 3:  # many games share their spaces
        return UNNAMED
    likely = registry.likely_environments(observation, action)
    same = [name for name in likely if _has_spaces(name, observation, action)]
    return same[0] if len(same) == 1 else UNNAMED


def fits(name: str, observation: Space, action: Space) -> bool:
    try:
        check_fit(observation, action, EnvConfig(id=name), name)
    except InputError:
        return False
    return True


def _has_spaces(name: str, observation: Space, action: Space) -> bool:
    try:
        info = registry.describe(EnvConfig(id=name))
    except InputError:  # its extra is not installed, which playing will say
        return True
    return (info.observation, info.action) == (observation, action)


def _names_in(text: str) -> Iterator[str]:
    words = list(re.finditer(r"[A-Za-z0-9]+(-v\d+)?", text))
    for count in range(_MAX_WORDS, 0, -1):
        for first, last in zip(words, words[count - 1 :], strict=False):
            if ids.find(name := text[first.start() : last.end()]):
                yield name


def _unknown_id_in(path: Path) -> str | None:
    found = _GYM_ID.search(path.stem)
    return found[0] if found and not any(_names_in(path.stem)) else None


def missing_environment(path: Path, observation: Space, action: Space) -> InputError:
    if unknown := _unknown_id_in(path):
        return InputError(
            f"{path}: it is named for {unknown}, which is not installed; install the package that "
            f"registers it and give --env PACKAGE:{unknown}, or name the right one with --env"
        )
    for name in _names_in(path.stem):
        try:
            check_fit(observation, action, EnvConfig(id=name), str(path))
        except InputError as misfit:
            if path.with_suffix("").is_dir() or len(observation.shape) != 1:
                return misfit
            return InputError(
                f"{misfit}; if it stacks frames, put its folder {path.stem}/ beside it"
            )
    likely = registry.likely_environments(observation, action)
    example = f", such as --env {likely[0]}" if likely else ""
    return InputError(
        f"{path}: the file does not say which environment it is for; name it with --env{example}"
    )


def require_environment(policy: Policy, path: Path) -> None:
    """Call before playing a policy that was read from `path`."""
    spec = policy.spec
    if spec.env.id == UNNAMED:
        raise missing_environment(path, spec.observation_space, spec.action_space)
