"""From what the user named, and the flags beside it, to a checked Experiment."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rlrepro import configs, migrations
from rlrepro.errors import InputError, command, suggest
from rlrepro.files import user_path
from rlrepro.gym_tf import ids, registry
from rlrepro.runs.algorithms import is_users
from rlrepro.runs.config import pins
from rlrepro.runs.config.documents import is_yaml, read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.validation import full_key, known_keys, respelt, validate
from rlrepro.schema import assign
from rlrepro.system import user_code

SHIPPED = Path(configs.__file__).parent
_UBERS_KEYS = {"env_id", "game", "config", "timesteps"}

Config = str | os.PathLike[str] | Mapping[str, Any]


def shipped_names() -> list[str]:
    paths = (path for path in SHIPPED.glob("*/*.toml") if path.parent.name != "published")
    return sorted(f"{path.parent.name}/{path.stem}" for path in paths)


def shipped_documents() -> dict[str, dict[str, Any]]:
    """Unchecked, so that listing them makes no environment and needs no extra."""
    return {name: _read_with_parents(SHIPPED / f"{name}.toml") for name in shipped_names()}


def load_experiment(
    config: Config,
    *,
    algo: str | type | None = None,
    env: str | Callable[..., Any] | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Experiment:
    """`config` is a shipped name, our TOML, a run, a dict, Uber's JSON, or the zoo's YAML."""
    algo, pending = _plain(algo), _plain(overrides or {})
    env = env if isinstance(env, str | None) else ids.resolve(env)
    user_code.named_by_user([algo, env, pending])
    typed_env = env or pending.get("env.id") or pending.get("env")
    source = "config" if isinstance(config, Mapping) else os.fspath(config)
    document, as_written = _read(config, source, algo, typed_env, pending)
    document = {"settings": {}} | document
    if isinstance(document.get("env"), str):
        document["env"] = {"id": document["env"]}
    own_env = document["env"].get("id") if isinstance(document.get("env"), dict) else None
    document = _with_settings_of_env(document, typed_env or own_env, source)
    if isinstance(settings := document["settings"], dict):
        ours = {key.removeprefix("settings.") for key in known_keys(document["algorithm"])}
        unused = ours - settings.keys()
        document["settings"] = {respelt(str(k), unused): v for k, v in settings.items()}

    flags = {}  # by dotted key, the flag that set it
    changes = [(full_key(k, document["algorithm"]), v, f"--set {k}") for k, v in pending.items()]
    for key, value, flag in [*changes, ("env.id", env, "--env"), ("seed", seed, "--seed")]:
        if value is not None or flag.startswith("--set"):
            key = "env.id" if key == "env" and isinstance(value, str) else key
            assign(document, key, value)
            flags[key] = flag

    def locate(key: str) -> str:
        return f"{source}: {flags.get(key) or as_written(key)}"

    experiment = validate(document, locate).with_budget(steps, iterations)
    require_trusted_settings(experiment)
    try:
        env_config = registry.canonical(experiment.env)
        info = registry.describe(env_config)
    except user_code.Untrusted:
        raise
    except InputError as error:
        raise InputError(f"{locate('env.id')}: {error}") from error
    try:
        experiment.settings.check(env_config, info, experiment.steps or experiment.horizon)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    resolved: dict[str, Any] = {
        "env": env_config,
        "settings": experiment.settings.for_env(env_config),
        "pins": pins.relevant(experiment.pins, env_config),
        "departures": tuple(ids.departures(experiment.env.id)),
    }
    if experiment.published and flags.get("env.id") and experiment.env.id != own_env:
        resolved["published"] = experiment.published.model_copy(update={"environment": None})
    return experiment.model_copy(update=resolved)


def require_trusted_settings(experiment: Experiment) -> None:
    """Their code loads only once training starts, which is too late for a refusal."""
    names = experiment.settings.user_code()
    user_code.named_in_hand(names)  # the defaults of a user's own settings
    for name in names:
        user_code.require_trusted(name)


def _read(
    config: Config, source: str, algo: Any, env: Any, overrides: dict[str, Any]
) -> tuple[dict[str, Any], Callable[[str], str]]:
    """In our keys, and what the file itself calls each of them.

    Another program's file takes its own keys out of `overrides`.
    """
    from rlrepro.legacy import configs as uber
    from rlrepro.legacy import zoo

    path = None if isinstance(config, Mapping) else _find(source, Path())
    if path is None:
        original = _with_parents(_plain(config), Path(source))
        name = str(original.get("algorithm"))
    else:
        original = read_document(path) if is_yaml(path) else _read_with_parents(path)
        name = source if source in shipped_names() else "config" if path.is_dir() else path.stem
    as_written: Callable[[str], str] = str
    try:
        if path and is_yaml(path):
            env = env if isinstance(env, str) else None
            document, as_written = zoo.translate(original, path.stem, algo, env, overrides)
            _choose_algorithm(document, algo if algo and is_users(algo) else None)
        elif "algorithm" not in original and not _UBERS_KEYS.isdisjoint(original):
            document = uber.translate(original, algo, overrides)
            as_written = partial(uber.upstream_key, original)
        else:
            _choose_algorithm(document := original, algo)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return {"name": name} | document, as_written


def _plain(value: Any) -> Any:
    """A copy of what Python gave, as a file would hold it: code by its name."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return user_code.name_of(value) if callable(value) else value


def _choose_algorithm(document: dict[str, Any], algo: Any) -> None:
    if algo and is_users(algo):
        document["algorithm"] = algo  # a variant of one of ours takes that one's configs
    elif algo and algo.lower() != str(document.setdefault("algorithm", algo)).lower():
        raise InputError(f"algorithm = {document['algorithm']!r}; drop --algo {algo}")
    if "algorithm" not in document:
        raise InputError("algorithm is missing; `rlrepro show ppo/cartpole` is a model")


def _with_settings_of_env(document: dict[str, Any], env: Any, source: str) -> dict[str, Any]:
    """Merges the table of [settings_by_env] that names this environment, in any spelling."""
    tables = document.pop("settings_by_env", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InputError(f"{source}: settings_by_env: write tables such as [settings_by_env.pong]")
    try:
        wanted = ids.resolve(env) if tables and isinstance(env, str) else None
    except InputError:
        return document  # to be refused with the key that holds it
    for key, settings in tables.items():
        try:
            if key == env or (not is_users(key) and ids.resolve(key) == wanted):
                document = _merged(document, {"settings": settings})
        except InputError as error:
            raise InputError(f"{source}: settings_by_env.{key}: {error}") from error
    return document


def _find(name: str, folder: Path) -> Path:
    path = folder / user_path(name)
    if os.path.exists(path):
        return path
    if name.lower().removesuffix(".toml") in shipped_names():
        return SHIPPED / f"{name.lower().removesuffix('.toml')}.toml"
    nearest = suggest(name, shipped_names())
    remedy = nearest if nearest.startswith("did") else "`rlrepro list` names the shipped ones"
    raise InputError(f"{name}: no such file or shipped config; {remedy}")


def _read_with_parents(
    path: Path, children: tuple[Path, ...] = (), stored: bool = False
) -> dict[str, Any]:
    """A run folder may be anyone's, and so may whatever its config extends."""
    if path.is_dir():
        path, stored = path / "config.json", True
    stored |= path.name == "config.json" and path.with_name("manifest.json").exists()
    if path.resolve() in children or len(children) > 16:
        raise InputError(f"{path}: `extends` leads in a circle, or over 16 files; end the chain")
    return _with_parents(read_document(path), path, children, stored)


def _with_parents(
    document: dict[str, Any], path: Path, children: tuple[Path, ...] = (), stored: bool = False
) -> dict[str, Any]:
    # The checksum marks a run's config.json. It is not tested, since people edit copies.
    written_by_us = document.pop("checksum", None) is not None
    kind: migrations.Kind = "config" if written_by_us else "written config"
    stored |= written_by_us
    migrations.up_to_date(kind, document, document.pop("format_version", 1), path)
    if stored:
        user_code.recall_run(path.parent)
        user_code.named_by_file(document, path)
    else:
        user_code.named_by_user(document)
    parent = document.pop("extends", None)
    if parent is None:
        base = {"pins": pins.shipped()} if path.resolve().is_relative_to(SHIPPED.resolve()) else {}
        return _merged(base, document)
    try:
        parent_path = _find(str(parent), path.parent)
        if is_yaml(parent_path):
            row = command("rlrepro", "show", parent_path, "--env", "ID")
            raise InputError(f"{parent}: it has many rows; extend a file that {row} printed")
    except InputError as error:
        raise InputError(f"{path}: extends = {error}") from error
    merged = _merged(_read_with_parents(parent_path, (*children, path.resolve()), stored), document)
    # Again, since it may inherit a key that its own algorithm no longer has.
    return migrations.up_to_date("written config", merged, 1, path)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    inherited = base.keys() - changes.keys()
    for typed, value in changes.items():
        key = respelt(typed, inherited)
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged
