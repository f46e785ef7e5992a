"""What is installed and what works, with the remedy for whatever does not."""

import platform
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import rlrepro
from rlrepro.errors import RunError, install_extra, pip_install
from rlrepro.files import cache_root, writable_cache
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.native import backend, build, cuda
from rlrepro.gym_tf.native.backend import Backend
from rlrepro.runs.config import pins
from rlrepro.runs.folder.manifest import cpu_name
from rlrepro.system.machine import available_cores
from rlrepro.system.runtime import tf

_REQUIRED = ("tensorflow", "tf-keras", "numpy", "gymnasium", "ale-py", "h5py")
# The extra that installs each, and what needs it.
_OPTIONAL = {
    "mujoco": ("mujoco", "Humanoid and the other MuJoCo tasks"),
    "box2d": ("box2d", "LunarLander and BipedalWalker"),
    "ray": ("ray", "--ray"),
    "optuna": ("sweep", "`rlrepro sweep`"),
}


@dataclass
class Diagnosis:
    versions: dict[str, str | None]  # None where a package is absent
    cache: str
    backend: Backend | None = None  # None where nothing can run
    compiler: str | None = None
    instructions: str | None = None  # of the native kernels
    cuda_kernel: str = "absent"
    roms: int = 0  # games whose ROM is there and intact
    devices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # these stop runs
    notes: list[str] = field(default_factory=list)  # these limit or slow them


def diagnose() -> Diagnosis:
    """Builds the native ops, if that has not been done."""
    versions = {name: pins.installed_version(name) for name in (*_REQUIRED, *_OPTIONAL)}
    ours = {"rlrepro": rlrepro.__version__, "python": platform.python_version()}
    found = Diagnosis({**ours, **versions}, str(cache_root()))
    found.problems = [
        f"{name} is not installed; run {pip_install(name)}"
        for name in _REQUIRED
        if not versions[name]
    ]
    if not found.problems:
        for check in (_check_cache, _check_roms, _check_backend, _check_devices):
            try:
                check(found)
            except RunError as error:
                found.problems.append(str(error))
            except ImportError as error:
                cause = str(error).strip().partition("\n")[0]
                found.problems.append(f"a package does not load ({cause}); install it again")
                break
    pinned = {name: version for name, version in pins.shipped().items() if versions.get(name)}
    if differences := pins.differences(pinned):
        remedy = pip_install(*(f"{name}=={version}" for name, version in pinned.items()))
        found.notes.append(f"not as pinned: {'; '.join(differences)}; to be exact, run {remedy}")
    found.notes += [
        f"{name} is not installed; for {use}, run {install_extra(extra)}"
        for name, (extra, use) in _OPTIONAL.items()
        if not versions[name]
    ]
    return found


def _check_cache(found: Diagnosis) -> None:
    try:
        writable_cache("native")
    except RunError as error:  # a cache that was filled beforehand still serves
        found.notes.append(str(error))


def _check_roms(found: Diagnosis) -> None:
    failures = []
    for game in games.GAMES:
        try:
            games.rom_path(game)
        except RunError as error:
            failures.append(str(error))
    found.roms = len(games.GAMES) - len(failures)
    if failures:
        others = f" ({len(failures) - 1} more ROMs likewise)" if failures[1:] else ""
        found.notes.append(failures[0] + others)


def _check_backend(found: Diagnosis) -> None:
    forced = backend.forced_backend()
    if forced == "portable":
        found.notes.append("RLREPRO_BACKEND is portable, which is slower; unset it")
    elif not forced and (problem := backend.native_problem()):
        found.notes.append(f"the slower portable backend is in use: {problem}")
    else:
        backend.backend()  # raises if native is forced and does not work
        found.backend = "native"
        found.compiler = build.version_of(build.find_compiler()).partition("\n")[0]
        found.instructions = backend.compiled_ops().rlrepro_instructions().numpy().decode()
        if problem := backend.exact_problem():
            found.notes.append(f"runs here give other bits than on other machines: {problem}")
        if problem := backend.atari_problem():
            found.notes.append(f"Atari games use the slower portable backend: {problem}")
        if found.versions["mujoco"] and (problem := backend.physics_problem()):
            found.notes.append(f"MuJoCo tasks use the slower portable backend: {problem}")
        return
    found.backend = "portable"


def _check_devices(found: Diagnosis) -> None:
    gpus = [
        tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        for gpu in tf.config.list_physical_devices("GPU")
    ]
    found.devices = [f"cpu: {cpu_name()}, {available_cores()} cores", *(f"gpu: {g}" for g in gpus)]
    found.cuda_kernel = cuda.kernel_status()
    if not gpus and (shutil.which("nvidia-smi") or Path("/dev/nvidia0").exists()):
        found.notes.append(
            "there is an NVIDIA driver, but TensorFlow sees no GPU; "
            f"for --device gpu, run {install_extra('gpu')}"
        )
