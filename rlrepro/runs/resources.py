"""What a run may use, and whether that is enough for its experiment."""

import logging
from dataclasses import dataclass

from rlrepro.core.algorithm import HasPopulation
from rlrepro.errors import InputError
from rlrepro.gym_tf.native.backend import forced_backend
from rlrepro.gym_tf.registry import describe
from rlrepro.runs.algorithms import algorithm_class, is_users
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment
from rlrepro.schema import whole
from rlrepro.system.machine import available_cores, available_memory
from rlrepro.system.runtime import Device, select_device

MAX_WORKERS = 4096
_NEGLIGIBLE_BYTES = 2**26  # no setting is to blame for so little

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resources:
    """How to run, as opposed to what."""

    workers: int | None = None  # None is every core that this process may use
    device: Device = "cpu"
    ray_address: str | None = None
    progress: bool = False
    strict_pins: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "workers", whole("workers", self.workers, most=MAX_WORKERS))
        if self.device not in ("cpu", "gpu"):
            raise InputError(f"device is {self.device!r}; give 'cpu' or 'gpu'")
        if self.ray_address and self.device == "gpu":
            raise InputError("--ray with --device gpu: a cluster plays on its CPUs; drop one")

    @property
    def cores(self) -> int:
        return self.workers or available_cores()


EVERY_CORE = Resources()


def check_platform(experiment: Experiment, resources: Resources) -> None:
    """Refuses, before anything is written, a run that cannot work here."""
    algorithm = experiment.algorithm
    spreads = is_users(algorithm) or issubclass(algorithm_class(algorithm), HasPopulation)
    if resources.ray_address and not spreads:
        raise InputError(
            f"--ray {resources.ray_address}: one {algorithm} run has no population to spread; "
            "drop --ray, or spread several seeds with `rlrepro verify --ray`"
        )
    if differences := "; ".join(pins.differences(experiment.pins)):
        message = f"{experiment.name} is pinned to other versions: {differences}"
        if resources.strict_pins:
            raise InputError(f"{message}; install those, or drop --strict-pins")
        log.warning(message)
    check_memory(experiment, resources)
    select_device(resources.device)


def check_memory(experiment: Experiment, resources: Resources) -> None:
    env = experiment.env
    sure_steps = 0 if experiment.iterations else experiment.steps or 0
    parts = experiment.settings.memory_bytes(env, describe(env), resources.cores, sure_steps)
    # The portable backend can play some runs without it.
    needed, room = sum(parts.values()), available_memory(forced_backend() != "portable")
    if needed < room:
        return
    limit = f"this process may use {_gib(available_memory())}"
    if needed < _NEGLIGIBLE_BYTES:
        raise InputError(f"{limit} of memory, too little for TensorFlow; allow it 4 GiB or more")
    largest = max(parts, key=parts.__getitem__)
    raise InputError(
        f"{experiment.name}: {largest} needs at least {_gib(parts[largest])} of memory, but "
        f"{limit}, which leaves it {_gib(max(room - needed + parts[largest], 0))}; lower it"
    )


def _gib(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
