"""Where jobs are played. No algorithm knows which evaluator it has."""

from rlrepro.core.algorithm import Context
from rlrepro.core.players.select import player_type
from rlrepro.neuroevolution.evaluators.jobs import Evaluator, EvaluatorSpec
from rlrepro.neuroevolution.evaluators.local import InlineEvaluator, ThreadEvaluator
from rlrepro.neuroevolution.evaluators.pooled import PooledEvaluator


def make_evaluator(context: Context, spec: EvaluatorSpec) -> Evaluator:
    if context.ray_address:
        return PooledEvaluator.on_cluster(spec, context.ray_address)
    if context.device == "gpu":
        from rlrepro.neuroevolution.evaluators.gpu.evaluator import BatchedEvaluator

        return BatchedEvaluator.on_gpus(spec, context.workers)
    if context.workers == 1:
        return InlineEvaluator(spec)
    if player_type(spec.policy_spec).releases_gil(spec.policy_spec):
        return ThreadEvaluator(spec, context.workers)
    return PooledEvaluator.on_processes(spec, context.workers)
