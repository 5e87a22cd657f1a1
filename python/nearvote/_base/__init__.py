"""What every layer uses: checks, threads, progress, files and formulas."""
