"""From what the user named, and the flags beside it, to a checked Experiment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrepro import configs
from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf import registry
from rlrepro.runs.config import pins
from rlrepro.runs.config.documents import read_document
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.validation import full_key, validate

SHIPPED = Path(configs.__file__).parent
CONFIG_VERSION = 1
_UPSTREAMS_KEYS = {"env_id", "game", "config", "timesteps"}


def shipped_names() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in SHIPPED.glob("*/*.toml"))


def shipped_documents() -> dict[str, dict[str, Any]]:
    """Unchecked, so that listing them makes no environment and needs no extra."""
    return {name: _read_with_parents(SHIPPED / f"{name}.toml") for name in shipped_names()}


def load_experiment(
    config: str | os.PathLike[str],
    *,
    algo: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    iterations: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Experiment:
    """`config` is a shipped name, our TOML, a run's config.json, or upstream's JSON."""
    source = os.fspath(config)
    path = _find(source, Path())
    original = _read_with_parents(path)
    pending = dict(overrides or {})
    is_upstream = "algorithm" not in original and not _UPSTREAMS_KEYS.isdisjoint(original)
    if is_upstream:
        document = _translate(original, algo, pending, source)
    elif algo and algo.lower() != str(original.setdefault("algorithm", algo)).lower():
        raise InputError(f"{source}: algorithm = {original['algorithm']!r}; drop --algo {algo}")
    else:
        document = original
    if "algorithm" not in document:
        raise InputError(f"{source}: algorithm is missing; `rlrepro show ppo/cartpole` is a model")
    document.setdefault("name", source if source in shipped_names() else path.stem)
    document.setdefault("settings", {})
    if isinstance(document.get("env"), str):
        document["env"] = {"id": document["env"]}
    own_env = document["env"].get("id") if isinstance(document.get("env"), dict) else None

    flags = {}  # by dotted key, the flag that set it
    changes = [(full_key(k, document["algorithm"]), v, f"--set {k}") for k, v in pending.items()]
    for key, value, flag in [*changes, ("env.id", env, "--env"), ("seed", seed, "--seed")]:
        if value is not None or flag.startswith("--set"):
            key = "env.id" if key == "env" and isinstance(value, str) else key
            _assign(document, key, value)
            flags[key] = flag

    def locate(key: str) -> str:
        if is_upstream and key not in flags:
            from rlrepro.legacy.configs import upstream_key

            key = upstream_key(original, key)
        return f"{source}: {flags.get(key, key)}"

    experiment = with_budget(validate(document, locate), steps, iterations)
    try:
        env_config = registry.canonical(experiment.env)
        info = registry.describe(env_config)
    except InputError as error:
        raise InputError(f"{locate('env.id')}: {error}") from error
    try:
        experiment.settings.check(env_config, info, experiment.steps or experiment.horizon)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    resolved: dict[str, Any] = {
        "env": env_config,
        "pins": pins.relevant(experiment.pins, env_config),
        "departures": tuple(registry.departures(experiment.env.id)),
    }
    if experiment.published and flags.get("env.id") and experiment.env.id != own_env:
        resolved["published"] = experiment.published.model_copy(update={"environment": None})
    return experiment.model_copy(update=resolved)


def with_budget(experiment: Experiment, steps: int | None, iterations: int | None) -> Experiment:
    try:
        return experiment.with_budget(steps, iterations)
    except ValueError:
        raise InputError(
            f"steps={steps}, iterations={iterations}: a budget is a whole number, 1 or more"
        ) from None


def _find(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)
    if os.path.isfile(path / "config.json"):
        return path / "config.json"
    if os.path.exists(path):
        return path
    if name.lower().removesuffix(".toml") in shipped_names():
        return SHIPPED / f"{name.lower().removesuffix('.toml')}.toml"
    nearest = suggest(name, shipped_names())
    remedy = nearest if nearest.startswith("did") else "`rlrepro list` names the shipped ones"
    raise InputError(f"{name}: no such file or shipped config; {remedy}")


def _read_with_parents(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in children or len(children) > 16:
        raise InputError(f"{path}: `extends` leads in a circle, or over 16 files; end the chain")
    document = read_document(path)
    if (version := document.pop("format_version", CONFIG_VERSION)) != CONFIG_VERSION:
        raise InputError(f"{path}: format_version = {version!r}; upgrade rlrepro to read it")
    document.pop("checksum", None)  # of a run's config.json, whose copies people edit
    parent = document.pop("extends", None)
    if parent is None:
        base = {"pins": pins.shipped()} if path.resolve().is_relative_to(SHIPPED.resolve()) else {}
        return _merged(base, document)
    try:
        parent_path = _find(str(parent), path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends = {error}") from error
    return _merged(_read_with_parents(parent_path, (*children, path.resolve())), document)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _assign(document: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.split(".")
    for table in tables:
        if not isinstance(document.get(table), dict):
            document[table] = {}
        document = document[table]
    document[last] = value


def _translate(
    document: dict[str, Any], algo: str | None, overrides: dict[str, Any], source: str
) -> dict[str, Any]:
    from rlrepro.legacy.configs import translate

    try:
        return translate(document, algo, overrides)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
