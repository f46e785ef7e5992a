"""The games that ale-py ships, and the protocol under which they are played. No TensorFlow."""

import hashlib
import json
import os
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import distribution
from io import StringIO
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError, RunError, pip_install, suggest
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space

OBSERVATION_SHAPE = (84, 84, 4)
RAM_BYTES = 128
FRAMES_PER_SECOND = 60

# ALE ends the process when asked to load one of these.
_TWO_PLAYERS_ONLY = {"combat", "joust", "maze_craze", "warlords"}
_ROM_LIST = Path(str(distribution("ale-py").locate_file("ale_py/roms/md5.json")))
_TODAYS_MD5 = {Path(name).stem: md5 for name, md5 in json.loads(_ROM_LIST.read_text()).items()}
# The papers played the ROMs of atari-py 0.2.6 and earlier. These are no longer ale-py's.
_PAPERS_MD5 = {
    "amidar": "056f5d886a4e7e6fdd83650554997d0d",
    "assault": "c31a17942d162b80962cb1f7571cd1d5",
    "atlantis": "0b33252b680b65001e91a411e56e72e9",
    "bank_heist": "83b8c01c72306d60dd9b753332ebd276",
    "battle_zone": "e434c0e161dd3c3fb435eb6bad2e182c",
    "berzerk": "fac28963307b6e85082ccd77c88325e7",
    "carnival": "de29e46dbea003c3c09c892d668b9413",
    "centipede": "17d000a2882f9fdaa8b4a391ad367f00",
    "defender": "e1029676edb3d35b76ca943da7434da8",
    "demon_attack": "b24f6a5820a4b7763a3d547e3e07441d",
    "double_dunk": "cfc226d04d7490b69e155abd7741e98c",
    "gopher": "8f90590dba143d783df5a6cff2000e4d",
    "gravitar": "4767356fa0ed3ebe21437b4473d4ee28",
    "ice_hockey": "47711c44723da5d67047990157dcb5dd",
    "kaboom": "dbdaf82f4f0c415a94d1030271a9ef44",
    "krull": "cc724ebe74a109e39c0b2784ddc980ca",
    "kung_fu_master": "0b4e793c9425175498f5a65a3e960086",
    "ms_pacman": "9469d18238345d87768e8965f9f4a6b2",
    "name_this_game": "f98d2276d4a25b286135566255aea9d0",
    "pitfall": "f73d2d0eff548e8fc66996f27acf2b4b",
    "pooyan": "668dc528b7ea9345140f4fcfbecf7066",
    "riverraid": "da5096000db5fdaa8d02db57d9367998",
    "road_runner": "7d3cdde63b16fa637c4484e716839c94",
    "skiing": "367411b78119299234772c08df10e134",
    "space_invaders": "61dbe94f110f30ca4ec524ae5ce2d026",
    "tennis": "a5c96b046d5f8b7c96daaa12f925bef8",
    "tutankham": "66c2380c71709efa7b166621e5bb4558",
    "venture": "c63a98ca404aa5ee9fcff1de488c3f43",
    "video_pinball": "a2424c1a0c783d7585d701b1c71b5fdc",
    "wizard_of_wor": "663ef22eb399504d5204c543b8a86bcd",
    "yars_revenge": "ee8027d554d14c8d0b86f94737d2fdcc",
}
_LARGEST_ROM = 1 << 16  # bytes

GAMES: tuple[str, ...] = tuple(sorted(_TODAYS_MD5.keys() - _TWO_PLAYERS_ONLY))


def rom_path(game: str, folder: str | None = None) -> Path:
    """ale-py's own ROM, or that in the `folder` which env.roms names."""
    if game not in GAMES:
        raise InputError(f"there is no Atari game '{game}'; {suggest(game, GAMES)}")
    return _todays_rom(game) if folder is None else _users_rom(game, folder)


def _todays_rom(game: str) -> Path:
    from ale_py import roms

    try:
        with redirect_stdout(StringIO()):  # ale-py prints there when ALE_ROMS_DIR is set
            return Path(str(roms.get_rom_path(game)))
    except OSError as error:
        raise RunError(
            f"the ROM of {game} is missing or damaged ({str(error).splitlines()[0]}); "
            f"unset ALE_ROMS_DIR, or run {pip_install('--force-reinstall', '--no-deps', 'ale-py')}"
        ) from error


def _users_rom(game: str, folder: str) -> Path:
    # A snapshot names the folder of the machine that trained it.
    elsewhere = None if os.path.isdir(folder) else os.environ.get("RLREPRO_ROMS")
    path = Path(elsewhere or folder, f"{game}.bin")
    if not os.path.isfile(path):
        raise InputError(
            f"env.roms: there is no {path}; name the folder that holds {path.name}, "
            "or for a stored run set RLREPRO_ROMS to it"
        )
    # ALE reads scores from fixed addresses, and ends the process on a ROM that it cannot use.
    if (md5 := _md5(path)) not in (_TODAYS_MD5[game], _PAPERS_MD5.get(game)):
        raise InputError(
            f"env.roms: {path} has the MD5 {md5}, which is neither ale-py's cartridge nor the "
            "papers'; take the file from atari-py 0.2.6, or remove env.roms"
        )
    return path


def _md5(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.md5(file.read(_LARGEST_ROM), usedforsecurity=False).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; make it readable") from error


def rom_checksum(game: str, folder: str | None = None) -> str:
    """The MD5 by which ALE and the literature name a ROM."""
    return _md5(rom_path(game, folder))


def is_papers_cartridge(game: str, md5: str) -> bool:
    return md5 == _PAPERS_MD5.get(game, _TODAYS_MD5[game])


def load_emulator(game: str, folder: str | None = None) -> Any:
    """An `ale_py.ALEInterface` with the ROM loaded, and without its own sticky actions."""
    from ale_py import ALEInterface, LoggerMode

    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.setFloat("repeat_action_probability", 0.0)
    emulator.setInt("random_seed", 0)
    emulator.loadROM(rom_path(game, folder))
    return emulator


@cache
def action_set(game: str) -> tuple[int, ...]:
    """The joystick codes of the game's minimal action set."""
    return tuple(action.value for action in load_emulator(game).getMinimalActionSet())


def step_limit(config: EnvConfig) -> int:
    if config.max_episode_steps is not None:
        return config.max_episode_steps
    # Gym, which Uber's GPU program does not use, gave Space Invaders less time.
    shorter = config.id == "space_invaders" and config.preprocessing != "bilinear"
    return (300_000 if shorter else 400_000) // config.frame_range[1]


def info(config: EnvConfig) -> EnvInfo:
    rom_path(config.id, config.roms)  # so that a bad folder is refused with the config
    return EnvInfo(
        kind="atari",
        observation=Space(kind="box", shape=OBSERVATION_SHAPE, low=(0.0,), high=(1.0,)),
        action=Space(kind="discrete", choices=(len(action_set(config.id)),)),
        max_episode_steps=step_limit(config),
        steps_per_second=FRAMES_PER_SECOND / (sum(config.frame_range) / 2),
    )
