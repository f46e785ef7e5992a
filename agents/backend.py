"""How an agent's code runs. It is chosen here, once, so that no algorithm needs to know.

- On an environment that is written in TensorFlow ops, a whole iteration is one program.
- On any other, dense layers act in NumPy, and each part that learns is a program of its own.
- Programs are XLA's, except on a CPU for large or convolutional networks, which take the native
  ops, and for the user's network, which takes TensorFlow's own.

On Atari and MuJoCo, `collect/select.py` may then hand a whole rollout to one native op.
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from rlrepro.agents.parts.optimisers import Optimiser
from rlrepro.agents.settings import AgentSettings
from rlrepro.core.algorithm import Context
from rlrepro.core.compiler import Compiler
from rlrepro.gym_tf.native.backend import backend
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.arrays import Tree, tree_map
from rlrepro.system.runtime import tf

# Below this, one XLA program makes an update sooner than the native ops and their threads.
_NATIVE_MULTIPLY_ADDS = 4_000_000


class Backend(Compiler):
    """An agent's `compiler`, which it hands to its networks and its collector."""

    def __init__(self, settings: AgentSettings, context: Context, info: EnvInfo) -> None:
        on_gpu = context.device == "gpu"
        self.whole = info.kind == "in_graph"  # an iteration is one program
        self.acts_in_numpy = settings.acts_cheaply and not self.whole

        large = settings.convolutional or settings.batch_multiply_adds >= _NATIVE_MULTIPLY_ADDS
        suits_the_ops = large and not (on_gpu or self.whole or settings.network)
        native = suits_the_ops and backend() == "native"
        # XLA's convolutions on a CPU are several times slower than TensorFlow's own, and it may
        # lack an op of the user's, as it lacks ours.
        xla = on_gpu or not (native or settings.has_front_end)
        super().__init__(context.device, xla=xla, few_ops=native, ours=not settings.network)

        # The threads of the native ops; 0 where they are not used.
        self.threads = self._step_threads = context.workers if native else 0
        # Only Atari's turns may run side by side: a user's environments could share some state.
        self.turn_threads = self.threads if settings.turns_overlap and info.kind == "atari" else 0
        if self.turn_threads:  # the shared step is a small part of a turn, and takes their threads
            self.threads, self._step_threads = 1, ceil(context.workers / 4)

    def optimiser(self, *arguments: Any, **options: Any) -> Optimiser:
        """An `Optimiser` whose step runs in the quickest way."""
        plain = Optimiser(*arguments, **options)
        return replace(plain, fused=not self.xla, threads=self._step_threads)

    def part(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """TensorFlow code, made callable from a cycle."""
        return self._part(function, _on_host)

    def learning_part(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Likewise, from weights to weights: the first argument, and the first result.

        A GPU keeps them between calls. A gradient by them never runs through the other arguments.
        """

        def on_a_copy(weights: Tree, *others: Tree, **options: Tree) -> Tree:
            return function(tree_map(tf.identity, weights), *others, **options)

        return self._part(on_a_copy, _all_but_weights_on_host)

    def _part(self, function: Callable[..., Any], fetch: Callable[[Tree], Tree]) -> Any:
        if self.whole:
            return function
        if self.device == "cpu":
            return self(function)
        traced = self.traced(function)  # since a session takes and gives only the host's arrays

        def on_gpu(*arguments: Any) -> Any:
            arguments = tree_map(lambda x: x if tf.is_tensor(x) else np.asarray(x), arguments)
            with tf.device("/gpu:0"):
                return fetch(traced(*arguments))

        return on_gpu


def _on_host(tree: Tree) -> Tree:
    return tree_map(np.array, tree)


def _all_but_weights_on_host(result: Tree) -> Tree:
    return (result[0], *_on_host(result[1:])) if isinstance(result, tuple) else result
