"""The docs' examples print what they show, and the reference names all that is public."""

import inspect
import re
from pathlib import Path

import pytest

import nearvote
import nearvote.neighbors
import nearvote.theory

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
DECIMAL = re.compile(r"(-?\d+\.\d*)")
#: A line of a printed frame that starts with a training row's number.
LISTED_ROW = re.compile(r"^\d{2,}  .*", re.MULTILINE)


def examples_of(page):
    """Each example's code and output. They are one program, which ends where it needs a cluster."""
    for code, output in EXAMPLE.findall(page.read_text("utf-8")):
        if "Client(" in code:
            return
        yield code, output


def is_alike(printed, shown):
    """Words and whole numbers must be equal, and decimals near.

    Another CPU learns another metric, which lists other rows. Those need only as many cells.
    """

    def parts(text):
        text = LISTED_ROW.sub(lambda row: "cell " * len(row[0].split()), text)
        pieces = DECIMAL.split(text)
        return ["".join(words.split()) for words in pieces[::2]], pieces[1::2]

    (words, numbers), (shown_words, shown_numbers) = parts(printed), parts(shown)
    return words == shown_words and all(map(is_near, numbers, shown_numbers))


def is_near(printed, shown):
    """To within the last digit and a quarter of the value, or for a share of what it lacks to 1."""
    value, last_digit = float(shown), 10.0 ** -max(1, len(shown.partition(".")[2]))
    size = min(value, 1 - value) if 0 <= value <= 1 else abs(value)
    return abs(float(printed) - value) <= 1.001 * last_digit + size / 4


@pytest.mark.parametrize("page", [p for p in PAGES if [*examples_of(p)]], ids=lambda p: p.name)
def test_the_examples_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)
    names, differences = {"__name__": "__main__"}, []
    for code, shown in examples_of(page):
        exec(compile(code, page.name, "exec"), names)
        if not is_alike(printed := capsys.readouterr().out, shown):
            differences.append(f"The page shows\n{shown}but the example prints\n{printed}")
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize(
    ("printed", "shown", "expected"),
    [
        ("error  0.07 [0. ]", "error 0.06 [0.0]", True),
        ("error 0.12", "error 0.06", False),
        ("accuracy 0.95", "accuracy 0.99", False),
        ("5101 rows", "5100 rows", False),
        ("stayed 0.9", "left 0.9", False),
        ("0.9", "", False),
        ("123  Oslo 0.5", "4424  Riga 0.01", True),
        ("123  Oslo", "4424  Riga 0.01", False),
    ],
)
def test_the_comparison_allows_only_small_differences(printed, shown, expected):
    assert is_alike(printed, shown) == expected


def test_the_cpp_page_shows_the_program_that_ctest_runs():
    program = (ROOT / "tests/cpp/outside_project/classify.cpp").read_text("utf-8")
    assert f"```cpp\n{program}```" in (ROOT / "docs/cpp.md").read_text("utf-8")


def test_the_installed_headers_are_the_documented_ones_and_what_they_include():
    needed = re.findall(r"`(\w+)\.hpp`", (ROOT / "docs/cpp.md").read_text("utf-8"))
    for name in needed:  # the list grows meanwhile
        header = (ROOT / f"cpp/include/nearvote/{name}.hpp").read_text("utf-8")
        needed.extend({*re.findall(r'#include "nearvote/(\w+)', header)} - {*needed})
    build = (ROOT / "cpp/CMakeLists.txt").read_text("utf-8")
    assert {*re.search(r"set\(public_headers([^)]*)", build)[1].split()} == {*needed}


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
