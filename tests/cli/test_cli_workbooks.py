"""What a workbook can hold and its CSV cannot: merged cells, formulas, errors and durations."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from cli_support import reads_workbooks, refusal, succeeds
from nearvote import WeightedNeighborsRegressor

pytestmark = reads_workbooks

SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(autouse=True)
def model_of_x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = WeightedNeighborsRegressor(1, weights="uniform")
    model.fit({"x": np.arange(5.0)}, np.arange(5)).save("x.nv")


def save_book(rows, merged=(), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    book.save("book.xlsx")


def rewrite(change, **added):
    """Changes the sheet's XML, to make what openpyxl does not write."""
    with zipfile.ZipFile("book.xlsx") as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile("book.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        for name, xml in (parts | added | {SHEET: change(parts[SHEET])}).items():
            book.writestr(name, xml)


def kept(names):
    return [row[:-1] for row in succeeds(f"predict x.nv book.xlsx --keep {names}").rows[1:]]


def test_a_merged_cell_fills_its_range_but_a_title_stays_one():
    rows = [[], ["Sales"], ["x", "from", "to"], [0, "A", "B"], [1, None, "C"], [2, "D"], [3], [4]]
    save_book([[None, *row] for row in rows], ["B2:D2", "C4:C5", "C6:D7"])
    assert kept("from,to") == [["A", "B"], ["A", "C"], ["D", "D"], ["D", "D"], ["", ""]]


@pytest.mark.parametrize("prefix", ["", "x:"])
def test_a_formula_without_a_value_is_a_bad_cell_where_it_is_used(prefix):
    save_book([["x", "twice", "blank"], [1, "=A2*2", '=""'], [2, "=A3*2", '=""']])

    def calculate_some(xml):
        xml = re.sub(r"(A2\*2</f>)<v ?/?>(</v>)?", r"\1<v>2</v>", xml)
        xml = re.sub(r'(r="C\d")><f', r'\1 t="str"><f', xml)
        return re.sub("<(/?)", rf"<\1{prefix}", xml).replace(
            "xmlns=", f"xmlns{':x' * bool(prefix)}="
        )

    rewrite(calculate_some)
    assert kept("x,blank") == [["1", ""], ["2", ""]]
    message = refusal("predict x.nv book.xlsx --keep twice")
    assert "row 3, column 'twice': its formula has no stored value" in message


def test_any_error_is_a_missing_cell():
    save_book([["x", "y"], ["#REF!", 1]])
    rewrite(lambda xml: xml.replace("#REF!", "#SPILL!"))
    assert "missing" in refusal("predict x.nv book.xlsx")


def test_a_duration_is_a_number_of_seconds():
    save_book([["x"], [timedelta(seconds=2.5)], [timedelta(days=3)]])
    assert kept("x") == [["2.5"], ["259200"]]


def test_the_time_stamps_of_the_archive_do_not_matter():
    save_book([["x"], [3]])
    content = bytearray(Path("book.xlsx").read_bytes())
    with zipfile.ZipFile("book.xlsx") as book:
        for member in book.infolist():
            content[member.header_offset + 10] ^= 1
    Path("book.xlsx").write_bytes(content)
    assert kept("x") == [["3"]]


@pytest.mark.parametrize("cell", ["XFD9000", "BA1000000"])
def test_a_cell_far_from_the_table_is_named(cell):
    save_book([["x"], [3]], **{cell: "note"})
    assert f"reaches as far as {cell};" in refusal("predict x.nv book.xlsx -o out.csv")
    assert {path.name for path in Path().iterdir()} == {"book.xlsx", "x.nv"}


def test_a_far_cell_that_has_only_a_style_does_no_harm():
    save_book([["x"], [3]])
    far = '<row r="900000"><c r="XFC900000" s="0"/><c r="XFD900000" s="0"></c></row></sheetData>'
    rewrite(lambda xml: xml.replace("</sheetData>", far))
    assert kept("x") == [["3"]]


def test_a_long_text_that_many_cells_share_is_refused():
    save_book([["x"], [3]])
    rows = "".join(f'<row r="{r}"><c r="B{r}" t="s"><v>1</v></c></row>' for r in range(3, 9000))
    texts = f"<sst><si><t>a</t></si><si><t>{'long' * 8000}</t></si></sst>"
    rewrite(
        lambda xml: xml.replace("</sheetData>", rows + "</sheetData>"),
        **{"xl/sharedStrings.xml": texts},
    )
    assert "with its repeated texts written out" in refusal("predict x.nv book.xlsx")


def test_a_long_text_that_is_merged_over_many_cells_is_refused(monkeypatch):
    monkeypatch.setattr("nearvote.cli.tables.workbook.MAX_WORKBOOK_BYTES", 10**6)
    save_book([["x", "note"], [0, "long" * 8000], *[[1]] * 50], ["B2:B52"])
    assert "with its merged cells filled in" in refusal("predict x.nv book.xlsx")
