"""The versions that a config's result depends on, against those installed."""

import tomllib
from collections.abc import Mapping
from importlib import metadata
from importlib.resources import files
from typing import Any

from rlrepro.gym_tf.atari.games import GAMES, rom_checksum
from rlrepro.gym_tf.ids import on_mujoco
from rlrepro.gym_tf.spec import EnvConfig

_ROM = "rom-"


def shipped() -> dict[str, Any]:
    return tomllib.loads(files("rlrepro.configs").joinpath("pins.toml").read_text())


def relevant(pins: Mapping[str, str], env: EnvConfig) -> dict[str, str]:
    """Leaves out the emulator, the ROMs and the physics that `env` does not use."""
    unused = {"ale-py", "mujoco", *(_ROM + game for game in GAMES)} - set(_needed_by(env))
    if env.roms is not None:
        unused.add(_ROM + env.id)  # the user has chosen the cartridge
    return {name: version for name, version in pins.items() if name not in unused}


def installed(env: EnvConfig) -> dict[str, str | None]:
    versions = {name: installed_version(name) for name in _needed_by(env)}
    if env.id in GAMES:
        versions[_ROM + env.id] = rom_checksum(env.id, env.roms)
    return versions


def differences(pins: Mapping[str, str | None]) -> list[str]:
    return [
        f"{name} is {found or 'not installed'}, not {pinned}"
        for name, pinned in pins.items()
        if (found := installed_version(name)) != pinned
    ]


def _needed_by(env: EnvConfig) -> list[str]:
    names = ["tensorflow", "numpy", "gymnasium"]
    if env.id in GAMES:
        return [*names, "ale-py", _ROM + env.id]
    return [*names, "mujoco"] if on_mujoco(env.id) else names


def installed_version(name: str) -> str | None:
    if name.removeprefix(_ROM) in GAMES:
        return rom_checksum(name.removeprefix(_ROM))
    for distribution in (name, f"{name}-cpu"):
        try:
            return metadata.version(distribution)
        except (metadata.PackageNotFoundError, ValueError):
            continue
    return None
