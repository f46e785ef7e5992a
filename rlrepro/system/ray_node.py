"""What runs on a node of a cluster, and the facts in which a node must agree with the driver."""

import os
import pickle
import platform
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from rlrepro.system import source, user_code
from rlrepro.system.failures import portable
from rlrepro.system.pool import Facts, Service

_PACKAGES = ("rlrepro", "tensorflow", "numpy", "gymnasium", "ale_py", "mujoco", "Box2D")


def packed(service: Service, env: str | None) -> bytes:
    """`env` is an environment that this process alone may have defined."""
    return cloudpickle.dumps((service, user_code.export(env or "")))


class ServiceActor:
    """A worker process. Its methods answer (error, value), since Ray would wrap a raised error."""

    def __init__(self) -> None:
        self._fetching = threading.Lock()
        self._listing: Any = None  # the reference to the shared values' own references
        self._references: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}

    def prepare(self, service: bytes, folder: str, threads: int, examine: bool) -> tuple:
        """The value is the node's facts, if they are asked for."""

        def work() -> Facts | None:
            with suppress(OSError):  # a node need not have the driver's working folder
                os.chdir(folder)
            self._service, defined = pickle.loads(service)
            user_code.adopt(defined)
            found = facts(self._service) if examine else None
            self._service.start(threads)
            return found

        return _answer(work)

    def call(self, shared: list[Any], *request: Any) -> tuple:
        return _answer(lambda: self._service.call(*request, **self._fetched(shared[0])))

    def _fetched(self, listing: Any) -> dict[str, Any]:
        import ray

        with self._fetching:
            if self._listing is None or listing != self._listing:
                for name, reference in ray.get(listing).items():
                    if name not in self._references or reference != self._references[name]:
                        self._references[name], self._shared[name] = reference, ray.get(reference)
                self._listing = listing
            return self._shared


def facts(service: Service) -> Facts:
    """The causes of a difference come before its effects."""
    with threadpool_limits(1, user_api="blas"):
        results = service.probe()
    loaded = [name for name in _PACKAGES if name in sys.modules]
    return {
        "Python version": platform.python_version(),
        **{f"{name} version": str(sys.modules[name].__version__) for name in loaded},
        "checksum of rlrepro's source": source.sha256("rlrepro") or "",
        **results,
    }


def first_difference(node: Facts, driver: Facts) -> str | None:
    """A package that only one side has loaded plays no part in the work."""
    for name, expected in driver.items():
        if node.get(name, expected) != expected:
            return f"its {name} is {node[name]}, but the driver's is {expected}"
    return None


def checksum(*arrays: Any) -> str:
    return sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()[:12]


def _answer(work: Callable[[], Any]) -> tuple[Exception | None, Any]:
    try:
        return None, work()
    except Exception as error:
        return portable(error, f"a worker on {platform.node()}"), None
