"""The evaluator for other processes: this machine's, or those of a Ray cluster.

A job travels as seven numbers. What jobs share goes to each process once: the parents' chains for
each call, and the centre or the spec when it is new. Weights that no genome describes travel with
their jobs.
"""

from collections.abc import Sequence
from contextlib import closing
from time import monotonic
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Outcome
from rlrepro.core.players.select import player_type
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.native.backend import backend
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.neuroevolution.evaluators.jobs import (
    ROW,
    Arrivals,
    Broadcast,
    Evaluator,
    EvaluatorSpec,
    Job,
    decode,
    encode,
    own_vectors,
)
from rlrepro.neuroevolution.evaluators.worker import Worker, plan_chunks
from rlrepro.neuroevolution.genomes.decoder import CACHE_BYTES
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector
from rlrepro.neuroevolution.genomes.models import initial_weights
from rlrepro.system.pool import Facts, Pool, ProcessPool
from rlrepro.system.ray_node import checksum
from rlrepro.system.ray_pool import RayPool

ANSWER_SECONDS = 2.0  # after which a slow chunk is broken off, so that what has ended is journalled
# On a node, threads share TensorFlow and the decoded parents. More would queue for the GIL.
_MOST_THREADS = 16
_PROBE_STEPS = 20


class PooledEvaluator(Evaluator):
    def __init__(self, spec: EvaluatorSpec, pool: Pool) -> None:
        super().__init__(spec)
        self._pool = pool

    @classmethod
    def on_processes(cls, spec: EvaluatorSpec, count: int) -> Self:
        """For environments written in Python, which hold the GIL."""
        service = JobService(spec, CACHE_BYTES // count)
        return cls(spec, ProcessPool(service, count, env=spec.policy_spec.env.id))

    @classmethod
    def on_cluster(cls, spec: EvaluatorSpec, address: str) -> Self:
        policy_spec, service = spec.policy_spec, JobService(spec, CACHE_BYTES // _MOST_THREADS)
        threads = _MOST_THREADS if player_type(policy_spec).releases_gil(policy_spec) else 1
        return cls(spec, RayPool(address, service, env=policy_spec.env.id, threads=threads))

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        parents, rows = encode(jobs)
        chunks = plan_chunks(jobs, broadcast.spec, self._pool.capacity)

        def request(chunk: list[int]) -> tuple:
            return rows[chunk].tobytes(), own_vectors([jobs[k] for k in chunk])

        requests = list(map(request, chunks))
        shared = {"spec": broadcast.spec, "vector": broadcast.vector, "parents": parents}
        with closing(self._pool.results(requests, **shared)) as results:
            for number, found in results:
                chunk = chunks[number]
                if rest := [position for k, position in enumerate(chunk) if k not in found]:
                    chunks.append(rest)
                    requests.append(request(rest))
                yield [chunk[k] for k in found], list(found.values())

    def close(self) -> None:
        self._pool.close()


class JobService:
    """The `Service` of one process. It keeps `cache_bytes` of decoded parents for each thread."""

    def __init__(self, spec: EvaluatorSpec, cache_bytes: int) -> None:
        self._spec, self._cache_bytes = spec, cache_bytes

    def probe(self) -> Facts:
        """An argmax hides the last bits of the outputs, so those are compared as well."""
        spec, rng = self._spec.policy_spec, generator(0, "probe")
        theta = initial_weights(self._spec.genome_spec, rng)
        shape = (1, *array_shape(spec.observation_space))
        observation = rng.random(shape, np.float32) * (spec.observation_space.kind == "box")
        job = Job(Candidate(None, (0, 0.01)), Episode(0, _PROBE_STEPS))
        with closing(Worker(self._spec, self._spec.decoder())) as worker:
            [(_, [outcome])] = worker.arrivals([job], [0], Broadcast(spec, theta))
        return {
            "backend": backend(),
            "checksum of kernel results": checksum(Policy(spec, theta).outputs(observation)),
            "checksum of a test episode": checksum(outcome.score, outcome.behaviour),
        }

    def start(self, threads: int) -> None:
        threadpool_limits(1, user_api="blas")
        self._worker = Worker(self._spec, self._spec.decoder(self._cache_bytes * threads), threads)

    def call(
        self,
        rows: bytes,
        vectors: dict[int, Vector],
        *,
        spec: PolicySpec,
        vector: np.ndarray | None,
        parents: list[Genome],
    ) -> dict[int, Outcome]:
        """By position, the outcomes of the jobs that end in the next short while."""
        jobs, due = decode(parents, np.frombuffer(rows, ROW), vectors), monotonic() + ANSWER_SECONDS
        arrivals = self._worker.arrivals(jobs, range(len(jobs)), Broadcast(spec, vector))
        found: dict[int, Outcome] = {}
        with closing(arrivals):
            for positions, outcomes in arrivals:
                found.update(zip(positions, outcomes, strict=True))
                if monotonic() >= due:
                    break
        return found

    def close(self) -> None:
        self._worker.close()
