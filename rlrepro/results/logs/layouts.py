"""Which columns of a table to read, by the names in its header."""

import re
from dataclasses import dataclass
from pathlib import Path

from rlrepro.errors import InputError
from rlrepro.results.logs import writers
from rlrepro.results.logs.writers import PLAIN, TENSORBOARD_EXPORT, LogOptions, NoReturns

KNOWN_NAMES = [
    name
    for writer in (*writers.WRITERS, TENSORBOARD_EXPORT, PLAIN)
    for name in (*writer.episodes, *writer.means, *writer.steps, *writer.lengths)
]
_WANDB_CHART = re.compile(r"(?P<run>.+) - (?P<metric>.+)__MIN", re.IGNORECASE)
_EXPORTED_TAG = re.compile(r"-tag-(.+?)( \(\d+\))?$")  # in the name of TensorBoard's download


@dataclass(frozen=True)
class Layout:
    writer: str
    metric: str  # the name of the returns
    is_mean: bool
    returns: dict[str | None, str]  # W&B's charts have a column for each run
    counts: list[str]  # if there are several, they must agree
    are_lengths: bool


def layout_of(path: Path, names: list[str], options: LogOptions) -> Layout:
    charted = [match for name in names if (match := _WANDB_CHART.fullmatch(name))]
    metrics = list(dict.fromkeys(match["metric"] for match in charted)) or names
    writer, metric = _returns(path, metrics, options.tag)
    is_mean = writers.is_mean(metric)
    if writer is TENSORBOARD_EXPORT:
        is_mean = _export_is_mean(path, options)
    returns: dict[str | None, str] = {
        match["run"]: match[0][: -len("__MIN")] for match in charted if match["metric"] == metric
    } or {None: metric}
    if missing := [name for name in returns.values() if name not in names]:
        raise InputError(f"{path}: W&B's export lacks its column {missing[0]!r}; export it again")

    # On a chart, W&B calls its own step "Step".
    calls = writers.spelt_as(names, ["Step" if charted else writers.WANDB_STEP])
    counts = _counts(path, names, writer, calls, options.step_column)
    for name in (*returns.values(), *counts):
        if names.count(name) > 1:
            raise InputError(f"{path}: two columns are called {name!r}; rename one")
    are_lengths = bool(writers.worded_as(counts, PLAIN.lengths))
    source = "W&B's export" if calls else writer.name
    return Layout(source, metric, is_mean, returns, counts, are_lengths)


def _returns(path: Path, names: list[str], tag: str | None) -> tuple[writers.Writer, str]:
    writer, column = writers.writer_of(names) or (PLAIN, None)
    own = writers.worded_as(names, PLAIN.episodes + PLAIN.means)
    if column is None and not own and (values := writers.spelt_as(names, TENSORBOARD_EXPORT.means)):
        writer, column = TENSORBOARD_EXPORT, values[0]
    if tag:
        found = writers.named(names, tag)
    elif column and writers.spelt_as(names, writer.steps + writer.lengths):
        found = [column]
    else:
        found = [column, *own] if column else own
    if len(found) > 1:
        raise writers.two_ways(path, "returns", found, "--tag")
    if not found and tag:
        raise writers.lacking(path, "--tag", tag, names)
    if not found:
        raise NoReturns(f"{path}: no column is known as a return; name one with --tag")
    return writer, found[0]


def _export_is_mean(path: Path, options: LogOptions) -> bool:
    """TensorBoard's download has the tag in its name alone, with _ for /."""
    match = _EXPORTED_TAG.search(path.stem)
    tag = [match[1].removeprefix("ray_tune_")] if match else []
    if tag and writers.is_no_return(tag[0]):
        raise InputError(f"{path}: an export of {tag[0]}, which is no return; export the returns")
    for writer in writers.WRITERS:
        counts_writes = writers.worded_as(tag, writer.means) and not writer.events_count_steps
        if counts_writes and not options.step_column:
            raise InputError(
                f"{path}: the events of {writer.name} may count writes; name the event files, "
                "or add --step-column Step if these are the environment's steps"
            )
        if writers.worded_as(tag, writer.episodes):
            return False
    return True


def _counts(
    path: Path, names: list[str], writer: writers.Writer, calls: list[str], flag: str | None
) -> list[str]:
    if flag:
        if found := writers.named(names, flag):
            return found
        raise writers.lacking(path, "--step-column", flag, names)
    others = [name for name in names if name not in calls]
    own = [] if writer is PLAIN else writers.spelt_as(others, writer.steps + writer.lengths)[:1]
    libraries = writers.spelt_as(others, (name for one in writers.WRITERS for name in one.steps))
    steps = list(dict.fromkeys(writers.worded_as(others, PLAIN.steps) + libraries))
    if found := own or steps or writers.worded_as(others, PLAIN.lengths):
        return found
    if calls:
        raise InputError(
            f"{path}: W&B's {calls[0]} counts the calls of wandb.log; export the environment's "
            f"steps too, or add --step-column {calls[0]} if the program gave them as `step`"
        )
    raise NoReturns(f"{path}: no column is known to count steps; name one with --step-column")
