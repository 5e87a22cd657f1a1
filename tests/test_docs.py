"""Every Python example in the docs runs, and the reference names all that is public."""

import inspect
import re
from pathlib import Path

import pytest

import nearvote
import nearvote.neighbors
import nearvote.theory

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_of(page):
    """A page's examples are one program. It ends where one needs a cluster."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for block in blocks:
        if "Client(" in block:
            return
        yield block


@pytest.mark.parametrize("page", [p for p in PAGES if [*examples_of(p)]], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in examples_of(page):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_covers_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = {*nearvote.__all__, *nearvote.weights.__all__, *nearvote.neighbors.__all__}
    for kind in filter(inspect.isclass, (getattr(nearvote, name) for name in nearvote.__all__)):
        own = [base for base in kind.__mro__ if base.__module__.startswith("nearvote")]
        for name, member in (item for base in own for item in vars(base).items()):
            is_internal = "inside nearvote" in " ".join((inspect.getdoc(member) or "").split())
            if not name.startswith(("_", "set_")) and not is_internal:
                names.add(name)
    assert unnamed(names, reference) == set()
    assert unnamed(nearvote.theory.__all__, (ROOT / "docs/theory.md").read_text("utf-8")) == set()


def unnamed(names, text):
    return {name for name in names if not re.search(rf"`[^`]*\b{name}\b", text)}
