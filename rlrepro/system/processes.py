"""Worker processes that each hold one object and run its methods.

They are fresh interpreters, since forking TensorFlow is unsafe and `multiprocessing` would run the
user's script again. Each leads a process group that dies with the parent, however that ends.
A scheduler signals every process of a job, so they leave stopping to the parent.
"""

import fcntl
import math
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from rlrepro import streams
from rlrepro.errors import MachineError, RunError
from rlrepro.system import signals, user_code
from rlrepro.system.failures import portable

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; from rlrepro.system.processes import serve; "
    "serve(int(sys.argv[1]), int(sys.argv[2]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LIVENESS_MILLISECONDS = 200
_GRACE_SECONDS = 2.0


class Workers:
    """Worker i holds `factory(*arguments[i])`. Any failure closes them all, and is then raised.

    `env` is the canonical id of the environment that they will make: it names them in errors, and
    its definition goes with them where importing would not find it.
    """

    def __init__(
        self, factory: Callable[..., Any], arguments: Sequence[tuple], env: str | None = None
    ) -> None:
        self._label = f"environment {env}: a worker process" if env else "a worker process"
        self._workers: list[_Worker] = []
        self._finalizer = weakref.finalize(self, _stop, self._workers)
        try:
            defined = user_code.export(env or "")
            with signals.blocked():
                self._workers.extend(_Worker() for _ in arguments)
            for index, own in enumerate(arguments):
                self._send(index, cloudpickle.dumps((defined, factory, own)))
            for index in range(len(arguments)):
                self.result(index)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._workers)

    def submit(self, index: int, method: str, *arguments: Any) -> None:
        """Start a call. Take its `result` before giving that worker anything large."""
        self._send(index, pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL))

    def ready(self, indices: Iterable[int]) -> list[int]:
        """Wait until at least one of these workers has an answer, or has died."""
        by_descriptor = {self._workers[index].connection.fileno(): index for index in indices}
        poll = select.poll()
        for descriptor in by_descriptor:
            poll.register(descriptor, select.POLLIN)
        while not (events := poll.poll(_LIVENESS_MILLISECONDS)):
            # A dead worker's own children can hold its connection open.
            for index, worker in enumerate(self._workers):
                if worker.process.poll() is not None:
                    raise self._death(index)
        return sorted(by_descriptor[descriptor] for descriptor, _ in events)

    def result(self, index: int) -> Any:
        """Wait for the answer to that worker's oldest call."""
        self.ready([index])
        worker = self._workers[index]
        try:
            error, value = pickle.loads(worker.connection.recv_bytes())
        except (EOFError, OSError):
            raise self._death(index) from None
        worker.unanswered -= 1
        if error is not None:
            self.close()
            error.add_note(f"In the worker process:\n{value}")
            raise error
        return value

    def pass_on_stop(self, seconds: float) -> None:
        """Signals the busy workers, and waits so long for them to end their calls."""
        busy = [w for w in self._workers if w.unanswered and not w.connection.closed]
        for worker in busy:
            worker.process.terminate()
        deadline = time.monotonic() + seconds
        for worker in busy:
            worker.connection.poll(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        self._finalizer()

    def _send(self, index: int, message: bytes) -> None:
        if not self._finalizer.alive:
            raise RunError(f"{self._label} was used after it had been closed")
        self._workers[index].unanswered += 1
        try:
            self._workers[index].connection.send_bytes(message)
        except OSError:
            raise self._death(index) from None

    def _death(self, index: int) -> RunError:
        process = self._workers[index].process
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        self.close()
        code = process.returncode
        if code >= 0:
            kind = MachineError if code - 128 in signals.STOP_SIGNALS else RunError
            return kind(f"{self._label} died with exit code {code}")
        death = f"{self._label} died of signal {-code} ({signal.strsignal(-code)})"
        if code == -signal.SIGKILL:
            return MachineError(f"{death}; the machine may be out of memory")
        return RunError(death)


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        their_lifeline, self.lifeline = Pipe(duplex=False)
        self.unanswered = 0
        with theirs, their_lifeline:
            descriptors = (theirs.fileno(), their_lifeline.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, descriptors), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard output belongs to --json
                env=os.environ | _ONE_THREAD,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C is for the parent alone
            )


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.connection.close()
    for worker in workers:
        # An idle worker closes its object and leaves. A busy one may never look up.
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(0 if worker.unanswered else _GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.process.pid, signal.SIGKILL)
        worker.process.wait()
        worker.lifeline.close()


def serve(descriptor: int, lifeline: int) -> None:
    """A worker's whole life."""
    _die_with_parent(lifeline)
    # Outside the terminal's foreground group, printing could otherwise stop this process.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    streams.forgive_stderr()
    sys.stdout = sys.stderr
    with suppress(KeyboardInterrupt), signals.handled(), signals.delayed(math.inf):
        signals.unblock()
        _answer_calls(Connection(descriptor))


def _answer_calls(connection: Connection) -> None:
    held: Any = None

    def answer(message: bytes) -> Any:
        nonlocal held
        if held is not None:
            method, arguments = pickle.loads(message)
            return getattr(held, method)(*arguments)
        defined, factory, arguments = pickle.loads(message)
        user_code.adopt(defined)
        held = factory(*arguments)
        return None

    with suppress(EOFError, OSError):
        while True:
            message = connection.recv_bytes()
            try:
                reply = pickle.dumps((None, answer(message)), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                reply = pickle.dumps((portable(error, "a worker process"), traceback.format_exc()))
            connection.send_bytes(reply)
    if hasattr(held, "close"):
        held.close()


def _die_with_parent(lifeline: int) -> None:
    """Only the parent holds the other end of `lifeline`, and it never writes."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel then kills this group even while native code holds the interpreter's lock.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
