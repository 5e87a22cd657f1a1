"""The libraries that nearvote is compared with, each set up for its best speed."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import faiss
import napf
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import KNeighborsClassifier

from timing import THREADS, race
from workloads import Array, Workload

Answer = Callable[[Array], object]
Fit = Callable[[], Answer]


def _entrants(work: Workload) -> dict[str, Fit]:
    """Classifiers vote with uniform weights; the search libraries only search."""
    X, y, k = work.X, work.y, work.k
    classes = {"scikit-learn": KNeighborsClassifier}
    if find_spec("sklearnex"):
        import sklearnex.neighbors

        classes["intelex"] = sklearnex.neighbors.KNeighborsClassifier

    def classifier(library: str, algorithm: str) -> Answer:
        return classes[library](k, algorithm=algorithm, n_jobs=THREADS).fit(X, y).predict

    def flat_index() -> Answer:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return lambda queries: index.search(queries, k)

    def panorama() -> Answer:
        columns, levels, batch = X.shape[1], 8, 1024
        rotation = faiss.PCAMatrix(columns, columns)
        index = faiss.IndexPreTransform(rotation, faiss.IndexFlatL2Panorama(columns, levels, batch))
        index.train(X)
        index.add(X)
        return lambda queries: index.search(queries, k)

    entrants: dict[str, Fit] = {"faiss Panorama": panorama} if X.shape[1] > 128 else {}
    if X.shape[1] <= 64:
        entrants |= {f"{name} tree": partial(classifier, name, "kd_tree") for name in classes}
        entrants |= {
            "SciPy": lambda: partial(cKDTree(X, balanced_tree=False).query, k=k, workers=THREADS),
            "pykdtree": lambda: partial(KDTree(X).query, k=k),
            "nanoflann": lambda: partial(
                napf.KDT(X, nthread=THREADS).knn_search, kneighbors=k, nthread=THREADS
            ),
        }
    if X.shape[1] > 4:
        entrants |= {f"{name} scan": partial(classifier, name, "brute") for name in classes}
        entrants["faiss"] = flat_index
    return entrants


def front_runners(work: Workload) -> dict[str, tuple[Fit, Answer]]:
    """The peers that stay near the lead on a small and then a larger part of the queries."""
    field = {name: (fit, fit()) for name, fit in _entrants(work).items()}
    for share, lag in [(0.02, 4), (0.25, 1.6)]:
        queries = work.queries[: max(256, int(share * len(work.queries)))]
        times = race({name: partial(pair[1], queries) for name, pair in field.items()}, rounds=2)
        field = {name: field[name] for name in field if times[name] <= lag * min(times.values())}
    return field
