"""On-policy collection on MuJoCo as one op, with the normaliser and the policy in its loop."""

from typing import cast

import numpy as np

from rlrepro.agents.collect.environments import EpisodeLog, RolloutState, TrainingEnv
from rlrepro.agents.collect.rollouts import Rollout, RolloutCollector, Steps
from rlrepro.agents.networks.actor_critic import ActorCritic
from rlrepro.agents.parts.normalisation import Moments
from rlrepro.core.players.physics import can_control, controller
from rlrepro.gym_tf.physics.pool import PhysicsPool
from rlrepro.gym_tf.pools.hosted import HostedEnv
from rlrepro.system.arrays import Array, Tree

_NO_MOMENTS = Moments(np.zeros(0), np.zeros(0), np.zeros(()))


class PhysicsCollector(RolloutCollector):
    @staticmethod
    def fits(env: TrainingEnv, network: ActorCritic) -> bool:
        return (
            isinstance(getattr(env.batches[0], "pool", None), PhysicsPool)
            and can_control(network.actor)
            and env.settings.acts_cheaply  # which a recurrent critic does not
            and not env.settings.stops_with_episode
        )

    def collect(
        self, theta: Array, start: RolloutState, draws: Tree, copy: int = 0
    ) -> tuple[RolloutState, Rollout, EpisodeLog]:
        env, actor, normalisation = self.env, self.network.actor, self.env.settings.normalisation
        if env.fixed:  # from a warm start, and known only after this collector was chosen
            return super().collect(theta, start, draws, copy)
        noise, seeds = draws
        played = cast(HostedEnv, env.batches[copy]).pool.rollout(
            theta=theta[: actor.num_params],
            noise=noise,
            seeds=seeds,
            first_inputs=start.inputs,
            clip=np.float64(normalisation.clip_obs),
            counts_ends=normalisation.norm_obs_counts_ends,
            **(start.observed or _NO_MOMENTS)._asdict(),
            **controller(actor, env.info.action),
        )
        env.on_steps(seeds.size)
        raw = env.raw_step(played.rewards, played.terminated, played.truncated, None)
        stats, (rewards, log) = self._account(start.stats, raw, None)
        first = np.concatenate([start.first[None], raw.ended])
        steps = Steps(
            played.inputs[:-1], first[:-1], played.actions, rewards, raw.ended, log.length > 0
        )
        if not env.settings.time_limit_is_terminal:
            cut = raw.ended & ~raw.terminal
            steps = steps._replace(truncated=cut, reached=played.reached, reached_memory={})
        moments = Moments(played.new_mean, played.new_variance, np.array(played.new_count))
        after = start._replace(
            inputs=played.inputs[-1],
            first=first[-1],
            observed=start.observed and moments,
            stats=stats,
        )
        return after, Rollout(steps, {}, after.inputs, {}), log
