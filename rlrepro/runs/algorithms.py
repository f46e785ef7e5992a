"""The algorithms by name: ours, and the user's own as `module:Class`."""

from pkgutil import resolve_name

from rlrepro.core.algorithm import Algorithm
from rlrepro.runs.contract import check_class
from rlrepro.system import user_code

ALGORITHMS = {
    "ga": "rlrepro.neuroevolution.ga:GeneticAlgorithm",
    "rs": "rlrepro.neuroevolution.ga:RandomSearch",
    "ga-ns": "rlrepro.neuroevolution.ga:NoveltyGA",
    "es": "rlrepro.neuroevolution.es:EvolutionStrategy",
    "ns-es": "rlrepro.neuroevolution.novelty_es:NoveltyES",
    "nsr-es": "rlrepro.neuroevolution.novelty_es:NoveltyRewardES",
    "nsra-es": "rlrepro.neuroevolution.novelty_es:AdaptiveNoveltyES",
    "ppo": "rlrepro.agents.ppo:PPO",
    "a2c": "rlrepro.agents.a2c:A2C",
    "a3c": "rlrepro.agents.a3c:A3C",
    "ddpg": "rlrepro.agents.ddpg:DDPG",
    "dqn": "rlrepro.agents.dqn:DQN",
    "reinforce": "rlrepro.agents.reinforce:Reinforce",
}


def is_users(name: str) -> bool:
    return ":" in name


def algorithm_class(name: str) -> type[Algorithm]:
    if not is_users(name):
        return resolve_name(ALGORITHMS[name])
    found = user_code.load(name, "algorithm")
    check_class(name, found)
    return found
