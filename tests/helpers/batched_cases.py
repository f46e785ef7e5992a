"""Tasks and jobs on which the batched evaluator is compared with the plain one."""

from contextlib import closing

import numpy as np

from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.evaluators.gpu.evaluator import BatchedEvaluator
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.local import InlineEvaluator
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.genomes.models import ModelSettings, build_model, initial_weights
from rlrepro.neuroevolution.search.reference import reference_batch
from rlrepro.system.runtime import tf

CPU = "/CPU:0"


def make_task(env, model, behaviour="final", normalised=False, **settings):
    env = env if isinstance(env, EnvConfig) else EnvConfig(id=env)
    info = registry.describe(env)
    built = build_model(ModelSettings(model=model, **settings), info.observation, info.action)
    ones = np.ones(info.observation.shape, np.float32)
    spec = PolicySpec(
        built.architecture,
        env,
        info.observation,
        info.action,
        Normaliser(0.1 * ones, 0.7 * ones, 1.5) if normalised else None,
        reference_batch(env)[::16] if built.architecture.needs_reference_batch else None,
    )
    return EvaluatorSpec(built, spec, Recording(behaviour), parents=2)


def broadcast_for(task, seed=0):
    return Broadcast(
        task.policy_spec, initial_weights(task.genome_spec, np.random.default_rng(seed))
    )


def every_kind_of_candidate(task, power=0.05):
    around_the_vector = [Candidate(None, (7, power)), Candidate(None), Candidate(None, (7, -power))]
    if task.genome_spec.init == "glorot_uniform":
        return around_the_vector
    young, old = Genome(11), Genome(123_456_789, ((5, power), (245_000_000, power)))
    return [
        Candidate(old, (1, power)),
        Candidate(young),
        Candidate(Genome(240_000_001)),
        *around_the_vector,
        Candidate(young, (2, power)),
        Candidate(old),
        Candidate(old, (3, power)),
    ]


def ragged_jobs(task, cutoffs, **episode):
    """The last job repeats the first."""
    jobs = [
        Job(candidate, Episode(7 * k, cutoffs[k % len(cutoffs)], **(episode if k % 2 else {})))
        for k, candidate in enumerate(every_kind_of_candidate(task))
    ]
    return [*jobs, jobs[0]]


def plain(task, jobs, broadcast):
    with closing(InlineEvaluator(task)) as evaluator:
        return evaluator.evaluate(jobs, broadcast)


def batched(task, jobs, broadcast, slots=2):
    with closing(BatchedEvaluator(task, [CPU], slots, cores=1)) as evaluator:
        return evaluator.evaluate(jobs, broadcast)


class TwoDevices:
    """For a new process, where TensorFlow can still be told to treat its CPU as several devices."""

    def __init__(self):
        [cpu] = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration()] * 3
        tf.config.set_logical_device_configuration(cpu, parts)

    def play(self, task, jobs, broadcast):
        """The outcomes, and for each group the devices on which its tensors have ended up."""
        with closing(BatchedEvaluator(task, ["/CPU:1", "/CPU:2"], 2, cores=1)) as evaluator:
            outcomes = evaluator.evaluate(jobs, broadcast)
            kept = [tf.nest.flatten([g.bank.weights, g.rollouts.stacks]) for g in evaluator.groups]
        return outcomes, [{tensor.backing_device[-5:] for tensor in tensors} for tensors in kept]


def assert_same(found, expected, tolerance=0):
    assert [(o.length, o.cut, o.sign_score) for o in found] == [
        (o.length, o.cut, o.sign_score) for o in expected
    ]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.behaviour.dtype == theirs.behaviour.dtype
        assert (ours.observation_sums is None) == (theirs.observation_sums is None)
        for name in ("score", "behaviour", "observation_sums"):
            if (value := getattr(theirs, name)) is not None:
                assert np.shape(getattr(ours, name)) == np.shape(value)
                np.testing.assert_allclose(getattr(ours, name), value, tolerance, tolerance)
