"""Which runs give the same bits on every machine, and the hash by which a rerun shows it."""

import zlib

import numpy as np

from rlrepro.core.cloud import Cloud
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.select import player_type
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.policy import Policy
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.native import backend
from rlrepro.gym_tf.physics.pool import PhysicsPool
from rlrepro.gym_tf.physics.tasks import TASKS
from rlrepro.neuroevolution.genomes.models import build_model
from rlrepro.neuroevolution.search.settings import EvaluatorSettings
from rlrepro.runs.config import pins
from rlrepro.runs.config.experiment import Experiment


def weights_hash(policy: Policy, cloud: Cloud | None) -> str:
    """With how each offspring played, since an elite may stay the same for many generations.

    A CRC is three times as quick as SHA-256, and only has to notice accidents.
    """
    crc = 0
    for array in (policy.theta, *((cloud.fitness, cloud.behaviours) if cloud else ())):
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return f"{crc:08x}"


def why_not_exact(experiment: Experiment, device: str) -> str | None:
    """None if a run here is promised the same bits as on any x86-64 Linux with AVX2 and FMA."""
    env = experiment.env
    if problem := why_never_exact(experiment):
        return problem
    if device != "cpu":
        return "it runs on a GPU"
    in_use = backend.atari_backend() if env.id in GAMES else backend.backend()
    if in_use != "native" or (env.id in TASKS and not PhysicsPool.supports(env)):
        return "it runs on the portable backend"
    if _evolves_on_gymnasium(experiment):
        return "its network is one that NumPy and Gymnasium play"
    if unpinned := pins.differences(pins.relevant(pins.shipped(), env)):
        return f"the versions are not the pinned ones: {'; '.join(unpinned)}"
    return backend.exact_problem()


def why_never_exact(experiment: Experiment) -> str | None:
    """The part of that which holds on any machine."""
    env = experiment.env
    if not experiment.settings.repeatable:
        return "with these settings, the seed does not decide the result"
    if code := [*experiment.user_code(), *registry.code_of(env)]:
        return f"it runs code that is not rlrepro's, {code[0]}"
    on_our_physics = env.id in TASKS and env.is_plain and not registry.is_rescaled(env)
    if not (env.id in GAMES or on_our_physics or registry.in_graph(env)):
        return f"Gymnasium plays {env.id}, and its arithmetic may depend on the machine"
    return None


def _evolves_on_gymnasium(experiment: Experiment) -> bool:
    """Our players take the usual networks, and leave the rest to the plain one."""
    if not isinstance(settings := experiment.settings, EvaluatorSettings):
        return False
    info = registry.describe(experiment.env)
    architecture = build_model(settings, info.observation, info.action).architecture
    spec = PolicySpec(architecture, experiment.env, info.observation, info.action)
    return player_type(spec) is StepwisePlayer
