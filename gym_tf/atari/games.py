"""The games that ale-py ships, and the protocol under which they are played. No TensorFlow."""

import hashlib
import json
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import distribution
from io import StringIO
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError, RunError, suggest
from rlrepro.gym_tf.spec import FRAMES_PER_STEP, EnvConfig, EnvInfo, Space

OBSERVATION_SHAPE = (84, 84, 4)
RAM_BYTES = 128
FRAMES_PER_SECOND = 60

# ALE ends the process when asked to load one of these.
_TWO_PLAYERS_ONLY = {"combat", "joust", "maze_craze", "warlords"}
_ROM_LIST = Path(str(distribution("ale-py").locate_file("ale_py/roms/md5.json")))

GAMES: tuple[str, ...] = tuple(
    sorted({Path(name).stem for name in json.loads(_ROM_LIST.read_text())} - _TWO_PLAYERS_ONLY)
)


@cache
def rom_path(game: str) -> Path:
    from ale_py import roms

    if game not in GAMES:
        raise InputError(f"there is no Atari game '{game}'; {suggest(game, GAMES)}")
    try:
        with redirect_stdout(StringIO()):  # ale-py prints there when ALE_ROMS_DIR is set
            return Path(str(roms.get_rom_path(game)))
    except OSError as error:
        raise RunError(
            f"the ROM of {game} is missing or damaged ({str(error).splitlines()[0]}); "
            "unset ALE_ROMS_DIR, or run `pip install --force-reinstall --no-deps ale-py`"
        ) from error


def rom_checksum(game: str) -> str:
    """The MD5 by which ALE and the literature name a ROM."""
    return hashlib.md5(rom_path(game).read_bytes(), usedforsecurity=False).hexdigest()


def load_emulator(game: str) -> Any:
    """An `ale_py.ALEInterface` with the ROM loaded and no sticky actions."""
    from ale_py import ALEInterface, LoggerMode

    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.setFloat("repeat_action_probability", 0.0)
    emulator.setInt("random_seed", 0)
    emulator.loadROM(rom_path(game))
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
    return (300_000 if shorter else 400_000) // FRAMES_PER_STEP


def info(config: EnvConfig) -> EnvInfo:
    return EnvInfo(
        kind="atari",
        observation=Space(kind="box", shape=OBSERVATION_SHAPE, low=(0.0,), high=(1.0,)),
        action=Space(kind="discrete", choices=(len(action_set(config.id)),)),
        max_episode_steps=step_limit(config),
        steps_per_second=FRAMES_PER_SECOND / FRAMES_PER_STEP,
    )
