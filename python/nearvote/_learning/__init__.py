"""The learned metric: from a table's cells to coordinates, and its training."""
