"""Compiles the ops against the TensorFlow that is installed, once, into the cache."""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path

import numpy as np
from filelock import FileLock

from rlrepro.errors import RunError
from rlrepro.files import cache_root, writable_cache, write_atomically
from rlrepro.system.runtime import tf

SOURCES = Path(__file__).parent / "src"
HAS_FIXED_TARGET = (sys.platform, platform.machine()) == ("linux", "x86_64")  # see src/exact/

_INCLUDE = re.compile(r'#include "(.+)"')
_COMMON = ("-std=c++17", "-fPIC", "-DNDEBUG")
# Only the multiply-adds that the source asks for are fused, or bits would vary with the compiler.
_ARITHMETIC = ("-O3", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno")
_PLAIN_SOURCES = (
    "common/threads.cc",
    "emulator/emulator.cc",
    "emulator/frames.cc",
    "emulator/rollout.cc",
    "layers/actor.cc",
    "learner/convolution.cc",
    "learner/network.cc",
    "learner/patches.cc",
)
_X86_INSTRUCTIONS = {"avx2": ("-mavx2", "-mfma"), "avx512": ("-mavx512f", "-mfma")}


class BuildError(RunError):
    """One line: the cause, and the remedy."""


@dataclass(frozen=True)
class Unit:
    """One object file: `command`, then `-c source`."""

    source: str
    command: tuple[str, ...]


def find_compiler() -> tuple[str, ...]:
    """$CXX, or else the first of the usual compilers."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["c++"], ["clang++"]]:
        if shutil.which(command[0]):
            return tuple(command)
    if chosen:
        raise BuildError(f"CXX is '{chosen[0]}', which is not a program; set it to a C++ compiler")
    raise BuildError("there is no C++ compiler; install one (apt install g++), or set CXX")


def version_of(compiler: Sequence[str]) -> str:
    try:
        done = subprocess.run([*compiler, "--version"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BuildError(
            f"the compiler '{shlex.join(compiler)}' does not run; install one, or set CXX"
        ) from error
    return done.stdout.decode(errors="replace").strip()


def tensorflow_unit(source: str) -> Unit:
    """For a file that includes TensorFlow's headers, and so holds no inner loops."""
    flags = (*_COMMON, "-O1", "-w", "-ffp-contract=off", *tf.sysconfig.get_compile_flags())
    return Unit(source, (*find_compiler(), *flags))


def xla_unit(source: str) -> Unit:
    """For a file that includes XLA's headers, which are so large that it is not optimised."""
    external = Path(tf.sysconfig.get_include(), "external")
    folders = (external / name for name in ("highwayhash", "farmhash_archive/src", "XNNPACK"))
    return Unit(source, (*tensorflow_unit(source).command, "-O0", *(f"-I{f}" for f in folders)))


def arithmetic_unit(source: str, *flags: str) -> Unit:
    return Unit(source, (*find_compiler(), *_COMMON, *_ARITHMETIC, "-fvisibility=hidden", *flags))


def kernel_units(source: str) -> list[Unit]:
    """One for each instruction set, so that a library runs on any CPU that shares the cache."""
    wider = _X86_INSTRUCTIONS if platform.machine() == "x86_64" else {}
    return [
        arithmetic_unit(source, *flags, f"-DINSTRUCTIONS={name}")
        for name, flags in {"generic": (), **wider}.items()
    ]


def build_ops() -> Path:
    """The library of the layers, the learner, exact programs and Atari."""
    units = [
        tensorflow_unit("all_ops.cc"),
        *([xla_unit("exact/program.cc")] if HAS_FIXED_TARGET else []),
        *map(arithmetic_unit, _PLAIN_SOURCES),
        *kernel_units("layers/kernels.cc"),
        *kernel_units("learner/kernels.cc"),
    ]
    return build_library("ops", units, ["-ldl", "-pthread"])


def build_physics() -> Path:
    """The library of MuJoCo's ops. It is apart, since MuJoCo is optional."""
    import mujoco

    wheel, numpy = Path(mujoco.__file__).parent, Path(np.__file__).parent
    if not (engine := next(wheel.glob("libmujoco.*"), None)):
        raise BuildError(f"{wheel} holds no libmujoco; install MuJoCo from its wheel")
    headers = f"-I{wheel / 'include'}", f"-I{np.get_include()}", f"-DNUMPY={np.__version__}"
    units = [
        tensorflow_unit("physics/ops.cc"),
        arithmetic_unit("physics/simulation.cc", *headers),
        *map(arithmetic_unit, ("physics/control.cc", "layers/actor.cc", "common/threads.cc")),
        *kernel_units("layers/kernels.cc"),
    ]
    # The engine's file names its release, and importing mujoco has loaded it.
    libraries = [str(engine), str(numpy / "random" / "lib" / "libnpyrandom.a"), "-pthread"]
    return build_library("physics", units, libraries)


def build_library(name: str, units: Sequence[Unit], link_flags: Sequence[str] = ()) -> Path:
    """The cached library, compiled first if need be. `link_flags` go before TensorFlow's."""
    link_flags = [*link_flags, *tf.sysconfig.get_link_flags()]
    library = cache_root() / "native" / f"{name}-{_fingerprint(units, link_flags)}.so"
    if _is_intact(library):
        return library
    writable_cache("native")
    with FileLock(library.with_suffix(".lock")):
        if not _is_intact(library):  # another process may have built it while we waited
            getLogger(__name__).warning("compiling the native %s, once (about a minute)", name)
            content = _compile(units, link_flags, log=library.with_suffix(".log"))
            write_atomically(library, content)
            write_atomically(library.with_suffix(".sha256"), hashlib.sha256(content).hexdigest())
    return library


def _fingerprint(units: Sequence[Unit], link_flags: Sequence[str]) -> str:
    programs = {find_compiler(), *(unit.command[:1] for unit in units)}
    facts = [units, link_flags, sorted(map(version_of, programs)), platform.machine()]
    digest = hashlib.sha256(repr([*facts, tf.__version__, tf.version.GIT_VERSION]).encode())
    for source in sorted(_with_includes({unit.source for unit in units})):
        digest.update(source.encode() + (SOURCES / source).read_bytes())
    return digest.hexdigest()[:20]


def _with_includes(sources: set[str]) -> set[str]:
    text = "".join((SOURCES / source).read_text(encoding="utf-8") for source in sources)
    included = {name for name in _INCLUDE.findall(text) if (SOURCES / name).is_file()}
    return sources if included <= sources else _with_includes(sources | included)


def _is_intact(library: Path) -> bool:
    """Loading a truncated library would crash the process."""
    try:
        checksum = library.with_suffix(".sha256").read_bytes()
        return hashlib.sha256(library.read_bytes()).hexdigest().encode() == checksum
    except OSError:
        return False


def _compile(units: Sequence[Unit], link_flags: Sequence[str], log: Path) -> bytes:
    def run(*command: str | Path) -> None:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode != 0:
            write_atomically(log, f"{shlex.join(map(str, command))}\n".encode() + done.stdout)
            raise BuildError(f"compiling failed (see {log}); mend the compiler, or set CXX")

    with tempfile.TemporaryDirectory(prefix="rlrepro-build-") as scratch:
        objects = [Path(scratch, f"{number}.o") for number in range(len(units))]
        commands = [
            (*unit.command, f"-I{SOURCES}", "-c", SOURCES / unit.source, "-o", target)
            for unit, target in zip(units, objects, strict=True)
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda command: run(*command), commands))
        library = Path(scratch, "library.so")
        run(*find_compiler(), "-shared", *_linker(), *objects, *link_flags, "-o", library)
        return library.read_bytes()


def _linker() -> list[str]:
    # Against TensorFlow's library, gold takes 2 s where the default linker takes 13.
    return ["-fuse-ld=gold"] if sys.platform == "linux" and shutil.which("ld.gold") else []
