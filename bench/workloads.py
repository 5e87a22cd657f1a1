"""The data that the benchmarks run on."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from embeddings import embed_once

Array = NDArray[Any]
Shape = Callable[[np.random.Generator, int, int], Array]

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
TABLE_KS = {"shuttle": 5, "magic": 30, "letter": 7}
TEXT_TABLES = {"packages-384d": ("debian_packages", 20), "banking-384d": ("banking77", 15)}


@dataclass
class Workload:
    X: Array
    y: Array
    queries: Array
    k: int


def two_gaussians(n: int, d: int, queries: int, k: int, dtype: str = "float32") -> Workload:
    """Two classes of unit variance, whose means are 2 apart."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n + queries)
    rows = rng.standard_normal((n + queries, d), dtype)
    rows += (y * 2 / d**0.5)[:, None]
    return Workload(rows[:n], y[:n], rows[n:], k)


def read_frame(path: Path) -> tuple[pd.DataFrame, Array]:
    """A CSV file with a column named ``label``. Only an empty cell is missing."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    frame = frame.dropna(axis=1, how="all")
    labels = frame.pop("label").to_numpy()
    text = frame.select_dtypes(exclude=["number", "bool"])
    return frame.astype(dict.fromkeys(text, "category")), labels


def read_table(path: Path) -> tuple[Array, Array]:
    """A CSV file of numeric features and a column named ``label``."""
    frame = pd.read_csv(path)
    labels = np.unique(frame["label"], return_inverse=True)[1]
    return frame.drop(columns="label").to_numpy(float), labels


def standardized_table(path: Path, k: int) -> Workload:
    rows, y = read_table(path)
    order = np.random.default_rng(0).permutation(len(y))
    deviations = rows.std(axis=0)
    rows = ((rows - rows.mean(axis=0)) / np.where(deviations > 0, deviations, 1))[order]
    n = len(y) * 3 // 4
    return Workload(np.ascontiguousarray(rows[:n]), y[order][:n], rows[n:].copy(), k)


def fashion_mnist(part: str) -> tuple[Array, Array]:
    """The images and labels of "train" or "t10k"."""
    with (
        gzip.open(FASHION_MNIST / f"{part}-images-idx3-ubyte.gz") as images,
        gzip.open(FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz") as labels,
    ):
        pixels = np.frombuffer(images.read()[16:], np.uint8).reshape(-1, 28 * 28)
        return pixels.astype(np.float32), np.frombuffer(labels.read()[8:], np.uint8).astype(int)


def fashion() -> Workload:
    return Workload(*fashion_mnist("train"), fashion_mnist("t10k")[0][:4000], 10)


def sentences(path: Path, k: int, queries: int = 3000) -> Workload:
    """The embeddings of a CSV file with the columns ``text`` and ``label``."""
    frame = pd.read_csv(path, keep_default_na=False)
    rows = embed_once(frame["text"].tolist(), path.name)
    labels = np.unique(frame["label"], return_inverse=True)[1]
    asked, known = np.split(np.random.default_rng(0).permutation(len(rows)), [queries])
    return Workload(rows[known], labels[known], rows[asked], k)


def standard(tables: Path | None = None) -> dict[str, Callable[[], Workload]]:
    """Seven synthetic workloads, and the real ones whose files are at hand."""
    found: dict[str, Callable[[], Workload]] = {
        "3d-k1": partial(two_gaussians, 10**6, 3, 500_000, 1),
        "3d-k15": partial(two_gaussians, 10**6, 3, 300_000, 15),
        "2d-k200": partial(two_gaussians, 10**6, 2, 100_000, 200, "float64"),
        "3d-k1000": partial(two_gaussians, 10**6, 3, 20_000, 1000),
        "8d-k100": partial(two_gaussians, 200_000, 8, 10_000, 100, "float64"),
        "16d-k30": partial(two_gaussians, 100_000, 16, 10_000, 30),
        "128d-k30": partial(two_gaussians, 100_000, 128, 5000, 30),
    }
    if tables:
        for name, k in TABLE_KS.items():
            found[name] = partial(standardized_table, tables / f"{name}.csv.gz", k)
    if FASHION_MNIST.is_dir():
        found["fashion"] = fashion
    if tables and (tables / "text").is_dir():
        for name, (file, k) in TEXT_TABLES.items():
            found[name] = partial(sentences, tables / "text" / f"{file}.csv.gz", k)
    return found


def _outliers(rng: np.random.Generator, n: int, d: int) -> Array:
    return rng.normal(size=(n, d)) * np.where(rng.random((n, d)) < 0.01 / d, 1e6, 1)


def _clusters(rng: np.random.Generator, n: int, d: int, count: int, spread: float) -> Array:
    cluster = rng.integers(count, size=n)
    sizes = rng.lognormal(0, 0.5, (count, 1))
    return spread * rng.normal(size=(count, d))[cluster] + sizes[cluster] * rng.normal(size=(n, d))


def _surface(rng: np.random.Generator, n: int, d: int) -> Array:
    curved = np.sin(rng.uniform(-1, 1, (n, 4)) @ rng.normal(size=(4, d)))
    return curved + 0.01 * rng.normal(size=(n, d))


def _embeddings(rng: np.random.Generator, n: int, d: int) -> Array:
    """Topics with a slowly decaying spectrum, turned at random and scaled to unit length."""
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
    rows = (_clusters(rng, n, d, 200, 0.7) / np.arange(1, d + 1) ** 0.4) @ rotation
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _learned(rng: np.random.Generator, n: int, d: int) -> Array:
    """Like the space of a learned metric: curved, and with a spread that falls by column."""
    hidden = np.tanh(rng.normal(size=(n, 10)) @ rng.normal(size=(10, d)) / 3)
    return hidden / np.arange(1, d + 1)


def _timestamps(rng: np.random.Generator, n: int, d: int) -> Array:
    """Bursts of a minute, years apart."""
    seconds = 1.7e9 + 1e8 * rng.random(5)[rng.integers(5, size=n)] + rng.uniform(0, 60, n)
    return np.c_[seconds, rng.normal(size=(n, d - 1))]


SHAPES: dict[str, Shape] = {
    "skewed": lambda rng, n, d: rng.lognormal(0, 1.5, (n, d)),
    "heavy-tails": lambda rng, n, d: rng.standard_t(1.5, (n, d)),
    "outliers": _outliers,
    "scales": lambda rng, n, d: rng.normal(size=(n, d)) * np.logspace(-3, 4, d),
    "clusters": partial(_clusters, count=100, spread=10),
    "specks": partial(_clusters, count=2000, spread=100),
    "far-clusters": partial(_clusters, count=6, spread=1e7),
    "surface": _surface,
    "embeddings": _embeddings,
    "learned": _learned,
    "timestamps": _timestamps,
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "survey": lambda rng, n, d: rng.integers(1, 6, (n, d)).astype(float),
    "flags": lambda rng, n, d: (rng.random((n, d)) < 0.1).astype(float),
}


def shaped(shape: str, n: int, d: int, queries: int, k: int, dtype: str = "float64") -> Workload:
    rng = np.random.default_rng(1)
    rows = SHAPES[shape](rng, n + queries, d).astype(dtype)
    y = (rows[:n, -1] > np.median(rows[:n, -1])) ^ (rng.random(n) < 0.2)
    return Workload(rows[:n], y.astype(int), rows[n:], k)


def varied() -> dict[str, Callable[[], Workload]]:
    """Shapes of data that upset one method or another."""
    plans: list[tuple[Any, ...]] = [
        ("skewed", 300_000, 4, 100_000, 10),
        ("skewed", 100_000, 24, 5000, 10),
        ("heavy-tails", 300_000, 3, 100_000, 20),
        ("heavy-tails", 100_000, 12, 5000, 20),
        ("heavy-tails", 50_000, 96, 3000, 10, "float32"),
        ("outliers", 300_000, 3, 100_000, 5, "float32"),
        ("outliers", 100_000, 32, 5000, 15),
        ("scales", 200_000, 10, 50_000, 15),
        ("scales", 100_000, 60, 10_000, 15),
        ("clusters", 200_000, 6, 30_000, 25),
        ("clusters", 100_000, 48, 10_000, 10, "float32"),
        ("specks", 100_000, 20, 20_000, 10),
        ("far-clusters", 100_000, 40, 5000, 10),
        ("surface", 200_000, 32, 20_000, 10),
        ("surface", 100_000, 256, 3000, 10, "float32"),
        ("embeddings", 50_000, 384, 3000, 10, "float32"),
        ("timestamps", 200_000, 4, 50_000, 10),
        ("uniform", 200_000, 6, 50_000, 1),
        ("survey", 3000, 4, 20_000, 15),
        ("survey", 5000, 12, 10_000, 15),
        ("flags", 5000, 40, 10_000, 9),
    ]
    return {f"{plan[0]}-{plan[2]}d": partial(shaped, *plan) for plan in plans}
