"""Sparse TF-IDF rows under cosine distance, beside scikit-learn and sparse_dot_topn.

python bench/sparse_rows.py TEXTS.csv [TEXTS.csv ...]

Each file has the columns ``text`` and ``label``. sparse_dot_topn only searches, and in float32.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import KNeighborsClassifier
from sparse_dot_topn import sp_matmul_topn

from nearvote import WeightedNeighborsClassifier, build_info
from report import show
from timing import race

K = 15
QUERIES = 3000
TERMS: dict[str, dict[str, Any]] = {
    "words": {},
    "word pairs": {"ngram_range": (1, 2)},
    "letter grams": {"analyzer": "char_wb", "ngram_range": (3, 4)},
}


def compare(rows: Any, labels: Any) -> dict[str, Any]:
    queries, X, y = rows[:QUERIES], rows[QUERIES:], labels[QUERIES:]
    threads = build_info()["threads"]
    ours = WeightedNeighborsClassifier(K, weights="optimal", metric="cosine").fit(X, y)
    theirs = KNeighborsClassifier(K, metric="cosine", n_jobs=threads).fit(X, y)
    expected = np.sort(cosine_distances(queries[:50].astype(float), X.astype(float)))[:, :K]
    np.testing.assert_allclose(ours.kneighbors(queries[:50])[0], expected, rtol=0, atol=1e-12)
    times = race(
        {
            "nearvote": partial(ours.predict, queries),
            "scikit-learn": partial(theirs.predict, queries),
            "sparse_dot_topn": partial(sp_matmul_topn, queries, X.T.tocsr(), K, n_threads=threads),
        }
    )
    lead = min(times["scikit-learn"], times["sparse_dot_topn"]) / times["nearvote"]
    per_query = {f"{name}, µs": each / QUERIES * 1e6 for name, each in times.items()}
    return {"rows": X.shape[0], "columns": X.shape[1], **per_query, "lead": lead}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    results = {}
    for path in parser.parse_args().files:
        frame = pd.read_csv(path, keep_default_na=False).sample(frac=1, random_state=0)
        for name, options in TERMS.items():
            rows = TfidfVectorizer(dtype=np.float32, **options).fit_transform(frame.text)
            results[f"{path.name.split('.')[0]}, {name}"] = compare(
                rows, pd.factorize(frame.label)[0]
            )
    show(f"predict at k = {K}, per query", pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    main()
