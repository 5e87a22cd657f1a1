"""The command's options and help."""

import argparse
import csv
from contextlib import suppress
from functools import partial
from typing import Any

import nearvote

# Spelled out, since importing the schemes would hold up --help.
SCHEMES = ["uniform", "distance", "optimal", "bagged", "geometric", "higher_order"]
#: Only under these is standardising tried unasked: it would change what the others measure.
MINKOWSKI_METRICS = [
    *["euclidean", "manhattan", "chebyshev", "minkowski", "sqeuclidean"],
    *["l1", "l2", "cityblock"],
]
METRICS = [
    *["auto", "learned", *MINKOWSKI_METRICS, "cosine", "correlation", "haversine"],
    *["braycurtis", "canberra", "nan_euclidean", "hamming", "jaccard", "dice"],
    *["rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"],
]

_TABLE = (
    "CSV or TSV, which may be compressed; Parquet, or a folder of its parts; a workbook; Feather; "
    "or .npy. - is standard input"
)
_EXAMPLES = """\
examples:
  nearvote fit train.csv --target label -o model.nv
  nearvote predict model.nv new.parquet -o out.csv --proba --reasons 2 --keep id
  nearvote evaluate model.nv test.csv
  nearvote info model.nv
"""


class _Version(argparse.Action):
    """Unlike argparse's own action, this looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"nearvote {nearvote.__version__}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nearvote",
        description="Weighted nearest-neighbour classification and regression of tables in files.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_options in [
        ("fit", "make a model from a labelled table", _add_fit),
        ("predict", "write a prediction for each row of a table", _add_predict),
        ("evaluate", "compare a model's predictions with a table's labels", _add_evaluate),
        ("info", "describe a model", _add_info),
    ]:
        add_options(commands.add_parser(name, help=summary, description=summary))
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_table(parser, "leave out rows with a bad cell or no label")
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--task", choices=["classification", "regression"], help="default: classification")
    no_rows = "bin the rows under a learned metric, and leave them out of the model file"
    add("--no-rows", dest="rows", action="store_false", help=no_rows)
    _add_json(parser)

    columns = parser.add_argument_group("columns", "Repeat an option, or put commas between names.")
    _add_columns(columns, "--features", "use only these columns")
    _add_columns(columns, "--drop", "do not use these columns")
    _add_columns(columns, "--numeric", "use these as numbers, even if they look like IDs")
    _add_columns(columns, "--text", "use these as categories, exactly as typed")
    add = partial(columns.add_argument, metavar="COLUMN")
    add("--id", help="name the rows by this column in predict --explain; default: by row number")
    add("--group", help="hold rows out with their group; default: a repeated ID, if there is one")
    add("--time", help="judge by predicting later rows from earlier ones")
    add("--sample-weight", dest="weight", help="how much each row counts")

    summary = "Held-out rows make those left open. -p and --scale mean a fixed metric."
    add = parser.add_argument_group("choices", summary).add_argument
    add("-k", "--neighbors", type=_counts, metavar="K", help="k, or candidates such as 1,5,25")
    add("--weights", choices=SCHEMES, help="the weight scheme")
    add("--distance-power", type=float, metavar="A", help="also weigh by distance^-A")
    metrics = "%(choices)s; the default learns one, unless the plain one does as well"
    add("--metric", choices=METRICS, default="auto", metavar="NAME", help=metrics)
    add("-p", type=float, help="the exponent of the Minkowski metric")
    add(
        "--scale",
        choices=["standard", "none", "degrees"],
        help="standardise the numbers, leave them, or turn degrees into haversine's radians",
    )
    add("--class-weight", choices=["balanced"], help="make each class count the same")
    losses = ["brier", "error", "log_loss", "balanced_accuracy", "roc_auc", "average_precision"]
    add("--scoring", choices=[*losses, "squared_error", "absolute_error"], help="what to tune for")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser, "give rows with a bad cell an empty prediction")
    add = parser.add_argument
    add("-o", "--output", default="-", metavar="FILE", help="default: standard output")
    add("--format", choices=["csv", "tsv", "parquet"], help="default: as the output's name says")
    _add_columns(parser, "--keep", "copy these columns to the output")
    add(
        "--threshold",
        type=_threshold,
        action="append",
        default=[],
        metavar="CLASS=P",
        help="predict this class just where its probability is P or more",
    )
    add = parser.add_argument_group("evidence").add_argument
    add("--proba", action="store_true", help="add each class's probability")
    add(
        "--coverage", type=_share, metavar="SHARE", help="add a set or interval that holds so often"
    )
    add("--per-class", action="store_true", help="give each class that coverage, a rare one too")
    add("--quantiles", type=_levels, metavar="LEVELS", help="add the neighbours', such as 0.1,0.9")
    add(
        "--typicality", action="store_true", help="add a p-value: small is unlike the training rows"
    )
    add("--reasons", type=_count, metavar="N", help="add the N columns that did most for it")
    add("--explain", type=_count, metavar="N", help="add the N neighbours with the largest shares")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    _add_model_and_table(parser, "leave out rows with a bad cell or no label")
    parser.add_argument(
        "--target",
        action="append",
        metavar="COLUMN",
        help="the column of true values; default: the one that fit was given",
    )
    add = parser.add_argument
    add("--coverage", type=_share, metavar="SHARE", help="of the sets or intervals; default: 0.9")
    add("--plot", metavar="FILE", help="draw the figures in a .png, .svg or .pdf file")
    _add_json(parser)


def _add_info(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_json(parser)


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file from nearvote fit, or from model.save in Python")


def _add_model_and_table(parser: argparse.ArgumentParser, bad_rows: str) -> None:
    _add_model(parser)
    _add_table(parser, bad_rows)
    _add_columns(parser, "--features", "the columns that hold the model's features, in its order")
    parser.add_argument(
        "--allow-new-categories",
        action="store_true",
        help="take a category that the model has not seen as unlike all the others",
    )


def _add_table(parser: argparse.ArgumentParser, bad_rows: str) -> None:
    parser.add_argument("table", help=_TABLE)
    parser.add_argument("--threads", type=_count, metavar="N", help="default: all cores")
    add = parser.add_argument_group("reading the table").add_argument
    add("--allow-bad-rows", action="store_true", help=bad_rows)
    add("--encoding", type=_encoding, help="such as cp1252; default: UTF-8, or marked UTF-16")
    add("--separator", type=_separator, help="one character, or tab; default: detected")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','; default: detected")
    add("--date-order", choices=["dmy", "mdy"], help="for dates like 1/2/2024; default: detected")
    add(
        "--missing",
        type=_missing_word,
        action="append",
        default=[],
        metavar="WORD",
        help="a further word that stands for no value, besides NA, null, ? and the like",
    )
    add("--sheet", metavar="NAME", help="of a workbook; default: the one that has the columns")
    add("--no-header", action="store_true", help="the columns are column1, column2, ...")


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_columns(group: Any, flag: str, summary: str) -> None:
    group.add_argument(
        flag, type=_names, action="extend", default=[], metavar="COLUMNS", help=summary
    )


def _names(text: str) -> list[str]:
    """As in a CSV header, a name that holds a comma goes in double quotes."""
    return [name for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _counts(text: str) -> list[int] | None:
    return None if text == "auto" else [_count(part) for part in text.split(",")]


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < (share := float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.9")


def _threshold(text: str) -> tuple[str, float]:
    label, sign, share = text.rpartition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not a class and a share, such as yes=0.2")
    return label, _share(share)


def _levels(text: str) -> list[float]:
    return [_share(part) for part in text.split(",")]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known text encoding") from None
    return name


def _missing_word(text: str) -> str:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return text
    raise argparse.ArgumentTypeError(f"{text!r} is a number, and only a word can be named")


def _separator(text: str) -> str:
    separator = "\t" if text in ("tab", r"\t") else text
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not tab or one ASCII punctuation mark")
    return separator
