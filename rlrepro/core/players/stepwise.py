"""The plain player: any policy on any environment, a NumPy step at a time."""

from collections.abc import Sequence
from time import monotonic

import gymnasium
import numpy as np

from rlrepro.core.actions import choose
from rlrepro.core.forward import Network
from rlrepro.core.players.contract import Episode, Finished, Outcome, Player, Recording, Trace
from rlrepro.core.players.endless import EndlessWatch
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.core.seeds import generator
from rlrepro.gym_tf.host.hosted import HostedEnv
from rlrepro.gym_tf.host.pool import PoolOfOne
from rlrepro.gym_tf.make import make_gymnasium


class StepwisePlayer(Player):
    def __init__(
        self, spec: PolicySpec, recording: Recording = Recording(), env: gymnasium.Env | None = None
    ) -> None:
        """It plays on `env`, or else on a new one of the spec's."""
        super().__init__(spec, recording)
        env = make_gymnasium(spec.env) if env is None else env
        self._env = HostedEnv(PoolOfOne(env))
        limit = getattr(env, "max_episode_steps", None) or getattr(env.spec, "max_episode_steps", 0)
        self._endless = EndlessWatch(spec.env.id, limit, recording)

    def close(self) -> None:
        self._env.close()

    def _play_policy(self, theta: np.ndarray, episodes: Sequence[Episode]) -> Finished:
        network = Network(self.spec, theta)
        for position, episode in enumerate(episodes):
            yield [position], [self._play_episode(network, episode)]

    def _play_episode(self, network: Network, episode: Episode) -> Outcome:
        env, recording = self._env, self.recording
        head, space = self.spec.architecture.head, self.spec.action_space
        rng = generator(episode.seed, "actions") if episode.sample else None
        network.reset()
        state = env.reset(env.blank(), env.starts([episode.seed]))
        sums = np.zeros((2, *env.observation(state).shape[1:])) if episode.observe else None
        score, signs, length, ended = 0.0, 0, 0, False
        actions, rewards, path = [], [], []
        began = monotonic()
        while not ended and length != episode.cutoff:
            self.check_cancelled()
            if episode.cutoff is None:
                self._endless.check(length, began)
            observation = env.observation(state)
            if sums is not None:
                sums[0] += observation[0]
                sums[1] += np.square(observation[0], dtype=np.float64)
            action = choose(head, space, network.outputs(observation), rng, network.logstd)
            state, transition = env.step(state, action)
            reward, terminated, truncated = map(np.ndarray.item, transition)
            score, signs = score + reward, signs + (reward > 0) - (reward < 0)
            length, ended = length + 1, terminated or truncated
            if recording.trace:
                actions.append(action[0])
                rewards.append(reward)
            if recording.behaviour == "trajectory":
                path.append(env.final_state(state)[0])
        behaviour = np.array(path or env.final_state(state)[0])
        trace = Trace(np.array(actions), np.array(rewards)) if recording.trace else None
        return Outcome(score, float(signs), length, behaviour, not ended, sums, trace)
