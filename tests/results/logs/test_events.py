import pytest
from log_files import RUN, events

MEAN, EPISODE = "rollout/ep_rew_mean", "charts/episodic_return"
RLLIB = "ray/tune/env_runners/episode_return_mean", "ray/tune/num_env_steps_sampled_lifetime"


def tagged(tag, rows):
    return [(step, {"losses/value_loss": 7.0, tag: float(score)}) for step, score in rows]


@pytest.mark.parametrize(
    ("tag", "flag", "is_mean"),
    [
        (EPISODE, None, False),
        (MEAN, None, True),
        ("test/reward", None, True),
        ("test/returns_stat/mean", None, True),
        ("train/reward", "train/reward", True),
        ("episode_reward", "episode_reward", False),
        ("mine", "mine", False),
    ],
)
def test_events_that_count_steps(read, tag, flag, is_mean):
    log = read(events("run", tagged(tag, RUN), as_tensors=tag == "mine"), tag=flag)
    assert list(zip(log.steps, log.returns, strict=True)) == RUN
    assert (log.return_column, log.step_column, log.is_mean) == (tag, "step", is_mean)


@pytest.mark.parametrize(
    ("tag", "steps"),
    [("eprewmean", "misc/total_timesteps"), ("ep_reward_mean", "total_timesteps"), RLLIB],
)
def test_events_that_count_writes(read, refused, tag, steps):
    rows = enumerate([(500, float("nan")), *RUN], 1)
    log = read(events("run", [(n, {tag: score, steps: step}) for n, (step, score) in rows]))
    assert list(zip(log.steps, log.returns, strict=True)) == RUN
    assert steps.endswith(log.step_column)
    assert "--step-column" in refused(events("bare", tagged(tag, RUN)))
    assert read("bare", step_column="step").steps[-1] == 10**6


def test_the_learners_reward_is_read_only_when_named(refused):
    assert "add --tag episode_reward" in refused(events("run", tagged("episode_reward", RUN)))


def test_steps_that_restart_are_refused_and_episodes_out_of_turn_are_sorted(read, refused):
    twice = [((step - 1) % 500_000 + 1, score) for step, score in RUN]
    for tag in (MEAN, EPISODE):
        assert "fall from 500,000 to 10,000" in refused(events("run", tagged(tag, twice)))
    swapped = events("run", tagged(EPISODE, [RUN[1], RUN[0], *RUN[2:]]))
    assert read(swapped).returns[:2].tolist() == [22, 44]


def test_a_resumed_runs_events_replace_what_it_repeats(read, refused):
    events("run", tagged(MEAN, [(1, 1), (2, 2), (3, 3), (4, 4), (5, -1)]))
    events("run", tagged(MEAN, [(5, 5), (6, 6)]), number=2)
    events("run", [], number=3)
    assert read("run").returns.tolist() == [1, 2, 3, 4, 5, 6]
    events("run", tagged(MEAN, [(1, 7)]), number=4)
    assert "logs the same steps" in refused("run")


def test_cleanrls_settings_tell_its_experiments_apart(sets):
    for seed, name in enumerate(["ppo", "ppo", "sac", "sac"]):
        settings = {"exp_name": name, "env_id": "Hopper-v4"}
        events(f"runs/{seed}", tagged(EPISODE, RUN[seed:]), settings=settings)
    found = [(one.name, one.env, len(one.logs)) for one in sets("runs")]
    assert found == [("ppo", "Hopper-v4", 2), ("sac", "Hopper-v4", 2)]


@pytest.mark.parametrize("block", [5, 100, 2**16])
def test_events_that_are_cut_or_damaged(read, refused, capfd, caplog, monkeypatch, block):
    monkeypatch.setattr("rlrepro.results.logs.events._BLOCK", block)
    file = events("run", tagged(MEAN, RUN[:3]))
    whole = file.read_bytes()
    assert f"did you mean '{MEAN}'" in refused(file, tag="ep_rew_mean")
    for cut in (1, 30, 69):
        file.write_bytes(whole[:-cut])
        assert read(file).returns.tolist() == [22, 44]
    for position in (0, len(whole) - 6):  # in a length, and in a value
        file.write_bytes(whole[:position] + b"\xff" + whole[position + 1 :])
        assert "damaged" in refused(file)
    assert (capfd.readouterr().err, caplog.text) == ("", "")
