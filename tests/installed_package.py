"""The main job, for an installed copy with nothing but its dependencies. Not collected by pytest.

Run it outside the checkout: ``python -I installed_package.py with-openmp|without-openmp``.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import nearvote


def main(expects_openmp):
    package = Path(nearvote.__file__).parent
    assert package.is_relative_to(sys.prefix)
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
    info = nearvote.build_info()
    assert info["openmp"] == expects_openmp

    X, y = load_digits(return_X_y=True)
    X = X + np.random.default_rng(0).normal(size=X.shape)  # so that no distances tie
    train, test = slice(0, None, 2), slice(1, None, 2)
    tuned = nearvote.WeightedNeighborsClassifier(n_jobs=2).fit(X[train], y[train])
    assert tuned.score(X[test], y[test]) > 0.96
    with tempfile.TemporaryDirectory() as folder:
        tuned.save(Path(folder, "model"))
        loaded = nearvote.load(Path(folder, "model"))
    assert_array_equal(loaded.predict(X[test]), tuned.predict(X[test]))

    # scikit-learn's scan runs on its own OpenMP runtime, here in turn with ours.
    ours = nearvote.WeightedNeighborsClassifier(5, weights="uniform", n_jobs=2)
    ours.fit(X[train], y[train])
    for _ in range(3):
        theirs = KNeighborsClassifier(5, algorithm="brute").fit(X[train], y[train])
        expected = theirs.predict(X[test])
        assert_array_equal(ours.predict(X[test]), expected)

    if sys.platform == "linux":
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_array_equal(ours.predict(X[test]), expected), daemon=True
        )
        child.start()
        child.join(120)
        assert child.exitcode == 0
    print("ok:", sys.version.split()[0], info)


if __name__ == "__main__":
    main({"with-openmp": True, "without-openmp": False}[sys.argv[1]])
