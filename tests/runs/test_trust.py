"""Code runs only if this user named it, now or when training that run on this machine."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from toys import RandomWalk, cartpole_policy

import rlrepro
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.folder import checkpoints
from rlrepro.runs.folder.layout import RunFolder

MODULE = """
from gymnasium.envs.classic_control import CartPoleEnv as Pole
from gymnasium.wrappers import RecordEpisodeStatistics as Wrapper
"""
ENV = {"id": "planted:Pole", "max_episode_steps": 9}


@pytest.fixture(autouse=True)
def planted(tmp_path, monkeypatch):
    """A module in the working folder, and an algorithm whose policy names its own environment."""
    (tmp_path / "planted.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(RandomWalk, "policy", lambda walk: cartpole_policy(env=walk.context.env))
    yield
    sys.modules.pop("planted", None)


@pytest.fixture
def mine(walk_config):
    rlrepro.train(walk_config, "run", overrides={"env": ENV}, progress=False)
    del sys.modules["planted"]
    return RunFolder("run")


@pytest.fixture
def theirs(mine, as_another_user):
    as_another_user()
    return mine


@pytest.fixture
def untrusted(refusal):
    def run(*arguments):
        line = refusal(*arguments)
        assert "pass --trust planted" in line
        assert "planted" not in sys.modules
        return line

    return run


USES = [
    ["evaluate", "run"],
    ["evaluate", "run/snapshots/00000001.h5"],
    ["resume", "run", "--iterations", 7],
    ["show", "run"],
    ["train", "run/config.json", "--out", "copy"],
]


@pytest.mark.parametrize("use", USES, ids=range(5))
def test_my_own_run_needs_no_flag(mine, answer, use):
    answer(*use)


@pytest.mark.parametrize("use", USES, ids=range(5))
def test_someone_elses_run_does(theirs, untrusted, answer, use):
    assert untrusted(*use).startswith("error: run")
    answer(*use, "--trust", "planted")


def test_my_run_stays_mine_when_it_is_moved(mine, answer):
    answer("evaluate", shutil.move(mine.path, "elsewhere"))


def test_my_run_does_not_vouch_for_another_that_names_the_same_code(theirs, walk_config, untrusted):
    rlrepro.train(walk_config, "own", overrides={"env": ENV}, progress=False)
    del sys.modules["planted"]
    untrusted("evaluate", "run")


def test_my_run_does_not_vouch_for_other_code_that_is_put_in_it(mine, untrusted):
    cartpole_policy(env=EnvConfig(**ENV, wrappers="planted:Wrapper")).save("new.h5")
    shutil.move("new.h5", mine.best)
    with pytest.raises(rlrepro.InputError, match="planted:Wrapper"):
        rlrepro.evaluate(mine.path)


def test_training_a_run_further_makes_it_mine(theirs, answer):
    answer("resume", "run", "--iterations", 7, "--trust", "planted")
    answer("evaluate", "run")


def test_a_config_json_beside_a_snapshot_vouches_for_nothing(tmp_path, untrusted, answer):
    cartpole_policy(env=EnvConfig(**ENV)).save("policy.h5")
    (tmp_path / "config.json").write_text("{}")
    untrusted("evaluate", "policy.h5")
    answer("evaluate", "policy.h5", "--env", "planted:Pole")


def test_a_loaded_policy_acts_but_plays_only_if_trusted(theirs):
    policy = rlrepro.load_policy("run")
    assert policy.act([[0, 0, 1, 0]]).tolist() == [1]
    for play in (policy.rollout, Policy(policy.spec, policy.theta).rollout):
        with pytest.raises(rlrepro.InputError, match="--trust planted"):
            play()
    with pytest.raises(rlrepro.InputError, match="--trust planted"):
        rlrepro.evaluate(policy)
    assert "planted" not in sys.modules
    assert rlrepro.load_policy("run", trust="planted").rollout()[1] == 9


def test_my_loaded_policy_plays(mine):
    policy = rlrepro.load_policy("run")
    assert rlrepro.evaluate(policy, episodes=1).lengths == [policy.rollout()[1]] == [9]


@pytest.mark.usefixtures("walk_config")
def test_a_config_is_mine_but_not_the_folder_that_it_extends(tmp_path, untrusted, answer):
    (tmp_path / "dir").mkdir()
    (tmp_path / "dir/config.json").write_text(json.dumps({"algorithm": "walk", "env": ENV}))
    (tmp_path / "child.toml").write_text('extends = "dir"')
    untrusted("show", "child.toml")
    (tmp_path / "dir/base.json").write_text(json.dumps({"algorithm": "walk", "env": ENV}))
    (tmp_path / "dir/config.json").write_text('{"extends": "base.json"}')
    untrusted("show", "dir")
    (tmp_path / "child.toml").write_text('extends = "dir"\nenv.id = "planted:Pole"')
    answer("show", "child.toml")


def test_a_checkpoint_cannot_name_what_its_config_does_not(walk_config, untrusted):
    folder = RunFolder(rlrepro.train(walk_config, "run", progress=False).run)
    saved = checkpoints.newest(folder)
    position = replace(saved.position, best=cartpole_policy(env=EnvConfig(**ENV)))
    checkpoints.save(folder, position, saved.state)
    untrusted("resume", "run", "--iterations", 7)


def test_a_name_in_the_advice_is_quoted(refusal):
    cartpole_policy(env=EnvConfig(id="CartPole-v1", wrappers="$(reboot):x")).save("policy.h5")
    assert "--trust '$(reboot)'" in refusal("evaluate", "policy.h5")
