"""Logs as other programs write them. RUN rises in a straight line to 2,200 at 1M steps."""

import json
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

RUN = [(10_000 * row, 22.0 * row) for row in range(1, 101)]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def table(name, header, rows, end="\n"):
    return write(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + end)


def monitor(name, episodes, env="Hopper-v4", began=0):
    header = json.dumps({"t_start": 1000.5 + began, "env_id": env})
    rows = ((score, length, 10.5 * n) for n, (score, length) in enumerate(episodes, 1))
    return table(name, f"#{header}\nr,l,t", rows)


def events(folder, points, number=1, settings=None, as_tensors=False):
    """`points` are pairs of a step and the scalars by tag; `settings` are CleanRL's table."""
    path = write(f"{folder}/events.out.tfevents.{number}", "")
    with path.open("wb") as file:
        first = Event(file_version="brain.Event:2")
        if settings:
            rows = [f"|{key}|{value}|" for key, value in settings.items()]
            text = make_tensor_proto(["\n".join(["|param|value|", "|-|-|", *rows])])
            first.summary.value.add(tag="hyperparameters/text_summary", tensor=text)
        RecordWriter(file).write(first.SerializeToString())
        for step, scalars in points:
            event = Event(step=step)
            for tag, x in scalars.items():
                value = {"tensor": make_tensor_proto(x)} if as_tensors else {"simple_value": x}
                event.summary.value.add(tag=tag, **value)
            RecordWriter(file).write(event.SerializeToString())
    return path
