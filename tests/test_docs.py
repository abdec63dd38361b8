"""The examples in the docs run as typed, in order, in an empty folder, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
RUN = (
    "tutorial-audit",
    "tutorial-paper",
    "tutorial-archive",
    "attacks",
    "threats",
    "tables",
    "black-boxes",
    "proofs",
    "cluster",
    "studies",
)


def blocks(page):
    """Fences marked `sh` or `python` and nothing more. A fence marked `python FILE` is saved under that name."""
    fences = [token for token in MarkdownIt().parse(page.read_text("utf-8")) if token.type == "fence"]
    return [(f.info, f.content) for f in fences if re.fullmatch(r"sh|python|\w+ \w+\.\w+", f.info)]


@pytest.mark.parametrize("name", RUN)
def test_examples_run(name, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    found = blocks(ROOT / "docs" / f"{name}.md")
    assert found
    for kind, group in groupby(found, key=lambda block: block[0]):
        code = "\n".join(content for _, content in group)
        if " " in kind:
            (tmp_path / kind.split()[1]).write_text(code, "utf-8")
            continue
        (script := tmp_path / "example").write_text(code, "utf-8")
        command = ["bash", "-e", script] if kind == "sh" else [sys.executable, script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    inline = [
        child
        for token in MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text("utf-8"))
        for child in token.children or ()
    ]
    targets = [
        token.attrs.get("href") or token.attrs["src"]
        for token in inline
        if token.type in ("link_open", "image")
    ]
    local = [target.split("#")[0] for target in targets if "://" not in target]
    assert [target for target in local if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"docs/{page.name}" not in readme] == []


def test_the_reference_names_every_argument():
    from inspect import signature

    import claimforge as cf

    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    names = [*signature(cf.audit).parameters, *signature(cf.Threat).parameters]
    assert [name for name in names if f"`{name}`" not in reference] == []
    assert [name for name in cf.__all__ if f"cf.{name}" not in reference] == []
