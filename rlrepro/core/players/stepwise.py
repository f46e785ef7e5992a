"""The plain player: any policy on any environment, a NumPy step at a time."""

from collections.abc import Sequence

import numpy as np

from rlrepro.core.network.actions import choose
from rlrepro.core.network.forward import Network
from rlrepro.core.network.inputs import encode
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.make import behaviour_of, make_gymnasium


class StepwisePlayer(Player):
    def __init__(
        self, spec: PolicySpec, recording: Recording = Recording(), env: Guarded | None = None
    ) -> None:
        """It plays on `env`, or else on a new one of the spec's."""
        super().__init__(spec, recording)
        self._env = make_gymnasium(spec.env) if env is None else env

    def close(self) -> None:
        self._env.close()

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        network = Network(self.spec, theta)
        for position, episode in enumerate(episodes):
            yield [position], [self._play_episode(network, episode)]

    def _play_episode(self, network: Network, episode: Episode) -> Outcome:
        env, spec, recording = self._env, self.spec, self.recording
        head, seen = spec.architecture.head, spec.observation_space
        rng = generator(episode.seed, "actions") if episode.sample else None
        network.reset()
        env.cap = None if episode.cutoff else spec.env.episode_cap
        observation = env.reset(seed=episode.seed)[0]
        sums = np.zeros((2, *seen.shape)) if episode.observe else None
        score, signs, length, ended = 0.0, 0, 0, False
        actions, rewards, path = [], [], []
        while not ended and length != episode.cutoff:
            self.check_cancelled()
            if sums is not None:
                [x] = encode(seen, observation[None])
                sums[0] += x
                sums[1] += np.square(x, dtype=np.float64)
            outputs = network.outputs(observation[None])
            [action] = choose(head, spec.action_space, outputs, rng, network.logstd)
            observation, reward, terminated, truncated, _ = env.step(action)
            score, signs = score + reward, signs + (reward > 0) - (reward < 0)
            length, ended = length + 1, terminated or truncated
            if recording.trace:
                actions.append(action)
                rewards.append(reward)
            if recording.behaviour == "trajectory":
                path.append(behaviour_of(env, observation))
        behaviour = np.array(path or behaviour_of(env, observation))
        trace = Trace(np.array(actions), np.array(rewards)) if recording.trace else None
        cut = env.was_capped or not ended
        return Outcome(score, float(signs), length, behaviour, cut, sums, trace)
