"""The quickest way to collect rollouts. Each gives what the plain `RolloutCollector` does."""

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.atari import AtariCollector
from rlrepro.agents.collect.environments import TrainingEnv
from rlrepro.agents.collect.physics import PhysicsCollector
from rlrepro.agents.collect.rollouts import RolloutCollector
from rlrepro.agents.networks.actor_critic import ActorCritic


def rollout_collector(
    env: TrainingEnv, network: ActorCritic, compiler: Backend
) -> RolloutCollector:
    fitting = (kind for kind in (AtariCollector, PhysicsCollector) if kind.fits(env, network))
    return next(fitting, RolloutCollector)(env, network, compiler)
