"""The training rows as the core holds them, and the neighbourhoods of queries."""
