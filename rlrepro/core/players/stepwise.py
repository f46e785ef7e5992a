"""The plain player: any policy on any environment, a NumPy step at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlrepro.core.actions import choose
from rlrepro.core.forward import Network
from rlrepro.core.players.contract import Episode, Outcome, Recording, Trace
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.make import behaviour_of, make_gymnasium


class StepwisePlayer:
    def __init__(self, spec: PolicySpec, recording: Recording = Recording()) -> None:
        # May be replaced between plays by one with another normaliser or reference batch.
        self.spec = spec
        self._recording = recording
        self._env = make_gymnasium(spec.env)

    @staticmethod
    def supports(spec: PolicySpec) -> bool:
        return True

    def play(self, theta: np.ndarray, episodes: Sequence[Episode]) -> list[Outcome]:
        network = Network(self.spec, theta)
        return [play_episode(network, self._env, episode, self._recording) for episode in episodes]

    def close(self) -> None:
        self._env.close()


def play_episode(network: Network, env: Any, episode: Episode, recording: Recording) -> Outcome:
    head, space = network.spec.architecture.head, network.spec.action_space
    rng = generator(episode.seed, "actions") if episode.sample else None
    network.reset()
    observation, _ = env.reset(seed=episode.seed)
    sums = np.zeros((2, *np.shape(observation))) if episode.observe else None
    rewards: list[float] = []
    actions, path = [], []
    ended = False
    while not ended and len(rewards) != episode.cutoff:
        if sums is not None:
            sums[0] += observation
            sums[1] += np.square(observation, dtype=np.float64)
        outputs = network.outputs(np.asarray(observation)[None])
        action = choose(head, space, outputs, rng, network.logstd)[0]
        observation, reward, terminated, truncated, _ = env.step(action)
        ended = terminated or truncated
        rewards.append(float(reward))
        if recording.trace:
            actions.append(action)
        if recording.behaviour == "trajectory":
            path.append(np.array(behaviour_of(env, observation)))
    return Outcome(
        score=sum(rewards),
        sign_score=float(np.sign(rewards).sum()),
        length=len(rewards),
        behaviour=np.array(path or behaviour_of(env, observation)),
        cut=not ended,
        observation_sums=sums,
        trace=Trace(np.array(actions), np.array(rewards)) if recording.trace else None,
    )
