"""On-policy collection on Atari as one op, in which each console plays on a thread of its own."""

from typing import cast

from rlrepro.agents.backend import Backend
from rlrepro.agents.collect.environments import EpisodeLog, EpisodeStats, RolloutState, TrainingEnv
from rlrepro.agents.collect.rollouts import Rollout, RolloutCollector, Steps
from rlrepro.agents.networks.actor_critic import ActorCritic
from rlrepro.gym_tf.atari.games import OBSERVATION_SHAPE
from rlrepro.gym_tf.native import exact
from rlrepro.gym_tf.native.backend import atari_backend, atari_ops
from rlrepro.gym_tf.pools.hosted import HostedEnv
from rlrepro.system.arrays import Array, Tree
from rlrepro.system.runtime import tf


class AtariCollector(RolloutCollector):
    """Its rollouts hold bytes where the preprocessing makes them, and come bootstrapped."""

    def __init__(self, env: TrainingEnv, network: ActorCritic, compiler: Backend) -> None:
        super().__init__(env, network, compiler)
        self._compiled_play = compiler(self._play)

    @staticmethod
    def fits(env: TrainingEnv, network: ActorCritic) -> bool:
        return (
            env.info.kind == "atari"
            and network.layers.is_native
            and atari_backend() == "native"
            and not env.settings.normalisation.norm_obs
            and env.settings.rollout_shape[0] != "episode"  # whose rows would mostly be padding
        )

    def collect(
        self, theta: Array, start: RolloutState, draws: Tree, copy: int = 0
    ) -> tuple[RolloutState, Rollout, EpisodeLog]:
        consoles = cast(HostedEnv, self.env.batches[copy]).pool.number
        (inputs, first, stats), steps, last_values, log = self._compiled_play(
            consoles, theta, start.first, start.stats, *draws
        )
        self.env.on_steps(int(steps.played.sum()))
        after = start._replace(inputs=inputs, first=first, stats=stats)
        return after, Rollout(steps, {}, None, {}, last_values), log

    def _play(
        self,
        consoles: Array,
        theta: Array,
        first: Array,
        stats: EpisodeStats,
        noise: Array,
        seeds: Array,
    ) -> Tree:
        env, settings = self.env, self.env.settings
        played = atari_ops().rlrepro_atari_rollout(
            consoles,
            theta,
            noise,
            seeds,
            dtype=tf.uint8 if env.shows_bytes else tf.float32,
            stops_at_game_over=self.stops,
            stops_at_lost_life=self.stops and settings.life_loss_is_terminal,
            **self.network.layers.attributes,
        )
        played.observations.set_shape((*seeds.shape, *OBSERVATION_SHAPE))
        played.logits.set_shape(noise.shape)
        played.played.set_shape(seeds.shape[1:])
        outcome = played.rewards, played.terminated, played.truncated, played.life_lost
        for column in *outcome, played.values, played.actions, played.values_left:
            column.set_shape(seeds.shape)

        # XLA makes one call of what would be a loop of small ops.
        @exact.jit
        def account(
            stats: EpisodeStats, first: Array, outcome: Tree, values_left: Array, count: Array
        ) -> Tree:
            raw = env.raw_step(*outcome)
            after, (rewards, log) = env.account_all(stats, raw, count if self.stops else None)
            cut = raw.ended & ~raw.terminal
            rewards = tf.cast(rewards, tf.float32) + settings.gamma * tf.where(
                cut, values_left, 0.0
            )
            firsts = tf.concat([first[None], raw.ended], 0)
            return after, firsts[:-1], firsts[count], rewards, raw.ended, log.length > 0, log

        after, firsts, last_first, rewards, ended, filled, log = account(
            stats, first, outcome, played.values_left, played.played[0]
        )
        chosen = played.observations, firsts, played.actions
        steps = Steps(*chosen, rewards, ended, filled, played.logits, played.values)
        return (played.last_observations, last_first, after), steps, played.last_values, log
