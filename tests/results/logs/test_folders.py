from pathlib import Path

import pytest
from log_files import RUN, events, monitor, table, write

PONG = "PongNoFrameskip-v4"


def shape(found):
    return {one.name: len(one.logs) for one in found}


def seeds(folder, count=3, env="Hopper-v4"):
    for seed in range(count):
        monitor(f"{folder}/seed-{seed}/0.monitor.csv", [(seed, 1000)] * 9, env)


def test_folders_of_seeds_are_sets_named_for_them(sets):
    for name in "abc":
        seeds(f"all/{name}")
    assert shape(sets("all")) == shape(sets("all/a", "all/b", "all/c")) == dict.fromkeys("abc", 3)
    assert shape(sets("all/a/seed-0", "all/a/seed-1/0.monitor.csv")) == {"a": 2}


def test_a_set_keeps_its_name_from_task_to_task(sets):
    for env in ("Hopper-v4", "Ant-v4"):
        seeds(f"mine/{env}", env=env)
    found = [(one.name, one.env) for one in sets("mine")]
    assert found == [("mine", "Ant-v4"), ("mine", "Hopper-v4")]


def test_a_seed_may_lie_deeper_and_a_copy_counts_once(sets):
    for name, score in (("a", 1), ("b", 2), ("copy", 2)):
        events(f"logs/{name}/PPO_1", [(5, {"rollout/ep_rew_mean": score})])
    (found,) = sets("logs")
    assert [log.returns[0] for log in found.logs] == [1, 2]
    assert "is a copy of" in found.notes[0]


def test_links_are_followed_but_not_in_a_circle(sets, refused):
    seeds("store")
    seeds("linked", 1)
    for seed in (1, 2):
        Path(f"linked/seed-{seed}").symlink_to(f"../store/seed-{seed}")
    Path("linked/again").symlink_to(".")
    assert shape(sets("linked")) == {"linked": 3}
    Path("linked/seed-3").symlink_to("../unmounted")
    assert "seed-3: a link to nothing" in refused("linked")


@pytest.mark.parametrize("names", [("train.", "eval."), ("0.", "eval_0."), ("train/", "test/")])
def test_test_episodes_beside_training_are_left_out(sets, read, names):
    monitor(f"run/{names[0]}monitor.csv", [(1200, 1000)] * 500)
    tests = monitor(f"run/{names[1]}monitor.csv", [(3000, 1000)] * 300)
    (found,) = sets("run")
    assert [(log.steps[-1], set(log.returns)) for log in found.logs] == [(500_000, {1200})]
    assert "test episodes" in found.notes[0]
    assert read(tests).returns[0] == 3000


def test_monitor_files_are_added_up_only_if_they_are_parallel(read, refused, sets):
    for number in range(2):
        monitor(f"run/{number}.monitor.csv", [(number, 500)] * 9)
        monitor(f"seeds/seed{number}.monitor.csv", [(number, 500)] * 9)
    assert (read("run").steps[-1], shape(sets("seeds"))) == (9000, {"seeds": 2})
    monitor("run/1.monitor.csv", [(9, 500)] * 9, began=200)
    assert "one after another" in refused("run")
    monitor("run/1.monitor.csv", [(9, 500)])
    assert "differ much" in refused("run")
    monitor("run/1.monitor.csv", [(9, 500)] * 9).rename("run/other.monitor.csv")
    assert "in their names" in refused("run")


def test_a_runs_folder_is_one_seed_whatever_else_it_holds(read):
    table("run/progress.csv", "total_timesteps,ep_reward_mean", RUN)
    events("run", [(5, {"episode_reward": 1})])
    assert read("run").return_column == "ep_reward_mean"
    monitor("run/0.monitor.csv", [(9, 500)])
    assert read("run").return_column == "r"
    assert read("run", tag="episode_reward").returns.tolist() == [1]


def test_a_log_beside_folders_of_logs_is_refused_and_a_table_of_results_is_not(sets, refused):
    seeds("logs")
    write("logs/results.csv", "name,verdict\na,pass\n")
    assert shape(sets("logs")) == {"logs": 3}
    table("logs/summary.csv", "steps,return", RUN)
    assert "both summary.csv and folders" in refused("logs")


def test_our_own_runs_are_passed_over(sets, refused):
    events("all/ours/tensorboard", [(5, {"episode_reward": 1})])
    assert sets("all", runs=[Path("all/ours")]) == []
    write("links/notes.md", "").with_name("a").symlink_to("../all/ours")
    assert sets("links", runs=[Path("links/a")]) == []
    table("all/test.csv", "steps,return", RUN)
    assert shape(sets("all", runs=[Path("all/ours")])) == {"test": 1}
    assert "no run folder, log" in refused(write("empty/notes.md", "").parent)


@pytest.mark.parametrize(("length", "unit"), [(900, "steps"), (3600, "frames")])
def test_a_monitors_unit_is_told_from_its_first_episodes(read, length, unit):
    log = read(monitor("monitor.csv", [(-21, length)] * 10, PONG))
    assert (log.unit, log.steps[-1]) == (unit, 9000)


@pytest.mark.parametrize("length", [400, 1600, 2500, 7000])
def test_an_unclear_unit_is_asked_for(read, refused, length):
    log = monitor("monitor.csv", [(-21, length)] * 10, PONG)
    assert "--log-unit" in refused(log)
    assert read(log, unit="frames").steps[-1] == 10 * length / 4


def test_only_atari_has_frames(read, refused):
    log = table("log.csv", "frames,return", RUN)
    assert (read(log, env=PONG).steps[-1], read(log, env="Ant-v4").steps[-1]) == (250_000, 10**6)
    assert "no Atari game" in refused(log, env="Ant-v4", unit="frames")


def test_a_log_and_the_flag_must_agree_on_the_environment(refused):
    assert f"{PONG} and Qbert" in refused(monitor("monitor.csv", [(-21, 900)], PONG), env="Qbert")
