"""What every layer uses: checks, threads, progress, files and formulas."""

from nearvote._base.affinity import load_core

load_core()  # before any other module imports it
