import os
from types import SimpleNamespace

import rlrepro
from rlrepro.runs import together
from rlrepro.runs.folder.layout import RunFolder
from rlrepro.runs.resources import Resources


def runs_in(out):
    return [SimpleNamespace(label=name, folder=RunFolder(out / name)) for name in "abc"]


def test_runs_take_turns_on_a_gpu_and_each_gets_every_core(tmp_path):
    found = together.train_together(
        lambda run, each: (run.label, each.workers, os.getpid()),
        runs_in(tmp_path),
        Resources(workers=6, device="gpu"),
        env="CartPole-v1",
        out=tmp_path,
    )
    assert found == [(name, 6, os.getpid()) for name in "abc"]


def test_the_status_tells_the_trained_runs_from_those_under_way(walk_config, tmp_path):
    runs = runs_in(tmp_path)
    for run in runs[:2]:
        rlrepro.train(walk_config, run.folder.path, progress=False)
    folder = runs[1].folder
    folder.write_experiment(folder.experiment().with_budget(None, 9))
    assert together._status(runs) == "1 of 3 runs trained; b at 60 steps"
