"""A small table, and two ways to run the command on it."""

import csv
import io
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from shlex import split

import numpy as np
import pytest

from nearvote.cli import main

COMMAND = shutil.which(
    "nearvote", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
)
HEADER = ["id", "Größe", "income", "city", "label"]
LABELS = ["007", "yes", "früh"]
CITIES = ["Köln", "New York", "Zürich"]

reads_workbooks = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Python 3.11")


@dataclass
class Outcome:
    code: int
    data: bytes
    messages: str

    @property
    def text(self):
        return self.data.decode()

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.text, newline="")))


def installed(line, stdin=b"", **options):
    """Runs the installed command, as a shell would."""
    done = subprocess.run([COMMAND, *split(line)], input=stdin, capture_output=True, **options)
    return Outcome(done.returncode, done.stdout, done.stderr.decode())


def called(line):
    """Calls its entry point, which saves the second that a new process takes to start."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        code = main(split(line))
    return Outcome(code, out.buffer.getvalue(), err.buffer.getvalue().decode())


def succeeds(line):
    outcome = called(line)
    assert outcome.code == 0, outcome.messages
    return outcome


def refusal(line):
    outcome = called(line)
    assert (outcome.code, outcome.data) == (1, b""), outcome.messages
    return outcome.messages


def people(count, seed):
    """The header and rows. Size tells most about the label; unscaled, income would drown it."""
    rng = np.random.default_rng(seed)
    return [HEADER] + [
        [
            str(1000 * seed + row + 1),
            f"{rng.normal(3 * kind - 3, 1):.2f}",
            f"{rng.normal(5000, 900):.2f}",
            CITIES[(kind + rng.integers(2)) % 3],
            LABELS[kind],
        ]
        for row, kind in enumerate(rng.integers(3, size=count))
    ]


TRAIN, TEST = people(90, 0), people(30, 1)


def text_of(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def save(name, content):
    """Takes rows, text or bytes."""
    content = text_of(content) if isinstance(content, list) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def with_cell(rows, row, column, text):
    """``row`` counts from 1, as messages do."""
    changed = [list(cells) for cells in rows]
    changed[row - 1][rows[0].index(column)] = text
    return changed


def with_column(rows, name, cells):
    return [[*row, str(cell)] for row, cell in zip(rows, [name, *cells], strict=True)]


def enter_project(folder, monkeypatch):
    """Moves to a folder that holds train.csv, test.csv and model.nv."""
    monkeypatch.chdir(folder)
    save("train.csv", TRAIN)
    save("test.csv", TEST)
    succeeds("fit train.csv --target label --metric euclidean -k 5 --weights optimal -o model.nv")
