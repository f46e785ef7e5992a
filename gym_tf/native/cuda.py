"""The GPU's kernels for the indexed ops: a library of its own, built where nvcc exists.

Once it is loaded, the ops of `ops.py` run on a GPU like any of TensorFlow's own.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from logging import getLogger
from pathlib import Path
from typing import Literal

from rlrepro.errors import InputError, MachineError, RunError, install_extra
from rlrepro.gym_tf.native.backend import backend, compiled_ops
from rlrepro.gym_tf.native.build import BuildError, Unit, build_library, tensorflow_unit
from rlrepro.gym_tf.native.cuda_check import check_kernels
from rlrepro.system.processes import Workers
from rlrepro.system.runtime import select_device, tf

KernelStatus = Literal["absent", "compiled", "checked"]

# Only the multiply-adds that the source asks for are fused, as on the CPU.
NVCC_FLAGS = ("-std=c++17", "-O3", "--fmad=false")
_SYSTEM_NVCC = "/usr/local/cuda/bin/nvcc"
_WITHOUT_A_GPU = 80  # the compute capability that is compiled for, in tenths
_USE_PORTABLE = (
    "set RLREPRO_BACKEND=portable for TensorFlow's own GPU kernels, which are slower and not "
    "exactly repeatable"
)
_loading = threading.Lock()


def kernel_status() -> KernelStatus:
    """For `doctor`. What keeps a machine with nvcc or a GPU from more is logged."""
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    status: KernelStatus = "absent"
    try:
        if (has_gpu or find_nvcc()) and backend() == "native":
            load_kernels()
            status = "compiled"
            if has_gpu:
                # This process has hidden its GPUs, and should outlive a kernel that crashes.
                with closing(Workers(_check_every_gpu, [()])):
                    status = "checked"
    except (InputError, RunError, OSError) as error:
        getLogger(__name__).warning("CUDA kernel: %s", error)
    return status


def trusted_gpus() -> list[str]:
    """The names of the visible GPUs, on each of which the kernels have passed their check."""
    devices = [device.name for device in tf.config.list_logical_devices("GPU")]
    if not devices:
        raise InputError("--device gpu: TensorFlow sees no GPU; run `rlrepro doctor`")
    # Otherwise the plain twins round their operands to 10 bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if backend() == "native":
        try:
            load_kernels()
            for device in devices:
                check_kernels(device)
        except RunError as error:
            remedy = f"Or use --device cpu, or {_USE_PORTABLE}"
            raise MachineError(f"--device gpu: {error}. {remedy}") from error
    return devices


def load_kernels() -> Path:
    """Needs no driver: CUDA's runtime looks for one at the first launch."""
    with _loading:
        return _load()


def load_kernels_for_any_gpu() -> None:
    """For ops that a user's program places. Without a kernel they would leave the GPU unseen."""
    if tf.config.get_visible_devices("GPU") and backend() == "native":
        try:
            load_kernels()
        except RunError as error:
            raise MachineError(f"{error}. Or hide the GPU, or {_USE_PORTABLE}") from error


def find_nvcc() -> str | None:
    """In $CUDA_HOME, or else the machine's own toolkit, or else the wheel in the `gpu` extra."""
    home = os.environ.get("CUDA_HOME")
    wheels = [f"{folder}/nvidia/cu13/bin/nvcc" for folder in sys.path if folder]
    places = [f"{home}/bin/nvcc"] if home else ["nvcc", _SYSTEM_NVCC, *wheels]
    return next(filter(None, map(shutil.which, places)), None)


def architecture_flags(capabilities: Iterable[int], known: Iterable[int]) -> list[str]:
    """Machine code for each GPU. For one newer than nvcc, the driver translates nvcc's newest."""
    targets, known = set(), sorted(known)
    for capability in capabilities:
        if capability < known[0]:
            raise BuildError(
                f"this nvcc no longer compiles for compute capability {capability / 10}; "
                "set CUDA_HOME to CUDA 12"
            )
        nearest = max(number for number in known if number <= capability)
        targets.add((nearest, "sm" if nearest == capability else "compute"))
    return [f"-gencode=arch=compute_{n},code={kind}_{n}" for n, kind in sorted(targets)]


@cache
def _load() -> Path:
    compiled_ops()  # declares the ops
    library = _build()
    try:
        tf.load_op_library(str(library))
    except tf.errors.OpError as error:
        problem = error.message.splitlines()[0]
        raise BuildError(f"{library} does not load ({problem}); check CUDA_HOME") from error
    return library


def _build() -> Path:
    if not (nvcc := find_nvcc()):
        raise BuildError(f"there is no nvcc; run {install_extra('gpu')}, or set CUDA_HOME")
    known = map(int, re.findall(r"compute_(\d+)\b", _ask(nvcc, "--list-gpu-arch")))
    targets = architecture_flags(_capabilities() or [_WITHOUT_A_GPU], known)
    command = (nvcc, *NVCC_FLAGS, *targets, "-Xcompiler=-fPIC,-fvisibility=hidden")
    # nvcc may be a link or a script, so it is asked where its libraries lie.
    plan = _ask(nvcc, "--dryrun", "-c", "kernels.cu")
    folders = shlex.split(" ".join(re.findall(r"^#\$ LIBRARIES=(.*)", plan, re.MULTILINE)))
    folders += [folder.removesuffix("64") for folder in folders]  # the wheel has lib, not lib64
    # CUDA's runtime goes in whole and hidden, ahead of TensorFlow's library. That library has
    # stubs of the same names, for another CUDA release, to which our calls would silently bind.
    runtime = ["-lcudart_static", "-Wl,--exclude-libs,ALL", "-ldl", "-lpthread", "-lrt"]
    units = [tensorflow_unit("layers/cuda/ops.cc"), Unit("layers/cuda/kernels.cu", command)]
    return build_library("cuda", units, [*folders, *runtime])


def _ask(nvcc: str, *arguments: str) -> str:
    try:
        return subprocess.check_output([nvcc, *arguments], stderr=subprocess.STDOUT, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BuildError(f"{nvcc} does not run; set CUDA_HOME to CUDA 12 or later") from error


def _capabilities() -> list[int]:
    gpus = tf.config.list_physical_devices("GPU")
    details = map(tf.config.experimental.get_device_details, gpus)
    pairs = [found["compute_capability"] for found in details if "compute_capability" in found]
    return [10 * major + minor for major, minor in pairs]


def _check_every_gpu() -> list[str]:
    select_device("gpu")
    return trusted_gpus()
