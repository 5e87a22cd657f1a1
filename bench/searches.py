"""Searches within a radius, and among fingerprints, beside scikit-learn, SciPy and faiss.

python bench/searches.py [radius] [bits]
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn.neighbors
from scipy.spatial import KDTree

from nearvote import NeighborIndex, build_info
from nearvote.neighbors import NearestNeighbors
from report import show
from timing import race
from workloads import two_gaussians

THREADS = build_info()["threads"]


def per_query(calls: dict[str, Any], count: int) -> dict[str, float]:
    times = race(calls)
    lead = min(each for name, each in times.items() if name != "nearvote") / times["nearvote"]
    return {f"{name}, µs": each / count * 1e6 for name, each in times.items()} | {"lead": lead}


def within_radius(n: int, d: int, count: int, k: int) -> dict[str, float]:
    """The radius is the median distance to the k-th row. Every library lists the rows alone."""
    work = two_gaussians(n, d, count, k, "float64")
    ours = NearestNeighbors().fit(work.X)
    radius = float(np.median(ours.kneighbors(work.queries[:500], k)[0][:, -1]))
    theirs = sklearn.neighbors.NearestNeighbors(n_jobs=THREADS).fit(work.X)
    calls = {
        "nearvote": partial(ours.radius_neighbors, work.queries, radius, False),
        "scikit-learn": partial(theirs.radius_neighbors, work.queries, radius, False),
        "SciPy": partial(
            KDTree(work.X).query_ball_point,
            work.queries,
            radius,
            workers=THREADS,
            return_sorted=False,
        ),
    }
    found = calls["nearvote"]()
    assert [*map(sorted, found[:200])] == [
        *map(sorted, theirs.radius_neighbors(work.queries[:200], radius, False))
    ]
    return {"rows found": float(np.mean([*map(len, found)])), **per_query(calls, count)}


def radius() -> None:
    shapes = [(200_000, 3, 20_000, 15), (200_000, 3, 5000, 300), (100_000, 16, 1000, 15)]
    results = {
        f"{shape[0]:,} x {shape[1]}, k = {shape[3]}": within_radius(*shape) for shape in shapes
    }
    show("radius_neighbors, per query", pd.DataFrame.from_dict(results, orient="index"))


def among_bits(n: int, width: int, count: int, k: int = 10) -> dict[str, float]:
    import faiss

    bits = np.random.default_rng(0).integers(10, size=(n + count, width), dtype=np.uint8) == 0
    X, queries = bits[:n], bits[n:]
    ours, theirs = NeighborIndex(X, metric="hamming"), faiss.IndexBinaryFlat(width)
    theirs.add(np.packbits(X, axis=1))
    calls = {
        "nearvote": partial(ours.query, queries, k),
        "faiss": partial(theirs.search, np.packbits(queries, axis=1), k),
    }
    np.testing.assert_array_equal(calls["nearvote"]()[0], calls["faiss"]()[0] / width)
    return per_query(calls, count)


def bits() -> None:
    results = {f"100,000 x {width}": among_bits(100_000, width, 1000) for width in (256, 2048)}
    show("Hamming distance at k = 10, per query", pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["radius", "bits"]:
        {"radius": radius, "bits": bits}[part]()
