"""Options and printing that several commands share."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import asdict
from typing import Any

import click

from rlrepro.runs.config.documents import parse_value
from rlrepro.schema import MAX_EPISODES, whole
from rlrepro.system import user_code
from rlrepro.system.signals import STOPS


class WholeNumber(click.ParamType):
    """Also takes 1e6 and 5000.0."""

    name = "n"

    def __init__(self, least: int, most: int = 2**62) -> None:
        self.least, self.most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return whole(param.opts[0] if param else self.name, value, self.least, self.most)


COUNT, WHOLE = WholeNumber(1), WholeNumber(0)
EPISODES = WholeNumber(1, MAX_EPISODES)


def _overrides(
    ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    overrides = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair}; write it as KEY=VALUE.")
        overrides[key.strip()] = parse_value(value.strip())
    return overrides


def _named(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    user_code.named_by_user(name)
    return name


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
algo = click.option(
    "--algo", metavar="NAME", help="The algorithm, if the file does not say, or your module:Class."
)
trust = click.option(
    "--trust",
    metavar="MODULE",
    multiple=True,
    expose_value=False,
    callback=lambda ctx, param, modules: user_code.allow(modules),
    help="Let someone else's run or snapshot run this module's code; may be repeated.",
)
env = click.option(
    "--env",
    metavar="ID",
    callback=_named,
    help="A Gymnasium or Gym id, an Atari game, or module:callable.",
)
model = click.option("--model", metavar="NAME", help="The model, if an old file does not say.")
seed = click.option("--seed", type=WHOLE, help="The seed; 0 unless a config gives one.")
steps = click.option("--steps", type=COUNT, help="Stop at this many agent steps in all.")
iterations = click.option("--iterations", type=COUNT, help="Stop at this many iterations in all.")
overrides = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_overrides,
    help="Change a setting; may be repeated.",
)
workers = click.option("--workers", type=COUNT, help="Cores to use; by default all that it may.")
device = click.option(
    "--device", type=click.Choice(["cpu", "gpu"]), default="cpu", help="Where the networks run."
)
ray = click.option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster.")
strict_pins = click.option(
    "--strict-pins", is_flag=True, help="Refuse versions other than the config's."
)
sample = click.option(
    "--sample/--deterministic",
    default=None,
    help="Sample actions, or take the likeliest. By default, as its published score was played.",
)
max_steps = click.option("--max-steps", type=COUNT, help="Cut each episode at this many steps.")
generation = click.option("--generation", type=WHOLE, help="Take this generation of a run.")
offspring = click.option(
    "--offspring", metavar="N", help="Replay this offspring of --generation, or: elite, centre."
)

experiment = together(algo, env, seed, overrides, steps, iterations)
resources = together(workers, device, ray, strict_pins)


def print_json(content: Any) -> None:
    click.echo(json.dumps(content, default=asdict))


def stdout_kept_clean() -> AbstractContextManager[object]:
    """A user's environment may print; standard output belongs to the result."""
    return redirect_stdout(sys.stderr)


@contextmanager
def if_stopped(advice: str | Callable[[], str]) -> Iterator[None]:
    """Says how to go on, should a signal end the block."""
    try:
        yield
    except STOPS as stop:
        stop.add_note(advice if isinstance(advice, str) else advice())
        raise
