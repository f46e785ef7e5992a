"""Dual-clip PPO (Ye et al. 2020, https://arxiv.org/abs/1912.09729): our PPO with one change.

It takes any of PPO's configs. From this folder:

    rlrepro train ppo/cartpole-quick --algo dual_clip:DualClipPPO --out runs/dual-clip
"""

import tensorflow as tf
from pydantic import Field

from rlrepro.agent_parts import PPO, PPOSettings


class DualClipSettings(PPOSettings):
    dual_clip: float = Field(3.0, gt=1)  # c, the largest ratio that counts against a bad action


class DualClipPPO(PPO):
    settings: DualClipSettings
    settings_type = DualClipSettings

    def surrogate(self, ratio: tf.Tensor, advantages: tf.Tensor, clip: tf.Tensor) -> tf.Tensor:
        """PPO's own has no floor where the advantage is negative."""
        plain = super().surrogate(ratio, advantages, clip)
        floored = tf.maximum(plain, self.settings.dual_clip * advantages)
        return tf.where(advantages < 0, floored, plain)
