"""The examples as a new user runs them: from an installed wheel, outside the checkout."""

import ast
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from support import ROOT

EXAMPLES = ROOT / "examples"
LINKED = ("agents", "configs", "gym_tf", "neuroevolution")
TRAIN = "-m rlrepro train --iterations 1 --workers 2 --out run"
# By file: the arguments of Python, and what a run that went well prints.
PROGRAMS = {
    "classic_tensorflow.py": ("classic_tensorflow.py --slots 2 --max-frames 40", '"lengths": ['),
    "cross_entropy.py": ("cross_entropy.py run", "The best policy averages"),
    "hill_climber.py": (f"{TRAIN} hill_climber.toml", "weights_sha256"),
    "own_network.py": ("own_network.py run --steps 256", "catch.mp4"),
    "td3.py": (f"{TRAIN} td3.toml --set learning_starts=100", "weights_sha256"),
    "thermostat.py": (f"{TRAIN} thermostat.toml", "weights_sha256"),
}
NAMES = sorted(path.name for path in EXAMPLES.glob("*.py"))


def rlrepro_names_in(source):
    """The dotted names that a program imports from rlrepro, or reads as its attributes."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "rlrepro":
            yield ast.unparse(node)


def is_public(name):
    module, _, last = name.rpartition(".")
    if module.count(".") > 1:
        return False
    if last in getattr(import_module(module), "__all__", ()):
        return True
    return module == "rlrepro" and hasattr(import_module(name), "__all__")


@pytest.mark.parametrize("name", NAMES)
def test_an_example_uses_only_public_names(name):
    used = set(rlrepro_names_in((EXAMPLES / name).read_text()))
    assert [each for each in used if each.startswith("rlrepro.") and not is_public(each)] == []


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which a wheel was installed. It is built from a copy, and offline."""
    folder = tmp_path_factory.mktemp("wheel")
    source, skipped = folder / "source", shutil.ignore_patterns("__pycache__")
    for name in ("rlrepro", *LINKED):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=skipped)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, offline = [sys.executable, "-m", "pip"], ["--quiet", "--no-deps", "--no-index"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, source], check=True
    )
    [wheel] = folder.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", folder / "site", wheel], check=True)
    return folder / "site"


def files_under(package):
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }


@pytest.mark.regression
def test_the_wheel_holds_every_file_of_the_package(installed):
    """An editable install beside it would make up for what it lacks."""
    assert files_under(ROOT / "rlrepro") - files_under(installed / "rlrepro") == set()


@pytest.mark.regression
@pytest.mark.parametrize("name", NAMES)
def test_an_example_runs_from_the_wheel(name, installed, tmp_path):
    def python(*arguments):
        variables = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, *arguments]
        ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    assert python("-c", "import rlrepro; print(rlrepro.__file__)").startswith(str(installed))
    arguments, sign = PROGRAMS[name]
    assert sign in python(*arguments.split())
