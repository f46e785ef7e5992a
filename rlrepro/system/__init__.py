"""Processes, signals, clusters, users' code, and the loading of TensorFlow."""

from importlib.util import find_spec

from rlrepro.errors import InputError

if not find_spec("fcntl"):
    raise InputError(
        "rlrepro needs Linux or macOS; on Windows, install it inside WSL 2: "
        "https://learn.microsoft.com/windows/wsl/install"
    )
