"""From a table's cells to the coordinates in which neighbours are found."""
