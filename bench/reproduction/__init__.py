"""Simulations that set the theory beside the estimators' results. reproduce.py runs them.

Each experiment is a module whose ``run(simulation)`` gives a table and a figure.
"""
