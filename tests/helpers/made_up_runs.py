"""Run folders with curves of our choosing, written without training."""

import json
from functools import cache

import numpy as np
from toys import cartpole_policy

from rlrepro.core.policy import save_policy
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder.layout import RunFolder

_policy = cache(cartpole_policy)


def write_run(path, config, scores, *, stride, columns=None, **changes):
    """Iteration k has `stride` steps, and one episode that scored `scores[k]`.

    `changes` are load_experiment's, and `columns` are more metrics, alike in every row.
    """
    folder = RunFolder(path)
    folder.path.mkdir(parents=True)
    folder.write_experiment(load_experiment(config, **changes))
    folder.write_manifest({"versions": {}, "backend": "native"})
    with folder.metrics_path.open("w") as metrics:
        for number, score in enumerate(np.asarray(scores, float).tolist(), 1):
            row = {"iteration": number, "steps": number * stride, "seconds": 0.5 * number}
            row |= {"score": score, "episode_returns": [score], **(columns or {})}
            metrics.write(json.dumps(row) + "\n")
    for file in (folder.best, folder.last):
        save_policy(_policy(), file)
    return folder
