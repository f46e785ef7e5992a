"""Our configs, upstream's eleven, and what is refused."""

import json
from contextlib import closing

import pytest
from evolution_helpers import build, golden

import rlrepro
from rlrepro.errors import InputError
from rlrepro.results.verify.sources import all_rows, row_for, task_of
from rlrepro.runs.config.resolve import load_experiment, shipped_names
from rlrepro.runs.folder.layout import RunFolder
from support import shared_file

FAMILIES = ("ga", "rs", "ga-ns", "es", "ns-es", "nsr-es", "nsra-es")
SHIPPED = [name for name in shipped_names() if name.partition("/")[0] in FAMILIES]
GPU_GA = golden("gpu_ga_selection.json")[0]["experiment"]
GPU_ES = golden("gpu_es_updates.json")[0]["experiment"]
CPU_GA = golden("es_ga_selection.json")["experiment"]
CPU_ES = golden("es_updates.json")[0]["experiment"]

# The algorithm, model, offspring, σ and cutoff that each of upstream's files means.
UPSTREAM = {
    "ga_atari_config": ("ga", "LargeModel", 1000, 0.002, 5000),
    "rs_atari_config": ("rs", "Model", 1000, 0, 5000),
    "es_atari_config": ("es", "ModelVirtualBN", 5000, 0.02, 5000),
    "es_gym_config": ("es", "SimpleClassifier", 5000, 0.02, 5000),
    "frostbite_ga": ("ga", "GAAtariPolicy", 5000, 0.005, 5000),
    "frostbite_es": ("es", "ESAtariPolicy", 5000, 0.005, 5000),
    "frostbite_nses": ("ns-es", "ESAtariPolicy", 100, 0.02, 5000),
    "frostbite_nsres": ("nsr-es", "ESAtariPolicy", 1000, 0.02, 5000),
    "humanoid": ("es", "MujocoPolicy", 1000, 0.02, None),
    "humanoid_nses": ("ns-es", "MujocoPolicy", 1000, 0.02, None),
    "humanoid_nsres": ("nsr-es", "MujocoPolicy", 1000, 0.02, None),
}


@pytest.mark.parametrize("name", UPSTREAM)
def test_upstreams_files_run_unedited(name):
    path = shared_file(f"golden/neuroevolution/configs/{name}.json")
    experiment = load_experiment(path)
    s = experiment.settings
    found = experiment.algorithm, s.model, s.population, s.power_at(0, 0), s.cutoff
    assert found == UPSTREAM[name]
    # One real generation, made small with upstream's own keys.
    small = {"episodes_per_batch": 2, "timesteps_per_batch": 1}
    if "game" in json.loads(path.read_text()):
        small = {"population_size": 2, "num_test_episodes": 1}
    small |= {"env.max_episode_steps": 8}
    if experiment.algorithm in ("ga", "rs"):
        small |= {"parents": min(s.parents, 2), "validation_episodes": 1}
    with closing(build(path, **small)) as search:
        metrics = search.step()
    assert (metrics["PopulationEpCount"], metrics["EpLenMean"]) == (2, 8)


def test_the_papers_config_is_upstreams():
    theirs = load_experiment(shared_file("golden/neuroevolution/configs/ga_atari_config.json"))
    ours = load_experiment("ga/frostbite-6b")
    assert (ours.settings, ours.env, ours.steps) == (theirs.settings, theirs.env, theirs.steps)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_config_has_the_budget_of_its_published_row(name):
    experiment = load_experiment(name)
    assert experiment.description
    assert experiment.source
    if experiment.published:
        row = row_for(experiment)
        assert row.budget in (None, row.spent(experiment.steps or 0, experiment.iterations or 0))


@pytest.mark.parametrize(
    ("config", "source"),
    [(name, "such2017_v3") for name in ("ga/frostbite", "ga/frostbite-6b", "rs/frostbite")]
    + [("es/frostbite", "such2017_v3"), ("es/frostbite-2b", "conti2018")]
    + [(f"{name}/frostbite", "conti2018") for name in ("ns-es", "nsr-es", "nsra-es")],
)
def test_env_picks_the_published_row_for_each_of_the_papers_games(config, source):
    own = load_experiment(config)
    theirs = [r for r in all_rows() if (r.source, r.algorithm) == (source, own.published.algorithm)]
    games = {row.environment for row in theirs if row.budget == own.published.budget}
    assert len(games) == (13 if source == "such2017_v3" else 12)
    for game in games:
        row = row_for(load_experiment(config, env=game))
        assert task_of(row.environment) == task_of(game)
        # ES is pinned to its own paper, whose scores the GA paper rounds.
        assert pytest.approx(row.score, abs=1) in [r.score for r in theirs if r.environment == game]


@pytest.mark.parametrize(
    ("config", "flags", "reason"),
    [
        ("ga/frostbite", "--set population=5", "population of 5 is smaller than its 20 parents"),
        ("ga/frostbite", "--set population_size=50", "is 'population' or 'parents' here"),
        ("ga/frostbite", "--set model=LargModel", "did you mean 'LargeModel'?"),
        ("ga/frostbite", "--env frostbit", "did you mean 'frostbite'?"),
        ("ga/frostbite", "--env CartPole-v1", "LargeModel needs images"),
        ("ga/frostbite", "--set model=ESAtariPolicy", "ESAtariPolicy has no genome"),
        ("ga/frostbite", "--set model=LargeDQN", "only to decode old genomes"),
        ("ga/frostbite", "--set observation_share=0.1", "are not normalised"),
        ("ga/frostbite", "--set validation_candidates=1", "use 2 or more, or 0"),
        ("rs/frostbite", "--set validation_candidates=1", "use 2 or more, or 0"),
        ("ga/frostbite", "--set elites=21", "more elites than parents"),
        ("ga/frostbite", "--set load_population=absent.pkl", "absent.pkl: no such file"),
        ("ga/frostbite", "--set population=1e9", "1,000,000"),
        ("ga/maze", "--set population=1e6 --set episodes_per_offspring=11", "at most 10,000,000"),
        ("ga-ns/maze", "--set population=1e6 --set neighbours=1e6", "population × neighbours"),
        ("ns-es/maze-quick", "--set agents=1e4 --set hidden=[9000,9000]", "agents × model"),
        ("ga/maze", "--set cutoff=100", "the maze pays only on its last step"),
        ("rs/frostbite", "--set parents=2", "random search has no parents"),
        ("es/frostbite", "--set population=7", "mirrored pairs; use 8"),
        ("es/frostbite", "--set population=1", "mirrored pairs; use 2"),
        ("es/frostbite", "--set population=0", "population = 0"),
        ("es/frostbite", "--set mutation_power=0", "mutation_power = 0"),
        ("es/cartpole-quick", "--set action_bins=5", "this environment's are discrete"),
        ("es/pendulum-quick", "--set action_bins=[0,1]", "must rise from -1 to 1"),
        ("ns-es/maze-quick", "--set return_mode=centered_rank", "no such setting"),
        ("nsr-es/maze-quick", "--set reward_weight=1", "ignores novelty"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(refusal, tmp_path, config, flags, reason):
    assert reason in refusal("train", config, "--out", tmp_path / "run", *flags.split())
    assert not (tmp_path / "run").exists()


def test_population_size_counts_parents_in_one_dialect_and_offspring_in_the_other(upstream_file):
    cpu, gpu = (
        load_experiment(upstream_file(d), overrides={"population_size": 6})
        for d in (CPU_GA, GPU_GA)
    )
    assert (cpu.settings.population, cpu.settings.parents) == (8, 6)
    assert (gpu.settings.population, gpu.settings.parents) == (6, 2)


def test_an_odd_population_in_the_gpu_dialect_plays_whole_pairs(upstream_file, caplog):
    assert load_experiment(upstream_file(GPU_ES | {"population_size": 7})).settings.population == 6
    assert "is odd: playing 3 pairs" in caplog.text


def test_what_crashes_upstream_translates(upstream_file):
    schedule = {"type": "ExponentialSchedule", "initial_p": 0.4, "final_p": 0.1, "schedule": 20}
    changes = {
        "mutation_power": schedule | {"field": "timesteps_so_far"},
        "episode_cutoff_mode": "env_default",
    }
    settings = load_experiment(upstream_file(GPU_GA | changes)).settings
    assert (settings.power_at(0, 10), settings.cutoff) == (pytest.approx(0.2), None)


def test_the_maze_trains_from_a_gpu_file(upstream_file):
    metrics = build(upstream_file(GPU_GA | {"game": "maze", "model": "SimpleClassifier"})).step()
    assert metrics["EpLenMean"] == 400
    assert -250 < metrics["score"] < 0


def test_the_environment_and_not_the_policy_decides_the_preprocessing(upstream_file, script):
    policy = {"type": "GAAtariPolicy", "args": {"nonlin_type": "relu"}}
    path = upstream_file(CPU_ES | {"env_id": "FrostbiteNoFrameskip-v4", "policy": policy})
    spec = build(path, calc_obstat_prob=0).policy().spec
    assert spec.env.preprocessing == "antialiased"
    assert spec.architecture.input_shape == (84, 84, 4)


@pytest.mark.parametrize(("frequency", "kept"), [(0, []), (3, [1, 3, 6, 7])])
def test_snapshots_honour_the_frequency(upstream_file, script, tmp_path, frequency, kept):
    flags = {"iterations": 7, "overrides": {"snapshot_freq": frequency}, "progress": False}
    rlrepro.train(upstream_file(CPU_GA), tmp_path / "run", **flags)
    run = RunFolder(tmp_path / "run")
    assert list(run.snapshots()) == kept
    assert len(run.metrics()) == 7


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (GPU_GA | {"populaton_size": 3}, "populaton_size = 3: unknown key; did you mean"),
        (GPU_GA | {"selection_threshold": 9}, "selection_threshold = 9: the population of 8"),
        (GPU_GA | {"episode_cutoff_mode": "adaptive:1"}, "episode_cutoff_mode = 'adaptive:1'"),
        (GPU_ES | {"population_size": 1}, "population_size = 1: ES needs a mirrored pair"),
        (GPU_ES | {"optimizer": {"type": "adm"}}, "optimizer.type = 'adm': did you mean 'adam'"),
        (CPU_ES | {"config": {}}, "config.noise_stdev is missing"),
        (CPU_ES | {"policy": 3}, "policy = 3: give a table"),
    ],
)
def test_a_fault_in_upstreams_file_is_named_by_upstreams_key(upstream_file, document, reason):
    with pytest.raises(InputError, match=f"experiment.json: {reason}"):
        load_experiment(upstream_file(document))


@pytest.mark.parametrize("document", [GPU_GA, GPU_ES, CPU_GA, CPU_ES])
def test_any_value_in_any_key_loads_or_is_refused_in_one_line(upstream_file, document):
    def variants(table):
        for key, value in table.items():
            yield {name: kept for name, kept in table.items() if name != key}
            inner = variants(value) if isinstance(value, dict) else ()
            for odd in (None, True, -1, 0.5, 1e30, "", "adaptive:nan,1,1", [], [[]], {}, *inner):
                yield table | {key: odd}

    refusals = []
    for variant in variants(document):
        try:
            load_experiment(upstream_file(variant))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert not [message for message in refusals if "\n" in message]
