"""Returns from a TensorBoard event file, without TensorFlow."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.errors import InputError, suggest
from rlrepro.results.verify.evidence.tables import LogFile

# CleanRL's, Stable-Baselines3's, and those of Stable-Baselines and openai/baselines.
RETURN_TAGS = ("charts/episodic_return", "rollout/ep_rew_mean", "episode_reward", "eprewmean")
_CLEANRL_ENV = re.compile(rb"\|env_id\|([\w/:.-]+)\|")
_FRAME = struct.Struct("<QI")  # a record's length, and the checksum of that length
_CHECKSUM_BYTES = 4


def read_events(path: Path, tag: str | None = None) -> LogFile | None:
    """None where the file has none of the tags."""
    from tensorboard.util.tensor_util import make_ndarray

    tags = (tag,) if tag else RETURN_TAGS
    points: dict[str, list[tuple[int, float]]] = {name: [] for name in tags}
    env = None
    for event in _events(path, "|".join(map(re.escape, (*tags, "|env_id|")))):
        for value in event.summary.value:
            if value.tag not in points:
                env = env or _CLEANRL_ENV.search(b"".join(value.tensor.string_val))
            elif value.HasField("simple_value"):
                points[value.tag].append((event.step, value.simple_value))
            elif value.HasField("tensor") and not value.tensor.string_val:
                points[value.tag].append((event.step, make_ndarray(value.tensor).mean()))
    found = next((name for name in tags if points[name]), None)
    if found is None:
        return None
    steps, returns = np.array(points[found], float).T
    if not (finite := np.isfinite(returns)).all():
        raise InputError(
            f"{path}: {found} is {returns[finite.argmin()]} at step {steps[finite.argmin()]:.0f}; "
            "name a tag with finite returns with --tag"
        )
    order = np.argsort(steps, kind="stable")  # parallel environments may log out of turn
    return LogFile(
        path=path,
        name=found,
        returns=returns[order],
        steps=steps[order],
        env=env and env[1].decode(),
    )


def missing_tag(paths: list[Path], tag: str | None) -> InputError:
    known = {v.tag for path in paths for event in _events(path, "") for v in event.summary.value}
    remedy = suggest(tag or "return", known) if known else "it holds no values at all"
    return InputError(
        f"{paths[0]}: no returns under {tag or ', '.join(RETURN_TAGS)}; "
        f"name their tag with --tag ({remedy})"
    )


def _events(path: Path, mentioning: str) -> Iterator[Any]:
    """Only those whose bytes match a pattern are parsed, since most hold other values."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    mentions = re.compile(mentioning.encode()).search
    try:
        yield from map(Event.FromString, filter(mentions, _records(path)))
    except DecodeError:
        raise _damaged(path) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a readable file") from error


def _records(path: Path) -> Iterator[bytes]:
    """TensorBoard's own reader either imports TensorFlow or sums every byte in Python."""
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

    left, sound = path.stat().st_size, set()
    with path.open("rb") as file:
        while len(frame := file.read(_FRAME.size)) == _FRAME.size:
            length, checksum = _FRAME.unpack(frame)
            if frame not in sound and masked_crc32c(frame[:8]) != checksum:
                raise _damaged(path)
            sound.add(frame)
            left -= _FRAME.size + length + _CHECKSUM_BYTES
            if left < 0:  # the program is still writing it, or was killed
                return
            yield file.read(length + _CHECKSUM_BYTES)[:length]


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: damaged, or no TensorBoard event file; use another copy")
