import json
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import scripted

from rlrepro.cli import main
from rlrepro.results.verify import playing, replays
from rlrepro.runs.algorithms import ALGORITHMS

played_at_random = cache(playing.play_at_random)


@pytest.fixture(autouse=True)
def random_play_once(monkeypatch):
    """It is seeded, and takes up to seconds at each look of each verdict."""
    monkeypatch.setattr(playing, "play_at_random", played_at_random)


@pytest.fixture(autouse=True)
def no_real_host(monkeypatch):
    monkeypatch.setattr(replays, "HOST", "unreachable:")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the public host. It serves `root`, and notes each path that is `asked`."""
    site = SimpleNamespace(root=tmp_path / "site", asked=[])

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            super().do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.root)) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(replays, "HOST", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("RLREPRO_CACHE", str(tmp_path / "cache"))
        yield site
        http.shutdown()


@pytest.fixture
def config(tmp_path, monkeypatch):
    """A config of scripted.py's algorithm, in a working folder of its own."""
    monkeypatch.setitem(ALGORITHMS, "scripted", "scripted:Scripted")
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "scripted.toml"
    path.write_text(scripted.CONFIG)
    return path


@pytest.fixture
def verify(capsys):
    """Runs `rlrepro verify` in this process, and returns its exit code and results."""

    def run(*arguments):
        capsys.readouterr()
        code = main.run(["verify", *map(str, arguments), "--workers", "1", "--json"])
        output, run.notices = capsys.readouterr()
        assert output, run.notices
        return code, json.loads(output)["results"]

    return run
