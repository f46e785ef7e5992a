"""Test episodes: a snapshot plays without exploration noise, in environments of its own."""

from rlrepro.agents.loop.settings import AgentSettings
from rlrepro.core.players.contract import Episode, Player
from rlrepro.core.players.select import make_player
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import episode_seeds

LONGEST_TEST = 27_000  # steps: the half hour of Atari after which published tests stop


class Tester:
    def __init__(self, settings: AgentSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self._player: Player | None = None

    def returns(self, policy: Policy, number: int) -> list[float]:
        """Of the run's test `number`, whose randomness is its own."""
        self._player = self._player or make_player(policy.spec)
        self._player.spec = policy.spec  # for its normaliser
        seeds = episode_seeds(self._settings.test_episodes, self._seed, "test episodes", number)
        sampled = self._settings.test_actions == "sampled"
        episodes = [Episode(seed, LONGEST_TEST, sampled) for seed in seeds]
        return [float(played.score) for played in self._player.play(policy.theta, episodes)]

    def close(self) -> None:
        if self._player:
            self._player.close()
