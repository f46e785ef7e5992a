"""What runs on a node of a cluster, and the facts in which a node must agree with the driver."""

import os
import pickle
import platform
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

import rlrepro
from rlrepro.system import definitions
from rlrepro.system.failures import portable

_PACKAGES = ("rlrepro", "tensorflow", "numpy", "gymnasium", "ale_py", "mujoco", "Box2D")
_SOURCE_SUFFIXES = (".py", ".h", ".cc")

Facts = dict[str, str]


class Service(Protocol):
    """The work of a cluster. It is pickled, and each process on a node gets its own copy."""

    def probe(self) -> Facts:
        """Results of a little fixed work, by name. The driver runs this too."""

    def start(self, threads: int) -> None:
        """From now on, this many calls may run at once."""

    def call(self, *request: Any) -> Any: ...


def packed(service: Service, env: str | None) -> bytes:
    """`env` is an environment that this process alone may have defined."""
    return cloudpickle.dumps((service, definitions.definition(env or "")))


class ServiceActor:
    """A worker process. Its methods answer (error, value), since Ray would wrap a raised error."""

    def prepare(self, service: bytes, folder: str, threads: int, examine: bool) -> tuple:
        """The value is the node's facts, if they are asked for."""

        def work() -> Facts | None:
            with suppress(OSError):  # a node need not have the driver's working folder
                os.chdir(folder)
            self._service, defined = pickle.loads(service)
            definitions.adopt(defined)
            found = facts(self._service) if examine else None
            self._service.start(threads)
            return found

        return _answer(work)

    def call(self, *request: Any) -> tuple:
        return _answer(self._service.call, *request)


def facts(service: Service) -> Facts:
    """The causes of a difference come before its effects."""
    with threadpool_limits(1, user_api="blas"):
        results = service.probe()
    loaded = [name for name in _PACKAGES if name in sys.modules]
    return {
        "Python version": platform.python_version(),
        **{f"{name} version": str(sys.modules[name].__version__) for name in loaded},
        "checksum of rlrepro's source": _source_checksum(),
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


def _source_checksum() -> str:
    """Two commits can share a version number."""
    root = Path(rlrepro.__file__).parent
    paths = [
        Path(folder, name)
        for folder, _, names in os.walk(root, followlinks=True)
        for name in names
        if name.endswith(_SOURCE_SUFFIXES)
    ]
    return sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


def _answer(function: Any, *arguments: Any) -> tuple[Exception | None, Any]:
    try:
        return None, function(*arguments)
    except Exception as error:
        return portable(error, f"a worker on {platform.node()}"), None
