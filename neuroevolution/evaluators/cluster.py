"""The evaluator for a Ray cluster.

A job travels as seven numbers. What jobs share goes through the object store, from which each
node fetches it once: the parents' chains for each call, a vector or a spec when it is new.
Weights that no genome describes travel with their jobs.
"""

from collections.abc import Sequence
from contextlib import closing
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.players.select import player_type
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.native.backend import backend
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.neuroevolution.evaluators.contract import Arrivals, Evaluator
from rlrepro.neuroevolution.evaluators.jobs import (
    ROW,
    Broadcast,
    EvaluatorSpec,
    Job,
    decode,
    encode,
    own_vectors,
)
from rlrepro.neuroevolution.evaluators.worker import Worker, plan_chunks, split_chunk
from rlrepro.neuroevolution.genomes.decoder import CACHE_BYTES
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector, pack, unpack
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.system.ray_node import Facts, checksum
from rlrepro.system.ray_pool import Pool

# Threads share TensorFlow and the decoded parents. More than this would queue for the GIL.
_MOST_THREADS = 16
_PROBE_STEPS = 20


class ClusterEvaluator(Evaluator):
    def __init__(self, spec: EvaluatorSpec, address: str) -> None:
        super().__init__(spec)
        policy_spec = spec.policy_spec
        threads = _MOST_THREADS if player_type(policy_spec).releases_gil(policy_spec) else 1
        self._pool = Pool(address, JobService(spec), env=policy_spec.env.id, threads=threads)
        self._stored: dict[str, tuple[Any, Any]] = {}  # by part: the object, and its reference

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        parents, rows = encode(jobs)
        parts = {name: self._reference(name, part) for name, part in vars(broadcast).items()}
        # In a list, or Ray would fetch and unpickle it for every chunk.
        shared = [self._pool.ray.put((parts, pack(parents)))]
        chunks = plan_chunks(jobs, broadcast.spec, self._pool.capacity)

        def request(chunk: list[int]) -> tuple:
            return shared, rows[chunk].tobytes(), own_vectors([jobs[k] for k in chunk])

        requests = list(map(request, chunks))
        with closing(self._pool.results(requests)) as results:
            for position, found in results:
                ended, outcomes, rest = split_chunk(chunks[position], found)
                if rest:
                    chunks.append(rest)
                    requests.append(request(rest))
                yield ended, outcomes

    def close(self) -> None:
        self._stored.clear()
        self._pool.close()

    def _reference(self, name: str, part: Any) -> Any:
        if name not in self._stored or self._stored[name][0] is not part:
            self._stored[name] = part, self._pool.ray.put(part)
        return self._stored[name][1]


class JobService:
    """The `Service` of a process on a node."""

    def __init__(self, spec: EvaluatorSpec) -> None:
        self._spec = spec

    def probe(self) -> Facts:
        """An argmax hides the last bits of the outputs, so those are compared as well."""
        spec, rng = self._spec.policy_spec, generator(0, "probe")
        theta = initial_weights(self._spec.genome_spec, rng)
        shape = (1, *array_shape(spec.observation_space))
        observation = rng.random(shape, np.float32) * (spec.observation_space.kind == "box")
        job = Job(Candidate(None, (0, 0.01)), Episode(0, _PROBE_STEPS))
        with closing(Worker(self._spec, self._spec.decoder())) as worker:
            outcome = worker.play([job], Broadcast(spec, theta))[0]
        return {
            "backend": backend(),
            "checksum of kernel results": checksum(Policy(spec, theta).outputs(observation)),
            "checksum of a test episode": checksum(outcome.score, outcome.behaviour),
        }

    def start(self, threads: int) -> None:
        threadpool_limits(1, user_api="blas")
        # A node has a process for every few threads, and they share its memory.
        decoder = self._spec.decoder(CACHE_BYTES * threads // _MOST_THREADS)
        self._worker = Worker(self._spec, decoder, threads)
        self._lock = Lock()
        self._shared: Any = None
        self._parts: dict[Any, Any] = {}  # by reference

    def call(
        self, shared: list[Any], rows: bytes, vectors: dict[int, Vector]
    ) -> dict[int, Outcome]:
        broadcast, parents = self._fetch(shared[0])
        return self._worker.play(decode(parents, np.frombuffer(rows, ROW), vectors), broadcast)

    def _fetch(self, shared: Any) -> tuple[Broadcast, list[Genome]]:
        """A part that is unchanged stays the same object, whose tensors the players keep."""
        import ray

        with self._lock:
            if self._shared is None or shared != self._shared:
                references, parents = ray.get(shared)
                self._parts = {
                    reference: self._parts[reference]
                    if reference in self._parts
                    else ray.get(reference)
                    for reference in references.values()
                }
                parts = {name: self._parts[reference] for name, reference in references.items()}
                self._shared, self._fetched = shared, (Broadcast(**parts), unpack(parents))
            return self._fetched
