"""A bank of weights on a device, with a row for each slot, into which candidates are decoded."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np

from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.indexed import LayerWeights, layer_weights
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.genomes.models import start_factors
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.system.arrays import GRAPH
from rlrepro.system.runtime import Tensor, tf

WEIGHTS_PER_LOAD = 1 << 22  # candidates are decoded together, up to this many weights


def write_rows(tensor: Tensor, slots: Tensor, rows: Tensor) -> Tensor:
    """In place. A variable would not do: after one scatter, every read of it is a copy."""
    return tf.raw_ops.InplaceUpdate(x=tensor, i=slots, v=rows)


class Bank:
    """Make and use it under its `device`. It holds the bits that `Decoder.weights` gives.

    Every row is base + ε(index) × factors. An offspring's base is its parent, which is sent over
    once for all siblings. A genome without mutations has a base of zeros, and its start factors.
    """

    def __init__(self, spec: EvaluatorSpec, decoder: Decoder, device: str, slots: int) -> None:
        self._genome_spec, self._decoder = spec.genome_spec, decoder
        self._architecture = architecture = spec.genome_spec.architecture
        self._noise = _noise_on(device)
        shapes = {variable.name: variable.shape for variable in architecture.variables()}
        self.weights = [
            LayerWeights(
                tf.zeros([slots, *shapes[f"{layer.name}/w"]]), tf.zeros([slots, 3, layer.units])
            )
            for layer in architecture.layers
        ]
        self._columns = _factor_columns(architecture)
        self._width = max(columns.stop for columns in self._columns.values())
        # Each candidate has batch statistics of its own.
        alone = architecture.needs_reference_batch
        self._at_once = 1 if alone else max(1, WEIGHTS_PER_LOAD // architecture.num_params)
        self._load = tf.function(self._decoded, autograph=False).get_concrete_function(
            self.signature,
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([architecture.num_params]),
            tf.TensorSpec(self._noise.shape),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None, self._width]),
            tf.TensorSpec(_reference_inputs(spec.policy_spec).shape),
        )
        self._broadcast: Broadcast | None = None
        self._base: tuple[Candidate | None, Tensor] | None = None

    @property
    def signature(self) -> list[LayerWeights]:
        """Give `weights` to a function as an argument: a captured tensor may become a constant."""
        return tf.nest.map_structure(tf.TensorSpec.from_tensor, self.weights)

    def load(self, slots: np.ndarray, candidates: Sequence[Candidate], news: Broadcast) -> None:
        self._adopt(news)
        for _, run in groupby(range(len(slots)), lambda row: _kin(candidates[row])):
            rows = list(run)
            base = self._base_of(candidates[rows[0]])
            for first in range(0, len(rows), self._at_once):
                part = rows[first : first + self._at_once]
                indices, factors = zip(*(self._term(candidates[row]) for row in part), strict=True)
                self.weights = self._load(
                    self.weights,
                    tf.constant(slots[part], tf.int32),
                    base,
                    self._noise,
                    tf.constant(indices, tf.int64),
                    tf.constant(np.array(factors)),
                    self._reference,
                )

    def _adopt(self, broadcast: Broadcast) -> None:
        if broadcast is self._broadcast:
            return
        self._broadcast, self._base = broadcast, None
        self._reference = tf.constant(_reference_inputs(broadcast.spec))

    def _base_of(self, candidate: Candidate) -> Tensor:
        assert self._broadcast
        kin, parent = _kin(candidate), candidate.parent
        if self._base is None or self._base[0] != kin:
            if kin is None:
                base = tf.zeros([self._architecture.num_params])
            elif parent and candidate.mutation:
                base = tf.constant(self._decoder.parent(parent))
            else:
                base = tf.constant(self._decoder.weights(kin, self._broadcast.vector))
            self._base = kin, base
        return self._base[1]

    def _term(self, candidate: Candidate) -> tuple[int, np.ndarray]:
        """The noise index, and a factor for each unit of each variable."""
        if _kin(candidate) is not None:
            index, scale = candidate.mutation or (0, 0.0)
            return index, np.full(self._width, scale, np.float32)
        index, factors = candidate.genome().base, np.zeros(self._width, np.float32)
        for kernel, factor in start_factors(self._genome_spec, index):
            factors[self._columns[kernel.name]] = factor
        return index, factors

    def _decoded(
        self,
        weights: list[LayerWeights],
        slots: Tensor,
        base: Tensor,
        noise: Tensor,
        indices: Tensor,
        factors: Tensor,
        reference: Tensor,
    ) -> list[LayerWeights]:
        """Not for XLA, which would fuse the product and the sum, and round once."""
        values = {}
        for name, shape, offset in self._architecture.variables():
            size = int(np.prod(shape))
            # 64 bits, because TensorFlow does 32-bit integer arithmetic on the host.
            places = indices[:, None] + tf.range(offset, offset + size, dtype=tf.int64)
            rows = tf.reshape(tf.gather(noise, places), [-1, size // shape[-1], shape[-1]])
            change = tf.reshape(rows * factors[:, None, self._columns[name]], [-1, *shape])
            values[name] = tf.reshape(base[offset : offset + size], shape) + change
        layers = layer_weights(GRAPH, self._architecture.layers, values, reference)
        return tf.nest.map_structure(lambda old, new: write_rows(old, slots, new), weights, layers)


def _reference_inputs(spec: PolicySpec) -> np.ndarray:
    return np.zeros((), np.float32) if spec.reference_batch is None else spec.reference_inputs


def _kin(candidate: Candidate) -> Candidate | None:
    """What the candidate adds noise to; None for a genome that is only its start values."""
    parent = candidate.parent
    if isinstance(parent, Genome) and not parent.mutations and not candidate.mutation:
        return None
    return Candidate(parent)


def _factor_columns(architecture: Architecture) -> dict[str, slice]:
    columns, start = {}, 0
    for name, shape, _ in architecture.variables():
        columns[name] = slice(start, start := start + shape[-1])
    return columns


@cache
def _noise_on(device: str) -> Tensor:
    with tf.device(device):
        return tf.constant(noise_table())
