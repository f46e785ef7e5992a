"""What releases have offered must stay: lines join the list, and never change or leave it."""

import inspect
import pkgutil
from importlib import import_module

import click
from toys import cartpole_policy

import rlrepro
from rlrepro.cli.main import COMMANDS, cli
from rlrepro.gym_tf.native import ops
from rlrepro.runs.algorithms import ALGORITHMS
from rlrepro.runs.config.resolve import shipped_names
from rlrepro.runs.config.validation import known_keys
from support import DATA


def parameters(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name} {parameter.name}{default} ({place})"


def names_in(module, prefix):
    for name in module.__all__:
        value, full = getattr(module, name), f"{prefix}.{name}"
        if not inspect.isfunction(value):
            yield full
            continue
        yield from parameters(full, value)
        result = inspect.signature(value).return_annotation
        yield from (f"{full}().{key}" for key in getattr(result, "__dataclass_fields__", ()))


def offered():
    yield from names_in(rlrepro, "rlrepro")
    for found in pkgutil.iter_modules(rlrepro.__path__, "rlrepro."):
        if found.name != "rlrepro.__main__" and hasattr(import_module(found.name), "__all__"):
            yield from names_in(import_module(found.name), found.name)
    for name, method in inspect.getmembers(cartpole_policy(), inspect.ismethod):
        if not name.startswith("_"):
            yield from parameters(f"policy.{name}", method)
    for name in ("indexed_matmul", "indexed_conv", "activate", "moments"):
        yield from parameters(f"ops.{name}", getattr(ops, name))
    for name in COMMANDS:
        for parameter in cli.get_command(click.Context(cli), name).params:
            is_flag = isinstance(parameter, click.Option)
            yield from (f"{name} {flag if is_flag else flag.upper()}" for flag in parameter.opts)
    yield from (f"config {name}" for name in shipped_names())
    common = known_keys(None)
    yield from (f"key {key}" for key in common)
    for name in ALGORITHMS:
        yield from (f"key {name} {key}" for key in known_keys(name) if key not in common)


def test_nothing_promised_is_lost_and_nothing_is_promised_by_accident():
    lists = (DATA / "public-surface").glob("*.txt")
    promised = {line for path in lists for line in path.read_text().splitlines()}
    now = set(offered())
    assert sorted(promised - now) == [], "programs written against a release would break"
    assert sorted(now - promised) == [], "if these are deliberate, add them to public-surface/"
