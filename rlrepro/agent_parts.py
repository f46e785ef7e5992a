"""The parts that our gradient agents are built from, for an algorithm of your own.

`examples/dual_clip.py` changes one equation of PPO, `examples/policy_gradient.py` builds an
on-policy algorithm from the parts, and `examples/td3.py` an off-policy one.
"""

from rlrepro.agents.agent import GradientAgent
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.noise import ActionNoise, NoiseSettings
from rlrepro.agents.collect.replay import ReplayCollector
from rlrepro.agents.collect.rollouts import Rollout
from rlrepro.agents.collect.select import rollout_collector
from rlrepro.agents.networks.actor_critic import ActorCritic, ActorCriticSettings
from rlrepro.agents.networks.deterministic import Actor, Critic, DeterministicSettings
from rlrepro.agents.parts.optimisers import Learner, Optimiser, soft_update, tally
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.agents.parts.returns import discounted_returns, generalised_advantages
from rlrepro.agents.parts.state import Clock, TrainState
from rlrepro.agents.ppo import PPO, PPOSettings
from rlrepro.agents.settings import NormalisationSettings
from rlrepro.system.arrays import scan

__all__ = [
    "PPO",
    "ActionNoise",
    "Actor",
    "ActorCritic",
    "ActorCriticSettings",
    "Clock",
    "Critic",
    "CycleLog",
    "DeterministicSettings",
    "GradientAgent",
    "Learner",
    "NoiseSettings",
    "NormalisationSettings",
    "Optimiser",
    "PPOSettings",
    "ReplayCollector",
    "Rollout",
    "TrainState",
    "Transitions",
    "discounted_returns",
    "generalised_advantages",
    "rollout_collector",
    "scan",
    "soft_update",
    "tally",
]
