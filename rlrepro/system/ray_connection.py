"""The way into an existing Ray cluster. Ray is imported only once an address is given."""

import logging
import os
import re
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from rlrepro.errors import InputError, install_extra
from rlrepro.system.runtime import stderr_muted

_KNOCK_SECONDS = 5
_JOIN_SECONDS = 18  # Ray by itself would go on trying for minutes
_REMEDY = (
    "check the address, that this machine is one of the cluster's nodes, and that RAY_AUTH_MODE "
    "and the token are the cluster's"
)


@contextmanager
def connection(address: str) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller made is used, and left open."""
    head = None if address == "auto" else _host_and_port(address)
    if find_spec("ray") is None:
        raise InputError(f"--ray needs Ray; run {install_extra('ray')}")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if head:
        _knock(address, head)
    ray = import_module("ray")
    if ray.is_initialized():
        yield ray
        return
    _join(ray, address)
    try:
        yield ray
    finally:
        ray.shutdown()


def first_sentence(error: BaseException) -> str:
    return re.split(r"\.\s|\.$|\n", str(error).strip())[0] or type(error).__name__


def _host_and_port(address: str) -> tuple[str, int]:
    """Ray would take "local" as an order to start a cluster, and "ray://" for a slow proxy."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"--ray {address}: not a cluster's address; give the HOST:PORT of its head, or auto"
    )


def _knock(address: str, head: tuple[str, int]) -> None:
    try:
        socket.create_connection(head, _KNOCK_SECONDS).close()
    except OSError as error:
        raise InputError(
            f"--ray {address}: the cluster is unreachable ({error.strerror or error}); "
            "check the address, and that `ray start --head` runs there"
        ) from error


def _join(ray: Any, address: str) -> None:
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    # Off the main thread Ray can be given up on, and it leaves our signal handlers alone.
    try:
        with stderr_muted():  # its C++ side logs every attempt, whatever the level
            threading.Thread(target=join, name="ray.init", daemon=True).start()
            joined.result(_JOIN_SECONDS)
    except Exception as error:
        cause = first_sentence(error) if joined.done() else f"no answer in {_JOIN_SECONDS} s"
        raise InputError(
            f"--ray {address}: the cluster is unreachable ({cause}); {_REMEDY}"
        ) from error
