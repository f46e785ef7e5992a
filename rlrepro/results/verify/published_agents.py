"""Published weights, played here and judged by the score that goes with them."""

import json
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from rlrepro.core.policy import Policy
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import ATARI_STARTS
from rlrepro.results.verify.downloads import Weights, check_statistics, genome_in
from rlrepro.results.verify.measure import play
from rlrepro.results.verify.protocols import WITHOUT_A_SOURCE, Protocol, protocol_for
from rlrepro.results.verify.published import ATARI_TEST_STEPS, Row, all_rows
from rlrepro.results.verify.random_play import random_play
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.verdict import judge, margin_note
from rlrepro.runs.loading import load_policy

UBER = "uber-research/deep-neuroevolution/6ab22e190d3c0102a945dcce0c1d744eb610bdb9"
ZOO = "araffin/rl-baselines-zoo/ff84f398a1fae65e18819490bb4e41a201322759"
MUUPAN = "muupan/async-rl/5c5844f"
_ZOO_FOLDERS = {"ppo2": "PPO", "a2c": "A2C", "ddpg": "DDPG"}


@dataclass(frozen=True)
class Agent:
    name: str
    weights: Weights
    row: Row
    protocol: Protocol
    published_episodes: int
    notes: tuple[str, ...] = ()
    whose: str = "the published"  # the score that goes with it


def _zoo_row(folder: str, env: str) -> Row | None:
    wanted = ("zoo", _ZOO_FOLDERS.get(folder), env)
    return next((r for r in all_rows() if (r.source, r.algorithm, r.environment) == wanted), None)


def _zoo(name: str, folder: str, env: str, checksum: str, statistics: str | None = None) -> Agent:
    row = _zoo_row(folder, env)
    assert row
    (episodes,) = re.findall(r"(\d+) episodes", row.protocol)
    weights = Weights(ZOO, f"trained_agents/{folder}/{env}.pkl", checksum, statistics)
    return Agent(f"replay/{name}", weights, row, protocol_for(row), int(episodes))


_FROSTBITE = Agent(
    "replay/ga-frostbite",
    Weights(
        UBER,
        "gpu_implementation/neuroevolution/display.py",
        "7c27387e2f8e65da2a912fd6ac5d967207fa9f7b659b40a204dfba3945167691",
    ),
    Row(
        "uber_recorded", "GA", "Frostbite", 3320.7, "mean", None, "", "each of the 30 no-op starts"
    ),
    Protocol("last", episodes=ATARI_STARTS),
    published_episodes=ATARI_STARTS,
    notes=(
        "we know of no published score for this genome; the paper's 4,536 (1B frames) and "
        "6,220 (6B) are medians of five runs",
    ),
    whose="our own recording's",
)
_HUMANOID = Agent(
    "replay/es-humanoid",
    Weights(
        UBER,
        "visual_inspector/sample_data/mujoco/final_xy_bc/snapshots/snapshot_gen_0097/"
        "snapshot_parent_0097.h5",
        "7b89444bfe5f63aa4ab71a3898859260a230900867f258e7c11577c132028f88",
    ),
    Row("uber_sample", "ES", "Humanoid-v1", 6860.9, "mean", None, "", "one recorded fitness"),
    Protocol("last", episodes=10),
    published_episodes=1,
)
_BREAKOUT = Agent(
    "replay/a3c-breakout",
    Weights(
        MUUPAN,
        "trained_model/breakout_ff/80000000_finish.h5",
        "3c1cbb714570ff6d07cccfc445990fc568d121b3c3b8b483b31147da4d3686e8",
    ),
    Row("muupan", "A3C-FF", "Breakout", 417.8, "mean", None, "", "10 episodes; sampled actions"),
    Protocol("last", episodes=10, sample=True, cutoff=ATARI_TEST_STEPS),
    published_episodes=10,
)
_ZOO_AGENTS = (
    _zoo(
        "ppo-cartpole",
        "ppo2",
        "CartPole-v1",
        "a1079dd3dee1dbea665e02e799654a3ae2795bbf3758bf46802be8b46b21b391",
    ),
    _zoo(
        "ppo-acrobot",
        "ppo2",
        "Acrobot-v1",
        "b80266bc4c5eca9d6ff0bfbef7784cbff156178ae23f981f994d21d90622649c",
        "1fb767973fef9affcb5d7b7562b6b39e1299ee1abfba353196f1a15cf55cebf8",
    ),
    _zoo(
        "ppo-pendulum",
        "ppo2",
        "Pendulum-v0",
        "158c899482e86c221c521a656c4180248b000f13b3ab04c061e32d1b2a907600",
    ),
    _zoo(
        "a2c-cartpole",
        "a2c",
        "CartPole-v1",
        "4adb49a17a1c8105202c6658868c18871fc80cbd18ff254153fb91916206a2c7",
    ),
    _zoo(
        "a2c-mountaincar-continuous",
        "a2c",
        "MountainCarContinuous-v0",
        "16e2019ffcd439c3ecb68fa0e98c926aa5f8dc1adb38708bf3c80c20cd508652",
        "6e9706310bfed370eabb8158f37f1b7da3dde1b7d0f924837009c5672c9020fe",
    ),
    _zoo(
        "ddpg-pendulum",
        "ddpg",
        "Pendulum-v0",
        "db2df3d4384fd291b8636cc861729ef6beacff395d42123bba0e1609cb0e22e3",
    ),
)
AGENTS = {agent.name: agent for agent in (_FROSTBITE, _HUMANOID, _BREAKOUT, *_ZOO_AGENTS)}
# These need an extra that `replay` does not, so they are played only when their file is named.
_BOX2D_AGENTS = (
    _zoo(
        "ppo-lunarlander",
        "ppo2",
        "LunarLander-v2",
        "f66d72093a98019487f7bdf343da6db5518a4822aa5c0d3c535b1b2a469f33c8",
    ),
    _zoo(
        "a2c-bipedalwalker-hardcore",
        "a2c",
        "BipedalWalkerHardcore-v2",
        "43618b416f0690f750548bd8d112da48f061e21f449c93228d5190d0abe71103",
        "489c4f64e2c8121560451b81af12162e3c447d05036264196d9bba82c5c948df",
    ),
    _zoo(
        "ddpg-bipedalwalker",
        "ddpg",
        "BipedalWalker-v2",
        "f74c13a997ffd19914567da08779f957d733f5f393cfd9b1cc6a3ee5c8cb891e",
    ),
)


def agent_in(file: Path) -> Agent | None:
    """Known by its checksum, whatever it is called, or else by its place in a clone of the zoo."""
    for agent in (*AGENTS.values(), *_BOX2D_AGENTS):
        if agent.weights.is_in(file):
            check_statistics(agent.weights, file)
            return agent
    folder = file.absolute().parent
    if folder.parent.name != "trained_agents" or not _zoo_row(folder.name, file.stem):
        return None
    note = "taken for the zoo's agent by its path; we have no checksum of it"
    agent = _zoo("", folder.name, file.stem, checksum="")
    return replace(agent, name=f"{folder.name}/{file.name}", notes=(note,))


def load_agent(agent: Agent, file: Path, env: str | None = None) -> Policy:
    env = registry.resolve(env or agent.row.environment)
    if not agent.weights.is_genome:
        return load_policy(file, env)
    genome = {"model": "LargeModel", "seeds": genome_in(file.read_bytes(), agent.weights.checksum)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "genome.json")
        path.write_text(json.dumps(genome))
        return load_policy(path, env)


def replay(agent: Agent, policy: Policy, margin: float, progress: bool) -> Result:
    result, returns = _played(agent.name, policy, agent.protocol, progress)
    result = (
        replace(result, margin=margin).noting(*agent.notes, *margin_note(margin)).beside(agent.row)
    )
    env = policy.spec.env
    if result.env != registry.resolve(agent.row.environment) or registry.customisation(env):
        reason = f"another environment: the published score is for {agent.row.environment}"
        return replace(result, reason=reason)
    floor = random_play(env).score
    judgement = judge(
        returns,
        published=agent.row.score,
        published_count=agent.published_episodes,
        random_play=floor,
        margin=margin,
        whose=agent.whose,
    )
    return result.judged(judgement, floor, env)


def replay_unknown(name: str, policy: Policy, progress: bool) -> Result:
    reason = "not one of the published agents, so its budget is unknown; name a run folder instead"
    return replace(_played(name, policy, WITHOUT_A_SOURCE, progress)[0], reason=reason)


def _played(
    name: str, policy: Policy, protocol: Protocol, progress: bool
) -> tuple[Result, list[float]]:
    returns = play(policy, protocol, label=name if progress else None)
    result = Result(
        name=name,
        env=policy.spec.env.id,
        score=fmean(returns),
        statistic="mean",
        measured=f"{len(returns):,} episodes, with {protocol.actions} actions",
    )
    return result, returns
