"""Runs the estimators on simulated and real data, and sets the results beside the theory.

It prints a Markdown table for each experiment. docs/theory.md explains them.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from reproduction import (
    curse,
    expansion,
    fixed_k,
    illustrations,
    ratios,
    real_tables,
    regression,
    signed,
)
from reproduction.findings import Findings, save_figure
from reproduction.simulation import Simulation

Experiment = Callable[[Simulation], Findings]

SIMULATED: dict[str, Experiment] = {
    "ratios": ratios.run,
    "expansion": expansion.run,
    "fixed-k": fixed_k.run,
    "regression": regression.run,
    "curse": curse.run,
    "signed": signed.run,
}
ILLUSTRATIONS = {"plots": illustrations.plots, "boundaries": illustrations.boundaries}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=[*SIMULATED, "tables", *ILLUSTRATIONS], help="what to run")
    add("--tables", type=Path, metavar="FOLDER", help="holds NAME.csv or NAME.csv.gz for each name")
    add("--names", nargs="+", default=real_tables.DEFAULT_NAMES, help="default: %(default)s")
    add("--images", type=Path, metavar="FOLDER", help="where to write the figures")
    add("--effort", type=float, default=1.0, help="multiplies the numbers of trials")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=-1, help="processes; changes no result (default: all cores)")
    return parser


def chosen_experiments(options: argparse.Namespace) -> dict[str, Experiment]:
    """Reads the tables now, so that a fault in them does not wait for the simulations to end."""
    if not (0 < options.effort < math.inf and options.seed >= 0 and options.jobs != 0):
        raise ValueError("--effort must be positive, --seed not negative, and --jobs not 0.")
    experiments = dict(SIMULATED)
    if options.tables:
        tables = {name: real_tables.find_table(options.tables, name) for name in options.names}
        experiments["tables"] = partial(real_tables.run, tables=tables)
    elif not options.only:
        print("The real tables are left out, as --tables was not given.", file=sys.stderr)
    elif "tables" in options.only:
        raise ValueError("The tables experiment needs --tables FOLDER.")
    return {name: run for name, run in experiments.items() if name in (options.only or [name])}


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    try:
        experiments = chosen_experiments(options)
        if options.images:
            options.images.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))

    simulation = Simulation(options.seed, options.effort, options.jobs)
    for name, run in experiments.items():
        start = time.perf_counter()
        findings = run(simulation)
        print(f"## {name}\n\n{findings.markdown()}\n", flush=True)
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        if options.images:
            save_figure(findings.figure, options.images / f"theory-{name}.png")
    for name, draw in ILLUSTRATIONS.items():
        if options.images and name in (options.only or [name]):
            save_figure(draw(options.seed), options.images / f"theory-{name}.png")


if __name__ == "__main__":
    main()
