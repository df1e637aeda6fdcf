"""Run every vignette, and every ```python block of the README and the manual.

A page runs in one namespace, in a temporary folder that holds a copy of data/ and of vignettes/results/. Two marks,
which readers do not see, change that:

- ``<!-- not run: why -->`` on the line before a block leaves the block out. It must still compile.
- ``<!-- needs: skfda, longstab.r, Rscript -->`` anywhere skips the page without that module, the bridge, or Rscript.
"""

import re
import shutil
import sys
import textwrap
import types
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from optional import require, require_bridge, require_r

import longstab
from longstab import cli

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/validation/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("vignettes/*.py"))]
BLOCK = re.compile(
    r"^(?P<mark> *<!-- not run: .+ -->\n+)?(?P<indent> *)```python\n(?P<code>(?s:.*?))^(?P=indent)```", re.M
)
NEEDS = re.compile(r"^(?:# )?<!-- needs: (.+) -->$", re.M)


def blocks(page):
    """The code to run, compiled with the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".py":
        return [compile(text, page, "exec")]
    found = []
    for block in BLOCK.finditer(text):
        code = compile("\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"]), page, "exec")
        found += [] if block["mark"] else [code]
    return found


def short(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/").removeprefix("vignettes/")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=short)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for names in NEEDS.findall(page.read_text(encoding="utf-8")):
        for name in names.split(", "):
            {"Rscript": require_r, "longstab.r": require_bridge}.get(name, partial(require, name))()
    for folder in ROOT / "data", ROOT / "vignettes" / "results":
        shutil.copytree(folder, tmp_path / folder.name)
    monkeypatch.chdir(tmp_path)
    # As in a user's session, so that dataclasses and pickle find what the page defines.
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    plt.switch_backend("agg")
    try:
        for code in blocks(page):
            exec(code, vars(main))
    finally:
        plt.close("all")


def test_blocks_are_found_and_marks_obeyed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nseen = [1]\n```\n<!-- not run: needs a cluster -->\n```python\nseen += [2]\n```\n"
        "```r\nseen <- 3\n```\n- In a list:\n  ```python\n  seen += [4]\n  ```\n"
    )
    namespace = {}
    for code in blocks(page):
        exec(code, namespace)
    assert namespace["seen"] == [1, 4]


def test_the_readmes_first_command_gives_the_finding_that_it_tells(tmp_path, monkeypatch, capsys):
    command, finding = re.search(
        r"\nlongstab (run .*?)\n.*?\n(Of .*?)The figures", MANUAL[0].read_text("utf-8"), re.S
    ).groups()
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    assert cli.main(command.split()) == 0
    told, printed = (
        set(re.findall(r"\d+(?:\.\d+)?%?", text)) for text in (finding, capsys.readouterr().out.split("Next:")[0])
    )
    assert told - printed == {"1980"}  # Which the picture shows.


def _anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in MANUAL:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            # The site has the vignettes within docs/.
            target = (ROOT if path.startswith("vignettes") else page.parent) / path if path else page
            if not target.exists() or (anchor and anchor not in _anchors(target)):
                broken.append(f"{short(page)}: {path}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    listed = set((ROOT / "docs" / "index.md").read_text(encoding="utf-8").splitlines())
    assert {page.stem for page in ROOT.glob("docs/*.md")} - listed == {"index"}


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in longstab.__all__ if not re.search(rf"\blongstab\.{name}\b", text)] == []


def test_imports_follow_the_layers():
    table = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("\n## ")[1]
    layers = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]+)\|", table, re.M)))
    for path in (ROOT / "longstab").rglob("*.py"):
        own, text = path.relative_to(ROOT).parts[1].removesuffix(".py"), path.read_text(encoding="utf-8")
        if own.startswith("_"):
            continue
        imports = re.findall(r"^ *(?:from|import) (longstab(?:\.\w+| import .+))", text, re.M)
        above = layers[: layers.index(own) + 1]
        assert set(re.findall(r"\w+", " ".join(imports))) & set(layers) <= set(above), path
        assert "results" in above or "import xarray" not in text, path


@pytest.mark.parametrize(("file", "form"), [("CITATION.cff", "\nversion: {}\n"), ("CHANGELOG.md", "\n## {}")])
def test_the_version_is_the_same_everywhere(file, form):
    assert form.format(longstab.__version__) in (ROOT / file).read_text(encoding="utf-8")
