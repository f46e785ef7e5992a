"""Where jobs are played. No algorithm knows which evaluator it has."""

from rlrepro.core.algorithm import Context
from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.neuroevolution.evaluators.contract import Evaluator
from rlrepro.neuroevolution.evaluators.jobs import EvaluatorSpec
from rlrepro.neuroevolution.evaluators.local import (
    InlineEvaluator,
    ProcessEvaluator,
    ThreadEvaluator,
)


def make_evaluator(context: Context, task: EvaluatorSpec) -> Evaluator:
    if context.ray_address:
        from rlrepro.neuroevolution.evaluators.cluster import ClusterEvaluator

        return ClusterEvaluator(task, context.ray_address)
    if context.device == "gpu":
        from rlrepro.neuroevolution.evaluators.gpu.evaluator import BatchedEvaluator

        return BatchedEvaluator.on_gpus(task, context.workers)
    # Even one Atari player gets a thread, because Python cannot interrupt its compiled loop.
    if AtariPlayer.supports(task.spec):
        return ThreadEvaluator(task, context.workers)
    if context.workers == 1:
        return InlineEvaluator(task)
    if CompiledPlayer.supports(task.spec):
        return ThreadEvaluator(task, context.workers)
    return ProcessEvaluator(task, context.workers)
