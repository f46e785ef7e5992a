"""What a trace's file holds, and what each of its arrays means.

It is a NumPy .npz. A network has an array for each variable, such as `gradients/pi/w`, and the
part before the first slash is the *stage*. `about` is an `About` in JSON.
"""

from math import ceil, prod
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

Arrays = dict[str, np.ndarray]

MOST_NUMBERS = 2**14  # of a result's matrix; a larger one keeps only evenly spaced rows

LAYERS = (
    "A layer is x @ w + b. A convolution's w is [height, width, in, out], and images flatten with "
    "channels last. An LSTM's gates are input, forget, output, candidate."
)
_MEANINGS = {
    "weights": "before the update",
    "old_weights": "played the batch, and give the results up to `returns`",
    "target_weights": "the target network",
    "critic_weights": "where actions join, they follow a layer's other inputs",
    "target_actor_weights": "the actor's target network",
    "target_critic_weights": "the critic's target network",
    "observations": "as the network takes them, after any normalising",
    "episode_starts": "the observation is an episode's first",
    "actions": "as the policy gave them, before any clip or rescaling",
    "rewards": "as the learner takes them, after any scaling",
    "next_observations": "what each step reached, even where a reset followed",
    "terminated": "the task ended at this step",
    "truncated": "a time limit cut the episode at this step",
    "minibatches": "a row for each; step t of environment e is 2t + e, or e with an LSTM",
    "importance": "priority to the power -β, not yet divided by the largest",
    "values": "of `observations`",
    "next_values": "of `next_observations`, whether or not the episode ended",
    "log_probs": "of `actions`, summed over their dimensions",
    "advantages": "before any standardising",
    "returns": "the targets of the values",
    "ratios": "of `weights` to `old_weights`; from here on, of the first minibatch",
    "standardised_advantages": "as the surrogate takes them",
    "policy_loss": "the objective, negated",
    "value_loss": "of the squared errors, before vf_coef; halved in PPO, but not in A2C or A3C",
    "entropy": "the mean, before ent_coef and its minus sign",
    "kl": "the mean of KL(old ‖ new), before kl_coef",
    "q_values": "of `observations`: for `actions` in DDPG, and for every action in DQN",
    "targets": "the reward, plus the discounted value of what follows",
    "priorities": "the transitions' new ones, to the power α",
    "loss": "what the optimiser descends",
    "gradients": "of that loss, before any clip",
    "gradient_norm": "of all those together",
    "new_weights": "after the first step of a fresh optimiser",
    "final_weights": "after its second step",
    "new_target_weights": "after its move towards the new weights",
    "noise": "ε for each pair of offspring, which play weights + σε and weights - σε",
    "noise_indices": "where each ε starts in the table of noise",
    "scores": "the returns of each pair, in that order",
    "sign_scores": "the sums of their rewards' signs",
    "second_scores": "for a second step, on the same noise and sign_scores",
    "ranks": "what weighs each offspring; ties share their mean rank",
    "gradient": "Σ (rank⁺ - rank⁻) ε / offspring; not divided by σ, and before weight decay",
    "fitness": "of each member: the offspring, and then the old parents, best first",
    "old_elite": "its number among those members",
    "validation_scores": "the mean that each member would get, were it validated",
    "ranking": "the numbers of the members that compete, fittest first",
    "contenders": "those that play for the elite's place, the old elite first",
    "elite": "the new one",
    "parents": "of the next generation, in order of their numbers",
}


class About(BaseModel):
    format: Literal[1] = 1
    config: str
    algorithm: str
    env: str
    settings: dict[str, Any]
    inputs: list[str]
    results: dict[str, tuple[int, ...]]  # their whole shapes, in the order of their computing
    # What was changed, for each row of `variant_places` and `variant_values`. Those arrays are
    # [variant, result, sample]: some flat indices into each result, and what then stood there.
    variants: list[str]


def stage_of(name: str) -> str:
    return name.partition("/")[0]


def meaning(name: str) -> str:
    stage = stage_of(name)
    of_any_network = stage.replace("actor_", "").replace("critic_", "")
    return _MEANINGS.get(stage) or _MEANINGS.get(of_any_network, "")


def row_stride(shape: tuple[int, ...]) -> int:
    return ceil(prod(shape) / MOST_NUMBERS) if len(shape) > 1 else 1


def thinned(array: np.ndarray) -> np.ndarray:
    return array[:: row_stride(array.shape)] if array.ndim else array
