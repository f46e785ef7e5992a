"""A config's keys, and pydantic's complaints about them as one line."""

from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from rlrepro.errors import InputError, suggest
from rlrepro.runs.algorithms import ALGORITHMS, algorithm_class, is_users
from rlrepro.runs.config.experiment import Experiment

_FREE_TABLES = ("pins.", "env.kwargs.")  # whose keys are the user's
# What stable-baselines, Stable-Baselines3 and CleanRL call the settings that do these jobs here.
_ELSEWHERE = {
    **dict.fromkeys(("n_timesteps", "total_timesteps", "max_timesteps"), ("steps",)),
    **dict.fromkeys(("learning_rate", "lr"), ("learning_rate", "actor_lr", "critic_lr")),
    **dict.fromkeys(("normalize", "normalise"), ("norm_obs", "norm_reward")),
    **dict.fromkeys(("n_epochs", "update_epochs"), ("noptepochs",)),
    **dict.fromkeys(("batch_size", "num_minibatches"), ("nminibatches",)),
    **dict.fromkeys(("clip_range", "clip_coef"), ("cliprange",)),
    **dict.fromkeys(("clip_range_vf", "clip_vloss"), ("cliprange_vf",)),
    **dict.fromkeys(("policy_kwargs", "net_arch", "layers"), ("net_arch", "layers")),
    **dict.fromkeys(("num_envs", "n_envs"), ("n_envs", "n_workers")),
    "normalize_observations": ("norm_obs",),
    "gae_lambda": ("lam",),
    "discount": ("gamma",),
    "num_steps": ("n_steps",),
    "anneal_lr": ("lr_schedule",),
    "memory_limit": ("buffer_size",),
    "exploration_noise": ("noise_std",),
    "target_update_interval": ("target_network_update_freq",),
}


def known_keys(algorithm: Any) -> list[str]:
    """Every dotted key that a config of this algorithm can have."""
    keys = list(_keys_of(Experiment))
    name = str(algorithm) if is_users(str(algorithm)) else str(algorithm).lower()
    if name in ALGORITHMS or is_users(name):
        keys += _keys_of(algorithm_class(name).settings_type, "settings.")
    return list(dict.fromkeys(keys))


def full_key(key: str, algorithm: Any) -> str:
    """The dotted key that --set means by `key`, which may leave out its leading parts."""
    keys = known_keys(algorithm)
    if key in keys or key.startswith(_FREE_TABLES):
        return key
    key = respelt(key, [known.removeprefix("settings.") for known in keys] + keys)
    matches = [known for known in keys if f".{known}".endswith(f".{key}")]
    direct = [known for known in matches if known == f"settings.{key}"]
    if len(direct or matches) == 1:
        return (direct or matches)[0]
    if matches:
        raise InputError(f"--set {key}: ambiguous; say {' or '.join(matches)}")
    names = keys if "." in key else [known.rpartition(".")[2] for known in keys]
    raise InputError(f"--set {key}: {algorithm} has no such setting; {_nearest(key, names, keys)}")


def respelt(key: str, known: Container[str]) -> str:
    """The agents have an `optimiser` and ES an `optimizer`, and either spelling will do."""
    spellings = (key, key.replace("optimiz", "optimis"), key.replace("optimis", "optimiz"))
    return next((spelling for spelling in spellings if spelling in known), key)


def validate(document: dict[str, Any], locate: Callable[[str], str]) -> Experiment:
    """`locate` says where the user wrote a dotted key, such as "ga.toml: settings.model"."""
    keys = known_keys(document.get("algorithm"))
    try:
        return Experiment.model_validate(document)
    except ValidationError as error:
        raise _refusal(error, keys, locate) from None


def validate_stored(document: dict[str, Any], path: Path) -> Experiment:
    """Imports nothing of the user's."""
    try:
        return Experiment.model_validate(document, context="stored")
    except ValidationError as error:
        algorithm = str(document.get("algorithm"))
        keys = known_keys(None if is_users(algorithm) else algorithm)
        raise _refusal(error, keys, lambda key: f"{path}: {key}") from None


def _refusal(error: ValidationError, keys: list[str], locate: Callable[[str], str]) -> InputError:
    # A misspelt key also makes the right one missing, and is the more useful to hear of.
    problem = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
    return InputError(_explain(dict(problem), keys, locate))


def _explain(problem: dict[str, Any], keys: list[str], locate: Callable[[str], str]) -> str:
    # pydantic's location also names the members of unions, which users never see.
    key = ""
    for part in problem["loc"]:
        if (longer := f"{key}.{part}".lstrip(".")) in keys:
            key = longer
    value = repr(problem["input"])[:80]
    if problem["type"] == "extra_forbidden":
        unknown = str(problem["loc"][-1])
        siblings = [k.rpartition(".")[2] for k in keys if k.rpartition(".")[0] == key]
        elsewhere = [k for k in keys if k.endswith(f".{unknown}") or k == unknown]
        remedy = f"write it as {elsewhere[0]}" if elsewhere else _nearest(unknown, siblings, keys)
        return f"{locate(f'{key}.{unknown}'.lstrip('.'))} = {value}: unknown key; {remedy}"
    if problem["type"] == "missing":
        return f"{locate(key)} is missing; add it"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should be", "give")
    if problem["type"] == "literal_error" and isinstance(problem["input"], str):
        choices = problem["ctx"]["expected"].split("'")[1::2]
        if (nearest := suggest(problem["input"], choices)).startswith("did"):
            reason += f"; {nearest}"
    elif problem["type"] in ("int_from_float", "int_parsing", "int_type"):
        reason = "give a whole number"
    elif problem["type"] == "less_than_equal" and isinstance(most := problem["ctx"]["le"], int):
        reason = f"give at most {most:,}"
    elif problem["type"] == "too_long":
        reason = f"give at most {problem['ctx']['max_length']:,} entries"
    elif problem["type"] in ("model_type", "dict_type"):
        reason = "give a table of keys"
    reason = reason.replace("give greater", "give a value greater")
    reason = reason.replace("give less", "give a value less")
    if isinstance(problem["input"], dict) and problem["type"] == "value_error":
        return f"{locate(key)}: {reason}"
    return f"{locate(key)} = {value}: {reason}"


def _nearest(unknown: str, names: list[str], keys: list[str]) -> str:
    from rlrepro.legacy.configs import our_names

    ours = [*_ELSEWHERE.get(unknown, ()), *(key.rpartition(".")[2] for key in our_names(unknown))]
    present = {key.rpartition(".")[2] for key in keys}
    if meant := [f"'{name}'" for name in dict.fromkeys(ours) if name in present]:
        return f"other programs' {unknown} is {' or '.join(meant)} here"
    if owners := [name for name in ALGORITHMS if f"settings.{unknown}" in known_keys(name)]:
        return f"it belongs to {', '.join(owners)}, so drop it"
    return suggest(unknown, names)


def _keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for inner in types_in(field.annotation):
            if issubclass(inner, BaseModel):
                yield from _keys_of(inner, f"{prefix}{name}.")


def types_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type):
        yield annotation
    for argument in get_args(annotation):
        yield from types_in(argument)
