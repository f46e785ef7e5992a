"""What releases have offered must stay: lines join the list, and never change or leave it."""

import inspect

import click
from toys import cartpole_policy

import rlrepro
from rlrepro.cli.main import COMMANDS, cli
from rlrepro.gym_tf.native import ops
from rlrepro.runs.algorithms import ALGORITHMS
from rlrepro.runs.config import shipped_names
from rlrepro.runs.validation import known_keys
from support import DATA

POLICY_METHODS = ("act", "outputs", "reset", "rollout", "get_trainable_flat", "set_trainable_flat")


def parameters(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name} {parameter.name}{default} ({place})"


def offered():
    for name in rlrepro.__all__:
        value = getattr(rlrepro, name)
        if inspect.isclass(value):
            yield f"rlrepro.{name}"
            continue
        yield from parameters(f"rlrepro.{name}", value)
        result = inspect.signature(value).return_annotation
        yield from (
            f"rlrepro.{name}().{key}" for key in getattr(result, "__dataclass_fields__", ())
        )
    for name in POLICY_METHODS:
        yield from parameters(f"policy.{name}", getattr(cartpole_policy(), name))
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
    promised, now = set((DATA / "public-surface.txt").read_text().splitlines()), set(offered())
    assert sorted(promised - now) == [], "programs written against a release would break"
    assert sorted(now - promised) == [], "if these are deliberate, add them to public-surface.txt"
