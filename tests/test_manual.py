"""The manual's own examples, links and tables.

A page's `sh` and `python` blocks are run in order, in an empty folder. A block that begins with
`# NAME.py` or `# NAME.toml` is saved under that name. A `bash` block takes long or needs the
reader's own files, so its `rlrepro` commands are only parsed.
"""

import re
import shlex
import sys
from pathlib import Path

import click
import pytest

from docs.tables import with_current_tables
from rlrepro.cli import main
from support import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [words for words in lines if words]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if {"sh", "python"} & {kind for kind, _ in blocks(page)}]
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for kind, block in blocks(page):
        if name := re.match(r"# (\w+\.(py|toml))\n", block):
            Path(name[1]).write_text(block)
        elif kind == "python":
            exec(block, {})
        elif kind == "sh":
            for program, *arguments in commands(block):
                assert (program, main.run(arguments)) == ("rlrepro", 0), arguments


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_long_commands_have_flags_that_exist(page):
    for block in (block for kind, block in blocks(page) if kind == "bash"):
        for _, name, *arguments in (words for words in commands(block) if words[0] == "rlrepro"):
            main.cli.get_command(click.Context(main.cli), name).make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], file


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_tables_of_settings_are_current(page):
    text = PAGES[page].read_text()
    assert with_current_tables(text) == text, "run `make docs`"
