"""The parts that our DDPG is built from, for an off-policy algorithm of your own.

`examples/td3.py` builds TD3 from them, and `docs/agent-parts.md` describes each.
"""

from rlrepro.agents.agent import GradientAgent
from rlrepro.agents.collect.metrics import CycleLog
from rlrepro.agents.collect.noise import ActionNoise, NoiseSettings
from rlrepro.agents.collect.replay import ReplayCollector
from rlrepro.agents.networks.deterministic import Actor, Critic, DeterministicSettings
from rlrepro.agents.parts.optimisers import Learner, Optimiser, soft_update, tally
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.agents.parts.state import Clock, TrainState

__all__ = [
    "ActionNoise",
    "Actor",
    "Clock",
    "Critic",
    "CycleLog",
    "DeterministicSettings",
    "GradientAgent",
    "Learner",
    "NoiseSettings",
    "Optimiser",
    "ReplayCollector",
    "TrainState",
    "Transitions",
    "soft_update",
    "tally",
]
