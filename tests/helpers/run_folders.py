"""Comparing run folders, and running the command line in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import rlrepro
from rlrepro.core.policy import weights_sha256
from support import HELPERS, ROOT


def record(folder):
    """All that a run leaves, except for its timings."""
    rows = [
        {
            key: value
            for key, value in row.items()
            if "time" not in key.lower() and "second" not in key
        }
        for row in folder.metrics()
    ]
    weights = [weights_sha256(rlrepro.load_policy(path)) for path in (folder.best, folder.last)]
    return rows, weights, list(folder.snapshots()), list(folder.clouds())


def files_in(path):
    """Each file's bytes and time of writing."""
    files = (file for file in path.rglob("*") if file.is_file() and file.name != ".lock")
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def rlrepro_command(*arguments):
    return [sys.executable, "-m", "rlrepro", *map(str, arguments)]


def environment(**changes):
    """In which a child finds rlrepro and the helpers."""
    return os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{HELPERS}"} | changes


@contextmanager
def job(command, cwd=None, **variables):
    """A process group of its own, as a scheduler starts one."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell's background jobs inherit an ignored SIGINT, and nohup's an ignored SIGHUP.
        preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (1, 2)],
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process, seconds=900):
    """Or until the process ends."""
    deadline = time.monotonic() + seconds
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
