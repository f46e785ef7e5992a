import json

import pytest
from evolution_helpers import Script, ScriptedEvaluator

from rlrepro.neuroevolution.search import problem


@pytest.fixture
def script(monkeypatch):
    """Algorithms made in this test play no episodes: the script says how they went."""
    script = Script()
    monkeypatch.setattr(problem, "make_evaluator", lambda _, spec: ScriptedEvaluator(spec, script))
    return script


@pytest.fixture
def upstream_file(tmp_path):
    def write(document):
        path = tmp_path / "experiment.json"
        path.write_text(json.dumps(document))
        return path

    return write
