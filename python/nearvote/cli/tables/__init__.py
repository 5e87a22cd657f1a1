"""Tables in files: reading them as blocks of cells, and writing them."""
