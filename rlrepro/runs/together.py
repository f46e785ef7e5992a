"""Whole trainings side by side, here or on a cluster, for `verify` and `sweep`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Protocol, TypeVar

import numpy as np

from rlrepro.core.compiler import Compiler
from rlrepro.core.seeds import generator, normals
from rlrepro.errors import InputError, RunError
from rlrepro.files import PARTIAL_PREFIX, writing
from rlrepro.gym_tf.native import ops
from rlrepro.gym_tf.native.backend import backend
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.resources import Resources
from rlrepro.streams import say, watched
from rlrepro.system import signals
from rlrepro.system.pool import Facts, Pool, ProcessPool
from rlrepro.system.ray_node import checksum
from rlrepro.system.ray_pool import RayPool
from rlrepro.system.runtime import tf

SAVING_SECONDS = 25.0  # schedulers allow about 30 between their signal and the kill


class Run(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def folder(self) -> RunFolder: ...


AnyRun = TypeVar("AnyRun", bound=Run)
Result = TypeVar("Result")


def train_together(
    train: Callable[[AnyRun, Resources], Result],
    runs: Sequence[AnyRun],
    resources: Resources,
    *,
    env: str,
    out: Path,
) -> list[Result]:
    """`train(run, its share of the resources)` for each, in order. An exception ends them all.

    A process takes one run after another, so it imports TensorFlow once. `env` is an environment
    that this process alone may have defined. A cluster's nodes must share the folder `out`; a call
    that is lost with its node is made again, so it should go on from what it finds there.
    """
    each = _share(resources, max(sum(not _is_trained(run) for run in runs), 1))
    processes = min(_most_at_once(resources), len(runs))
    with ExitStack() as stack:
        if visible := resources.progress and not each.progress:
            say(f"training {len(runs)} runs")
        # Several processes cannot share one line, so their logs are read instead.
        stack.enter_context(watched(lambda: _status(runs), visible))
        pool: Pool
        if address := resources.ray_address:
            service = _Trainings(train, runs, each, stack.enter_context(_token_in(out)))
            pool = RayPool(address, service, env=env, cores=each.cores, most_workers=len(runs))
        elif processes > 1:
            stack.enter_context(signals.handled())
            service = _Trainings(train, runs, each)
            pool = ProcessPool(service, processes, env=env, saving_seconds=SAVING_SECONDS)
        else:
            return [train(run, each) for run in runs]
        with closing(pool):
            results = dict(pool.results([(position,) for position in range(len(runs))]))
    return [results[position] for position in range(len(runs))]


def _most_at_once(resources: Resources) -> int:
    """One run fills a GPU, and sizes its batches by the memory that it finds free."""
    return 1 if resources.device == "gpu" else resources.cores


def _share(resources: Resources, runs: int) -> Resources:
    """What each of so many runs gets. Only one that runs alone shows its own progress."""
    if resources.ray_address:
        return replace(resources, workers=resources.workers or 1, ray_address=None, progress=False)
    at_once = min(_most_at_once(resources), runs)
    alone = resources.progress and at_once == 1
    return replace(resources, workers=resources.cores // at_once, progress=alone)


def _is_trained(run: Run) -> bool:
    return run.folder.exists() and run.folder.is_finished()


def _status(runs: Sequence[Run]) -> str:
    trained, running = 0, []
    for run in runs:
        with suppress(InputError, OSError):  # another process is writing it
            if _is_trained(run):
                trained += 1
            elif row := next(run.folder.rows_from_the_end(), None):
                running.append(f"{run.label} at {row['steps']:,} steps")
    return "; ".join([f"{trained} of {len(runs)} runs trained", *running])


@dataclass
class _Trainings:
    """The pool's service."""

    train: Callable[[Any, Resources], Any]
    runs: Sequence[Run]
    resources: Resources
    token: Path | None = None

    def probe(self) -> Facts:
        """A run may use any of our own kernels, XLA's and NumPy's."""
        if self.token and not self.token.exists():
            raise RunError(f"it does not see the driver's files in {self.token.parent}")
        x, w = normals(generator(0, "probe"), (2, 64, 64))
        with closing(Compiler()) as compiler:
            compiled = compiler(lambda x, w: tf.reduce_sum(tf.tanh(x @ w), 1))(x, w)
        indexed = ops.indexed_matmul(x[None], w[None], np.zeros(1, np.int32))
        results = indexed, compiled, np.tanh(np.einsum("ij,jk", x, w))
        return {"backend": backend(), "checksum of kernel results": checksum(*results)}

    def start(self, threads: int) -> None:
        pass

    def call(self, position: int) -> Any:
        with signals.delayed(0):
            return self.train(self.runs[position], self.resources)


@contextmanager
def _token_in(folder: Path) -> Iterator[Path]:
    """A file by which a node can tell the driver's folder from one of the same name."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        token = NamedTemporaryFile(prefix=PARTIAL_PREFIX, dir=folder.absolute())  # noqa: SIM115
    with token:
        yield Path(token.name)
