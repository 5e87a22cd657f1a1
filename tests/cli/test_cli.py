"""The installed command, in processes of its own: streams, terminals, signals and exit codes."""

import gzip
import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import nearvote
from cli_support import COMMAND, TEST, enter_project, installed, save, succeeds, text_of, with_cell
from nearvote._base import progress
from nearvote.cli.tables.decoding import PIECE_BYTES
from subprocesses import posix_only

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    assert COMMAND, "nearvote is not installed"
    enter_project(tmp_path, monkeypatch)


def many_rows():
    """More than the command reads at once."""
    rows = text_of(TEST[1:]).encode()
    return text_of(TEST[:1]).encode() + rows * (3 * PIECE_BYTES // len(rows))


def test_fit_predict_evaluate_and_info():
    fitted = installed("fit train.csv --target label --metric euclidean -o tuned.nv")
    assert fitted.code == 0
    assert "column 'id' is not used" in fitted.messages
    for line in ["standardised (loss", "estimated error", "city (3)"]:
        assert line in fitted.text
    assert installed("info tuned.nv").text == fitted.text

    frame = pd.read_csv("test.csv", dtype={"label": str})
    frame.iloc[:, ::-1].to_parquet("new.parquet")
    predicted = installed("predict tuned.nv new.parquet -o out.csv --proba --keep id")
    assert (predicted.code, predicted.text, predicted.messages) == (0, "", "")
    out = pd.read_csv("out.csv", dtype={"prediction": str})
    model = nearvote.load("tuned.nv")
    assert list(out) == ["id", "prediction", "proba_007", "proba_früh", "proba_yes"]
    assert out["id"].tolist() == frame["id"].tolist()
    assert out["prediction"].tolist() == model.predict(frame).tolist()
    assert out.iloc[:, 2:].to_numpy() == pytest.approx(model.predict_proba(frame))

    scores = json.loads(installed("evaluate tuned.nv test.csv --json").text)
    assert scores["accuracy"] == (out["prediction"] == frame["label"]).mean() > 0.8


def test_tables_and_models_pass_through_pipes():
    table = gzip.compress(Path("train.csv").read_bytes())
    fitted = installed("fit - --target label --metric euclidean -k 5 --weights optimal -o -", table)
    assert fitted.data == Path("model.nv").read_bytes()
    assert "estimated error" in fitted.messages

    expected = succeeds("predict model.nv test.csv")
    assert installed("predict - test.csv", fitted.data).data == expected.data
    parquet = pd.read_csv("test.csv").to_parquet()
    answer = installed("predict model.nv - --format parquet", parquet)
    assert pd.read_parquet(io.BytesIO(answer.data)).to_numpy().tolist() == expected.rows[1:]


@posix_only
def test_an_ascii_locale_changes_no_data():
    plain = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    line = "predict model.nv test.csv --keep city"
    assert installed(line, env=plain).data == succeeds(line).data
    assert r"fr\xfch" in installed("evaluate model.nv test.csv", env=plain).text


def test_bad_input_exits_with_1_and_one_line():
    save("bad.csv", with_cell(TEST, 7, "income", "lots"))
    outcome = installed("predict model.nv bad.csv")
    assert (outcome.code, outcome.text) == (1, "")
    (line,) = outcome.messages.splitlines()
    assert line.startswith("nearvote: error: bad.csv, row 7, column 'income': 'lots' is not a")


@pytest.mark.parametrize("line", ["", "fit train.csv", "fit a --target b -o c -k 0"])
def test_bad_usage_exits_with_2(line):
    outcome = installed(line)
    assert (outcome.code, outcome.text) == (2, "")
    assert "usage: nearvote" in outcome.messages


def test_the_module_is_the_command_and_its_help_needs_no_scikit_learn():
    line = [sys.executable, "-X", "importtime", "-m", "nearvote", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "nearvote fit train.csv" in done.stdout
    assert "nearvote.cli" in done.stderr
    assert "sklearn" not in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "fit train.csv --target label -o new.nv",
        "predict model.nv test.csv --proba --coverage 0.9 --typicality --explain 2",
        "evaluate model.nv test.csv",
        "info model.nv",
    ],
)
def test_no_subcommand_waits_for_a_large_library(line):
    line = [sys.executable, "-X", "importtime", "-m", "nearvote", *line.split()]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "nearvote._model.model" in imports
    assert not re.search(r"\b(sklearn|scipy|pandas|matplotlib)\.", imports)


def test_without_the_extra_it_says_what_to_install():
    save("sitecustomize.py", "import sys; sys.modules['pyarrow'] = None")
    path = os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])
    outcome = installed("predict model.nv test.csv", env={**os.environ, "PYTHONPATH": path})
    assert outcome.code == 1
    assert "pip install 'nearvote[cli]'" in outcome.messages


@posix_only
def test_a_terminal_gets_a_progress_bar():
    screen, terminal = os.openpty()
    subprocess.run([COMMAND, "predict", "model.nv", "test.csv", "-o", "o.csv"], stderr=terminal)
    shown = b""
    os.set_blocking(screen, False)
    with suppress(BlockingIOError):
        while True:
            shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert re.search(rb"100% 30 rows, [\d,]+ rows/s", shown)


def test_the_bar_tells_the_rate_and_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 0, 30]).__next__))
    with progress.row_progress("predicting", shown=True) as draw:
        draw(60_000, 0.25)
    assert capsys.readouterr().err.endswith(" 25% 60,000 rows, 2,000 rows/s, 1:30 left\n")


def test_a_reader_that_leaves_early_is_no_error_to_report():
    save("long.csv", many_rows())
    line = [COMMAND, "predict", "model.nv", "long.csv"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_it_streams_and_a_signal_leaves_the_old_output(number):
    save("out.csv", "old")
    before = set(Path().iterdir())
    with subprocess.Popen(
        [COMMAND, "predict", "model.nv", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test runner in the background passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(many_rows())
        process.stdin.flush()
        (draft,) = set(Path().iterdir()) - before
        while not draft.stat().st_size:  # answers come while the input is still open
            time.sleep(0.05)
        process.send_signal(number)
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 128 + number)
    assert set(Path().iterdir()) == before
    assert Path("out.csv").read_text() == "old"


def test_appending_to_the_input_is_refused():
    with Path("test.csv").open("ab") as output:
        line = [COMMAND, "predict", "model.nv", "test.csv"]
        done = subprocess.run(line, stdout=output, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "would replace the input" in done.stderr
    assert Path("test.csv").read_bytes() == text_of(TEST).encode()
