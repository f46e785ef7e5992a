"""Returns from a TensorBoard event file."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from rlrepro.errors import InputError, suggest
from rlrepro.results.logs import writers
from rlrepro.results.logs.writers import LogOptions, NoReturns, Series

OWN_STEP = "step"  # what --step-column calls the step that every event has
# Parallel environments log their episodes out of turn, but by no more than this share of the run.
_OUT_OF_TURN = 0.05
_RLLIB_PREFIX = "ray/tune/"
_TELLING = "return", "rew", "step", "Step", "hyperparameters"  # one is in every tag that we know
# In bytes. A record is its length, that length's checksum, its content, and the content's checksum.
_LENGTH, _CHECKSUM, _FRAME = 8, 4, 12
_BLOCK = 2**16

Scalars = dict[str, np.ndarray]  # by tag, [2, N]: the events' own steps, and its values


def read_events(path: Path, options: LogOptions) -> Series:
    scalars, settings = _contents(path, *_TELLING, options.tag, options.step_column)
    writer, tag = writers.writer_of(scalars) or (None, None)
    if options.tag:
        tag = options.tag.removeprefix(_RLLIB_PREFIX)
    if tag is None or tag not in scalars:
        everything, _ = _contents(path)
        if tag and everything:
            raise writers.lacking(path, "--tag", tag, everything)
        raise NoReturns(f"{path}: {_why_no_returns(everything)}")

    own_steps, returns = scalars[tag]
    is_mean = writers.is_mean(tag)
    if (fault := writers.first_fault(returns, is_mean)) is not None:
        raise InputError(
            f"{path}: {tag} is {returns[fault]} at step {own_steps[fault]:.0f}; "
            "name a tag with finite returns with --tag"
        )
    step_tag = _step_tag(path, scalars, writer, options.step_column)
    steps = own_steps if step_tag is None else _at(own_steps, scalars[step_tag])
    known = np.isfinite(returns) & np.isfinite(steps)
    if not known.any():
        raise NoReturns(f"{path}: no episode has been logged; name a log that holds some")
    _refuse_a_restart(path, own_steps, is_mean)
    _refuse_a_restart(path, steps[known], is_mean)
    order = np.argsort(steps[known], kind="stable")
    return Series(
        path=path,
        writer=writer.name if writer else "event file",
        step_column=step_tag or OWN_STEP,
        return_column=tag,
        is_mean=is_mean,
        steps=steps[known][order],
        returns=returns[known][order],
        env=settings.get("env_id"),
        experiment=settings.get("exp_name"),
    )


def _why_no_returns(scalars: Scalars) -> str:
    if "episode_reward" in scalars:
        return (
            "Stable-Baselines 2's episode_reward is the learner's reward, which may be clipped or "
            "scaled; name the run's Monitor files, or add --tag episode_reward if it is raw"
        )
    if not scalars:
        return "no value has been logged; name a log that holds some"
    return f"no tag is known as a return; name one with --tag ({suggest('return', scalars)})"


def _step_tag(
    path: Path, scalars: Scalars, writer: writers.Writer | None, flag: str | None
) -> str | None:
    """None for the events' own step."""
    if flag:
        flag = flag.removeprefix(_RLLIB_PREFIX)
        if flag not in scalars and flag != OWN_STEP:
            raise writers.lacking(path, "--step-column", flag, [OWN_STEP, *_contents(path)[0]])
        return None if flag == OWN_STEP else flag
    if writer is None or writer.events_count_steps:
        return None
    if found := writers.spelt_as(scalars, writer.steps):
        return found[0]
    raise InputError(
        f"{path}: the events of {writer.name} count writes, and these lack {writer.steps[0]}; "
        f"name the steps' tag with --step-column, which is {OWN_STEP} for the events' own count"
    )


def _at(own_steps: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = dict(points.T.tolist())
    return np.array([values.get(step, np.nan) for step in own_steps.tolist()])


def _refuse_a_restart(path: Path, steps: np.ndarray, of_means: bool) -> None:
    reached = np.maximum.accumulate(steps)
    fell = reached - steps > (0 if of_means else _OUT_OF_TURN * reached[-1])
    if fell.any():
        raise InputError(
            f"{path}: the steps fall from {reached[fell][0]:,.0f} to {steps[fell][0]:,.0f}, so it "
            "holds two runs, or one that was counted anew; log each run into a folder of its own, "
            "or name a tag that counts on with --step-column"
        )


def _contents(path: Path, *mentioning: str | None) -> tuple[Scalars, dict[str, str]]:
    """The scalars by their tag, and the table of settings that CleanRL writes."""
    from tensorboard.util.tensor_util import make_ndarray

    scalars: dict[str, array[float]] = defaultdict(lambda: array("d"))
    settings: dict[str, str] = {}
    for event in _events(path, filter(None, mentioning)):
        for value in event.summary.value[:]:  # protobuf iterates far more slowly than a list
            if value.HasField("simple_value"):
                scalars[value.tag].fromlist([event.step, value.simple_value])
            elif value.tag.startswith("hyperparameters"):
                text = b"".join(value.tensor.string_val).decode(errors="replace")
                settings |= dict(re.findall(r"^\|(\w+)\|([\w/:.-]+)\|$", text, re.MULTILINE))
            elif value.HasField("tensor") and _is_scalar(value.tensor):
                scalars[value.tag].fromlist([event.step, make_ndarray(value.tensor).item()])
    return {
        tag.removeprefix(_RLLIB_PREFIX): np.reshape(pairs, (-1, 2)).T
        for tag, pairs in scalars.items()
    }, settings


def _is_scalar(tensor: Any) -> bool:
    return not tensor.string_val and all(axis.size == 1 for axis in tensor.tensor_shape.dim)


def _events(path: Path, words: Iterable[str]) -> Iterator[Any]:
    """Only those that hold one of the words are parsed, since most hold other values."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    pattern = "|".join(re.escape(word.removeprefix(_RLLIB_PREFIX)) for word in words)
    mentions = re.compile(pattern.encode()).search
    try:
        for records in _records(path):
            yield from map(Event.FromString, filter(mentions, records))
    except DecodeError:
        raise _damaged(path) from None


def _records(path: Path) -> Iterator[list[bytes]]:
    """In blocks. TensorBoard's own reader either imports TensorFlow or is many times slower.

    A last record that is not whole is left out: the program is still writing it, or was killed.
    """

    @cache
    def length_in(frame: bytes) -> int:
        if _checksums([frame[:_LENGTH]]) != frame[_LENGTH:]:
            raise _damaged(path)
        return int.from_bytes(frame[:_LENGTH], "little")

    rest = b""
    with path.open("rb") as file:
        while block := file.read(max(_BLOCK, len(rest))):
            data, records, checksums = rest + block, [], []
            position, size = 0, len(data)
            while (start := position + _FRAME) <= size:
                end = start + length_in(data[position:start])
                if (following := end + _CHECKSUM) > size:
                    break
                records.append(data[start:end])
                checksums.append(data[end:following])
                position = following
            if _checksums(records) != b"".join(checksums):
                raise _damaged(path)
            yield records
            rest = data[position:]


def _checksums(contents: list[bytes]) -> bytes:
    """TFRecord's: CRC-32C, rotated and offset."""
    crc = np.fromiter(map(google_crc32c.value, contents), "<u4", len(contents))
    return ((crc >> 15 | crc << 17) + np.uint32(0xA282EAD8)).tobytes()


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: damaged, or no TensorBoard event file; use another copy")
