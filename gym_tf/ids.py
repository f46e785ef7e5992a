"""The one spelling of each environment id, and how it departs from what the papers ran."""

import os
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import gymnasium

from rlrepro.errors import InputError, suggest
from rlrepro.files import user_path
from rlrepro.gym_tf import registrations
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system import user_code

EnvName = str | Callable[..., Any]  # as typed, or a class or function that makes the environment

UNNAMED = "unnamed"  # of a policy from an old file that does not say
# Before an id that this program has registered in place of a well-known one. Runs and snapshots
# keep it, so that another program does not take the well-known environment for theirs.
REGISTERED = "__main__:"
MAZE = "maze"
HUMANOID = "Humanoid-v1"
HUMANOID_TRAP = "Humanoid-v1-trap"
HUMANOID_ISOTROPIC = "Humanoid-v1-isotropic"
HUMANOIDS = (HUMANOID, HUMANOID_TRAP, HUMANOID_ISOTROPIC)

_OWN_IDS = {name.lower(): name for name in (MAZE, *HUMANOIDS)}
_OWN_IDS["humanoid-v1-deceptive-trap"] = HUMANOID_TRAP

_ATARI_ID = re.compile(r"(ale/)?([a-z0-9_ ]+?)(noframeskip|deterministic)?(?:-v([0345]))?")
_VERSIONED_ID = re.compile(r"(.+?)(?:-v(\d{1,4}))?")
_CALLABLE_ID = re.compile(r"\w+(\.\w+)*:[^\s:]+")

_STICKY = 0.25
_HALF_AN_HOUR = 108_000  # frames: ale-py's limit on a game
_ONLY_FOR_ATARI = ("repeat_action_probability", "frames_per_step", "roms")
# Registered, but they refuse the MuJoCo that we need. What replaced them is another task.
_BROKEN = {"Pusher-v4": "Pusher-v5, whose object is heavier"}

_WAYS_TO_NAME = (
    "give a Gymnasium id, an Atari game, module:callable, or PACKAGE:ID for an id that a package "
    "registers"
)
_NEW_EMULATOR = (
    "the emulator is ale-py's, not the atari-py of the papers: "
    "an episode from the same start can end differently"
)
_NEW_MUJOCO = (
    "the physics is today's MuJoCo, not the MuJoCo of the papers: masses and contacts differ"
)
_REBUILT_HUMANOID = (
    "Humanoid-v1 is gone, so its observation, reward, masses and ending are rebuilt on today's "
    "MuJoCo: scores compare, but single episodes differ"
)
_NEW_LANDER = "observation bounds are wider, and a reset no longer depends on earlier episodes"
_NEW_WALKER = "the lidar reports the nearest crossing, not the farthest"
_CHANGES = {
    "Pendulum-v1": "the speed is clipped before the angle moves, not after",
    "LunarLander-v3": _NEW_LANDER,
    "LunarLanderContinuous-v3": _NEW_LANDER,
    "BipedalWalker-v3": _NEW_WALKER,
    "BipedalWalkerHardcore-v3": _NEW_WALKER,
    "Humanoid-v4": f"the reward has no contact cost, and {_NEW_MUJOCO}",
    "Ant-v4": f"contact forces are left out of observation and reward, and {_NEW_MUJOCO}",
}


def resolve(typed: EnvName) -> str:
    if callable(typed):
        return user_code.name_of(typed)
    if not isinstance(typed, str):
        raise InputError(
            f"env is a {type(typed).__name__}; give an id, or a class or function that makes a "
            "new environment at each call"
        )
    name = _bare(typed)
    if ":" in name:
        if not _CALLABLE_ID.fullmatch(name) or name.partition(":")[0].endswith(".py"):
            raise InputError(
                f"environment '{typed}': write module:callable, such as my_env:make "
                "for the function make in my_env.py"
            )
        return name
    if name == UNNAMED:
        raise InputError("this policy's file does not name its environment; name it with --env")
    found = name if registrations.is_users(name) else find(name)
    if found is None:
        known = [*_OWN_IDS.values(), *games.GAMES, *_playable_ids()]
        if match := _ATARI_ID.fullmatch(name.lower()):
            name = match[2] if match[1] or match[3] else name
        # A name that is merely like it, as CartPole-v1 is like CartPoleBulletEnv-v1, is no typo.
        is_typo = get_close_matches(name[:80].lower(), map(str.lower, known), cutoff=0.8)
        remedy = suggest(name[:80], known) if is_typo else _WAYS_TO_NAME
        raise InputError(f"unknown environment '{typed[:80]}': {remedy}")
    return REGISTERED + found if registrations.is_users(found) and _is_well_known(found) else found


def find(typed: str) -> str | None:
    """As `resolve`, but None for what is unknown and for `module:callable`."""
    name = _bare(typed)
    return _OWN_IDS.get(name.lower()) or _game(name) or _gymnasium_id(name)


def implied(typed: EnvName) -> dict[str, Any]:
    """The keys of [env] that an Atari id settles, as Gym and ale-py registered it.

    `resolve` drops them. A game's bare name settles none.
    """
    match = isinstance(typed, str) and _ATARI_ID.fullmatch(_bare(typed).lower())
    if not match or not _game(match[0]) or (game := resolve(typed)) not in games.GAMES:
        return {}
    namespace, _, variant, version = match.groups()
    if not (namespace or variant or version):
        return {}
    version = version or ("5" if namespace else "4")  # Gymnasium takes the newest
    frames = None
    if variant is None and version != "5":
        frames = (2, 4)
    elif variant == "deterministic" and game == "space_invaders":
        frames = (3, 3)  # at 4, its lasers blink out of sight
    if version not in ("0", "5"):
        return {"repeat_action_probability": None, "frames_per_step": frames}
    return {
        "repeat_action_probability": _STICKY,
        "frames_per_step": frames,
        "max_episode_steps": 2 * _HALF_AN_HOUR // sum(frames or (4, 4)),
    }


def spelt_out(config: EnvConfig, name: str) -> EnvConfig:
    """`config` with the resolved `name` for its id, and what the id said in keys left unset."""
    if name in _BROKEN:
        raise InputError(f"{config.id} does not run on today's MuJoCo; use {_BROKEN[name]}")
    if name not in games.GAMES:
        for key in _ONLY_FOR_ATARI:
            if getattr(config, key) is not None:
                raise InputError(f"env.{key} is for Atari games, and {name} is not one; remove it")
    keys = {key: said for key, said in implied(config.id).items() if getattr(config, key) is None}
    if config.roms is not None:
        keys["roms"] = os.path.abspath(user_path(config.roms))
    return config.model_copy(update={"id": name, **keys})


def departures(typed: str) -> list[str]:
    name, canonical = _bare(typed), resolve(typed)
    if canonical in games.GAMES:
        return [_NEW_EMULATOR]
    if canonical in HUMANOIDS:
        return [_REBUILT_HUMANOID]
    if ":" in canonical or _split(name)[1] in (None, _split(canonical)[1]):
        return []
    usual = _NEW_MUJOCO if on_mujoco(canonical) else "see its notes in Gymnasium"
    change = _CHANGES.get(canonical, usual)
    return [f"{name} is gone, so its successor {canonical} runs: {change}"]


def on_mujoco(canonical: str) -> bool:
    spec = gymnasium.registry.get(canonical)
    return canonical in HUMANOIDS or (spec is not None and ".mujoco." in str(spec.entry_point))


def _bare(typed: str) -> str:
    """Upstream's GPU program writes Gym ids as `gym.<id>`."""
    name = typed.strip()
    return name[4:] if name.lower().startswith("gym.") and ":" not in name else name


def _is_well_known(name: str) -> bool:
    """Whether it would mean something if nobody had registered it."""
    stems = {_split(id_)[0] for id_ in registrations.stock()}
    return name.lower() in _OWN_IDS or bool(_game(name)) or _split(name)[0] in stems


def _game(name: str) -> str | None:
    match = _ATARI_ID.fullmatch(name.lower())
    letters = match and re.sub("[_ ]", "", match[2])
    return next((game for game in games.GAMES if game.replace("_", "") == letters), None)


@lru_cache(maxsize=1024)
def _split(name: str) -> tuple[str, int | None]:
    match = _VERSIONED_ID.fullmatch(name.lower())
    return (match[1], int(match[2]) if match[2] else None) if match else ("", None)


def _playable_ids() -> list[str]:
    return [
        name
        for name, spec in gymnasium.registry.items()
        if not str(spec.entry_point).startswith("ale_py") and not registrations.is_tombstone(spec)
    ]


def _gymnasium_id(name: str) -> str | None:
    """A version that is gone gives the oldest later one; no version gives the newest."""
    playable = _playable_ids()
    if name in playable:
        return name
    stem, version = _split(name)
    family = sorted((_split(id_)[1] or 0, id_) for id_ in playable if _split(id_)[0] == stem)
    if version is None:
        return family[-1][1] if family else None
    return next((id_ for number, id_ in family if number >= version), None)
