"""The evaluator for GPUs: many policies at once, each layer of all of them in one indexed op."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from math import ceil, prod
from queue import SimpleQueue
from threading import Event, Lock
from typing import Self

from rlrepro.core.network import indexed
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Outcome
from rlrepro.errors import InputError, MachineError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.native.cuda import trusted_gpus
from rlrepro.gym_tf.native.cuda_memory import free_bytes
from rlrepro.neuroevolution.evaluators.gpu.bank import WEIGHTS_PER_LOAD
from rlrepro.neuroevolution.evaluators.gpu.group import DistinctJob, Group
from rlrepro.neuroevolution.evaluators.jobs import (
    Arrivals,
    Broadcast,
    Evaluator,
    EvaluatorSpec,
    Job,
)
from rlrepro.neuroevolution.evaluators.worker import plan_chunks
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH
from rlrepro.system.runtime import tf

GROUPS_PER_DEVICE = 2  # the cores step one group while the device serves the other

# More slots would only leave more of them idle while a generation's last episodes end.
_MOST_HOSTED_SLOTS = 64
_MOST_IN_GRAPH_SLOTS = 2048
# TensorFlow takes memory in regions that double, and cannot give any back.
_USABLE_SHARE = 0.6
_DECODING_BYTES = 40  # for each weight of a load: two 64-bit indices, and the floats in between
_PREPROCESSING_BYTES = 2_000_000  # for each Atari slot


class BatchedEvaluator(Evaluator):
    """An outcome depends on neither `slots`, which counts those of one group, nor `devices`."""

    def __init__(self, spec: EvaluatorSpec, devices: Sequence[str], slots: int, cores: int) -> None:
        super().__init__(spec)
        places = list(devices) * GROUPS_PER_DEVICE
        # Atari's groups share one pool of threads. Other environments get processes of their own.
        share = cores if spec.policy_spec.env.id in games.GAMES else ceil(cores / len(places))
        self.groups: list[Group] = []
        with ExitStack() as stack, _device_errors():
            for device in places:
                self.groups.append(Group(spec, self.decoder, device, slots, share))
                stack.callback(self.groups[-1].rollouts.env.close)
            self._threads = stack.enter_context(ThreadPoolExecutor(len(places), "group"))
            self._cleanup = stack.pop_all()

    @classmethod
    def on_gpus(cls, spec: EvaluatorSpec, cores: int) -> Self:
        """On every visible GPU, with as many slots as fit into the fullest."""
        if not indexed.supports(spec.policy_spec.architecture):
            raise InputError(
                "--device gpu: evolution's GPU evaluator has kernels for the built-in models "
                "only; use --device cpu for a network of your own"
            )
        devices = trusted_gpus()
        slots = slots_that_fit(spec.policy_spec, min(map(free_bytes, devices)))
        return cls(spec, devices, slots, cores)

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        waiting, taking, cancelled = iter(distinct_jobs(jobs, broadcast.spec)), Lock(), Event()
        news: SimpleQueue[list[tuple[DistinctJob, Outcome]] | Future[None]] = SimpleQueue()

        def take(count: int) -> list[DistinctJob]:
            with taking:
                return list(islice(waiting, count))

        def play(group: Group) -> None:
            with _device_errors():
                for finished in group.play(take, broadcast):
                    if cancelled.is_set():
                        return
                    if finished:
                        news.put(finished)

        running = [self._threads.submit(play, group) for group in self.groups]
        try:
            for future in running:
                future.add_done_callback(news.put)
            for _ in running:
                while not isinstance(item := news.get(), Future):
                    pairs = [(place, outcome) for (_, places), outcome in item for place in places]
                    yield [place for place, _ in pairs], [outcome for _, outcome in pairs]
                item.result()
        finally:
            cancelled.set()
            wait(running)

    def close(self) -> None:
        self._cleanup.close()
        self.groups.clear()


def distinct_jobs(jobs: Sequence[Job], spec: PolicySpec) -> list[DistinctJob]:
    """Siblings are adjacent. Atari episodes that have the same start are played once."""
    is_atari = spec.env.id in games.GAMES
    distinct: dict[Hashable, DistinctJob] = {}
    for chunk in plan_chunks(jobs, spec, cores=1):
        for position in chunk:
            job = jobs[position]
            key: Hashable = position
            if is_atari and not job.episode.sample:
                key = job.candidate, job.episode._replace(seed=spec.env.start_of(job.episode.seed))
            distinct.setdefault(key, DistinctJob(job, [])).positions.append(position)
    return list(distinct.values())


def slots_that_fit(spec: PolicySpec, free: int) -> int:
    """For each group on a device with `free` bytes."""
    architecture, env = spec.architecture, spec.env.id
    size = architecture.num_params
    values = 4 * 3 * sum(map(prod, architecture.shapes()))  # of one observation, with temporaries
    references = 0 if spec.reference_batch is None else len(spec.reference_batch)
    fixed = _DECODING_BYTES * max(size, WEIGHTS_PER_LOAD) + 2 * references * values
    each = 4 * size + values + _PREPROCESSING_BYTES * (env in games.GAMES)
    room = (_USABLE_SHARE * free - 4 * TABLE_LENGTH) / GROUPS_PER_DEVICE - fixed
    if room < each:
        needed = (4 * TABLE_LENGTH + GROUPS_PER_DEVICE * (fixed + each)) / _USABLE_SHARE
        raise MachineError(
            f"--device gpu: {free / 1e9:.1f} GB of GPU memory are free, but this model needs "
            f"{needed / 1e9:.1f}; pick other GPUs with CUDA_VISIBLE_DEVICES, or use --device cpu"
        )
    most = _MOST_IN_GRAPH_SLOTS if registry.in_graph(spec.env) else _MOST_HOSTED_SLOTS
    # Some of TensorFlow's GPU kernels count a tensor's elements in 32 bits.
    return min(int(room // each), most, (2**31 - 1) // size)


@contextmanager
def _device_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise MachineError(
            "the GPU ran out of memory; end what else is using it, and `rlrepro resume` the run"
        ) from error
    except tf.errors.OpError as error:
        cause = error.message.strip().splitlines()[-1].strip()
        raise MachineError(f"the device failed ({cause}); run `rlrepro doctor`") from error
