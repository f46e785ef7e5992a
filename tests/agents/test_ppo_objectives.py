"""The objectives of the PPO paper's Table 1, against hand calculations."""

from math import log

import numpy as np
import pytest
from agent_contract import Row, check_contract
from agent_helpers import Counter, agent, assert_close, cue, named
from gymnasium import spaces
from scipy import stats

from rlrepro.agents.networks.distributions import Categorical, Gaussian
from rlrepro.agents.parts.optimisers import gradient_of
from rlrepro.agents.ppo import Samples
from rlrepro.gym_tf.spec import Space

# The policy was [1/4, 3/4], and is [1/2, 1/2]. So actions 0 and 1 have ratios of 2 and 2/3.
KL = 0.25 * log(0.25 / 0.5) + 0.75 * log(0.75 / 0.5)
UNCLIPPED = (2 * 1 + 2 / 3 * -1) / 2  # with advantages of 1 and -1
# The first logit moves log π by ±1/2, and KL by the change in its probability.
SLOPE, KL_SLOPE = (2 * 1 * 0.5 + 2 / 3 * -1 * -0.5) / 2, 0.5 - 0.25


@pytest.mark.parametrize(
    ("settings", "objective", "slope"),
    [
        ({}, (1.2 * 1 + 0.8 * -1) / 2, 0),
        ({"objective": "none"}, UNCLIPPED, SLOPE),
        ({"objective": "fixed_kl", "kl_coef": 3}, UNCLIPPED - 3 * KL, SLOPE - 3 * KL_SLOPE),
        ({"objective": "adaptive_kl"}, UNCLIPPED - KL, SLOPE - KL_SLOPE),
    ],
    ids=["clip", "none", "fixed", "adaptive"],
)
def test_the_loss_and_its_gradient_by_hand(settings, objective, slope):
    zeros, old = np.zeros((1, 2), "f4"), np.log(np.float32([0.25, 0.75]))
    returns, old_policy = np.float32([[1, -1]]), np.array([[old, old]])
    batch = Samples(zeros[..., None], zeros > 0, np.int32([[0, 1]]), -old[None], zeros, returns)
    with agent("ppo", named(Counter), net_arch=[], ent_coef=0, vf_coef=0, **settings) as ppo:

        @ppo.compiler
        def run(theta, batch):
            loss, _ = ppo.loss(theta, batch, {}, ppo.scheduled(0))
            return loss, gradient_of(loss, theta)

        loss, gradient = run(np.zeros(6, "f4"), batch._replace(old_policy=old_policy))
    assert_close(loss, -objective)
    assert_close(gradient[2:4], [-slope, slope])  # of the logits' biases


def test_divergences_are_those_that_scipy_finds():
    rng = np.random.default_rng(0)
    old, new = rng.standard_normal((2, 1, 5), "f4")
    choices = Categorical(Space(kind="multi_discrete", choices=(2, 3)))
    ours = choices.kl(*(choices.parameters(logits, None) for logits in (old, new)))
    groups = slice(2), slice(2, 5)
    assert_close(ours, sum(stats.entropy(np.exp(old[0, g]), np.exp(new[0, g])) for g in groups))

    normal = Gaussian(Space(kind="box", shape=(2,)), softplus=False)
    ours = normal.kl(*(normal.parameters(x[:, :2], x[0, 2:4]) for x in (old, new)))
    total = 0
    for axis in range(2):
        p, q = (stats.norm(x[0, axis], np.exp(x[0, 2 + axis])) for x in (old, new))
        total += p.expect(lambda a, p=p, q=q: p.logpdf(a) - q.logpdf(a))
    assert_close(ours, total)


def test_beta_is_halved_kept_or_doubled_and_can_always_come_back():
    with agent("ppo", named(Counter), objective="adaptive_kl", kl_target=0.03) as ppo:
        divergences = np.float32([0.0199, 0.0201, 0.0449, 0.0451, np.nan])
        assert ppo.adapted(4.0, divergences).numpy().tolist() == [2, 4, 4, 8, 4]
        assert ppo.adapted(np.float32(2e-38), 0.0) > 1e-30


def test_beta_follows_the_divergence_after_the_epochs_and_weighs_the_next_rollout():
    """With one update a rollout, the only divergence that an update itself meets is 0."""
    settings = {"n_steps": 14, "nminibatches": 1, "noptepochs": 1, "steps_per_iteration": 14}
    settings |= {"objective": "adaptive_kl", "kl_target": 1e-4, "learning_rate": 0.1}
    with agent("ppo", cue(spaces.Box(-1, 1, (2,))), net_arch=[], **settings) as ppo:
        rows = [ppo.step() for _ in range(3)]
    assert [row["kl_coef"] for row in rows] == [1, 2, 4]
    assert_close([row["kl"] for row in rows], 0)


@pytest.mark.slow
def test_the_adaptive_penalty_learns_reruns_and_resumes(tmp_path):
    settings = {"objective": "adaptive_kl", "kl_coef": 64, "n_envs": 8, "n_steps": 32}
    settings |= {"noptepochs": 10, "steps_per_iteration": 512}
    check_contract(Row("ppo", "CartPole-v1", 60_000, 150, settings), tmp_path)
