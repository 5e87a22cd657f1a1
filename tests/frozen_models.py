"""The models whose pickles are frozen in tests/models, and the questions that are put to them.

To freeze a release, run this file with that release installed: ``python frozen_models.py FOLDER``.
"""

import json
import lzma
import pickle
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote import neighbors

COVERAGE = 0.8
LEFT_OUT_ROWS = 8


def draw(count, seed):
    """Tables by name, labels and positive targets. NumPy keeps this generator's stream fixed."""
    rng = np.random.RandomState(seed)
    numbers = rng.normal(size=(count, 3)).round(3)
    kind, days = rng.choice(["ash", "elm", "oak"], count), rng.randint(0, 900, count)
    whole = pd.DataFrame({"size": numbers[:, 0], "cost": 900 * numbers[:, 1], "kind": kind})
    mixed = whole.assign(
        size=whole["size"].mask(np.arange(count) % 11 == 3),
        kind=whole["kind"].mask(np.arange(count) % 13 == 5),
        zone=pd.Categorical(rng.choice([1010, 8020], count)),
        day=pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
    )
    signal = numbers[:, 0] + (kind == "elm") + days / 900 + 0.4 * rng.normal(size=count)
    labels = np.array(["low", "middle", "top"])[np.digitize(signal, [0.3, 1.4])]
    return {"numbers": numbers, "whole": whole, "mixed": mixed}, labels, np.exp(signal).round(3)


QUERIES = draw(14, 1)[0]


def fitted_models(folder):
    """Each model's name, the table that it takes, and the model."""
    tables, labels, targets = draw(90, 0)
    X, whole, mixed = tables.values()
    more, more_labels, more_targets = draw(10, 2)
    groups, masses = np.arange(90) // 3, np.arange(90) % 4 / 2
    side = X[:, 0] + X[:, 1] + X[:, 2] > 0

    yield "learned_classifier", "mixed", Classifier(metric="learned").fit(mixed, labels)
    yield "learned_regressor", "mixed", Regressor(metric="learned").fit(mixed, targets)
    yield "auto_classifier", "numbers", Classifier().fit(X, np.sin(2 * X).prod(1) > 0)
    yield "auto_regressor", "numbers", Regressor().fit(X, np.sin(5 * X).prod(1))
    yield "tuned_classifier", "numbers", Classifier(metric="manhattan").fit(X, labels, masses)
    yield "named_classifier", "numbers", Classifier(5, weights="distance").fit(X, labels)
    yield "named_regressor", "numbers", Regressor(6, weights="optimal").fit(X, np.c_[targets, side])
    yield "groups", "numbers", Classifier(metric="euclidean").fit(X, labels, groups=groups)
    yield "time", "numbers", Regressor(metric="euclidean").fit(X, targets, time=mixed["day"])
    model = Classifier(metric="mahalanobis", metric_params={"V": np.cov(X.T)})
    yield "mahalanobis", "numbers", model.fit(X, labels)
    model = Regressor(metric="learned").fit(mixed, targets).remove([1, 7, 30])
    yield "updated_learned", "mixed", model.partial_fit(more["mixed"], more_targets)
    model = Classifier(metric="euclidean").fit(X, labels).remove([1, 7, 30])
    yield "updated_fixed", "numbers", model.partial_fit(more["numbers"], more_labels)
    steps = StandardScaler(), Classifier(metric="euclidean")
    yield "pipeline", "numbers", make_pipeline(*steps).fit(X, labels)
    yield "table_learned", "mixed", by_command(folder, mixed.assign(y=labels), "learned")
    yield "table_fixed", "whole", by_command(folder, whole.assign(y=labels), "euclidean")
    yield "index", "numbers", nearvote.NeighborIndex(X, metric="cosine")
    for kind, y in [
        (neighbors.NearestNeighbors, None),
        (neighbors.KNeighborsTransformer, None),
        (neighbors.KNeighborsClassifier, labels),
        (neighbors.KNeighborsRegressor, targets),
    ]:
        yield kind.__name__, "numbers", kind(n_neighbors=4).fit(X, y)
    for kind, y in [
        (neighbors.RadiusNeighborsTransformer, None),
        (neighbors.RadiusNeighborsClassifier, labels),
        (neighbors.RadiusNeighborsRegressor, targets),
    ]:
        yield kind.__name__, "numbers", kind(radius=2.0).fit(X, y)


def by_command(folder, table, metric):
    from nearvote.cli import main

    data, model = str(folder / "table.csv"), str(folder / f"{metric}.nv")
    table.to_csv(data, index=False)
    assert main(["fit", data, "--target", "y", "--metric", metric, "-o", model]) == 0
    return nearvote.load(model)


def answers(name, model, Q):
    """What a model says of these queries, as JSON's values."""
    found = {}
    if name == "index":
        found["distances"], found["neighbors"] = model.query(Q, 3)
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(Q)
    if hasattr(model, "kneighbors"):
        found["distances"], found["neighbors"] = model.kneighbors(Q, 3)
    if name.endswith("Transformer"):
        found["row_sums"] = model.transform(Q).toarray().sum(1)
    if hasattr(model, "metric_"):
        found |= {"metric": model.metric_, "k": model.n_neighbors_, "weights": repr(model.weights_)}
        if model.metric_ != "learned":
            found["left_out"] = model.predict(None)[:LEFT_OUT_ROWS]
    # After an update these are not stored, but worked out by the release that is asked.
    if hasattr(model, "cv_results_") and not name.startswith("updated"):
        found |= {f"estimate_{key}": value for key, value in asdict(model.estimate_).items()}
        if hasattr(model, "predict_set"):
            found["sets"] = model.predict_set(Q, COVERAGE)
        else:
            found["intervals"] = model.predict_interval(Q, COVERAGE)
    return {key: np.asarray(value).tolist() for key, value in found.items()}


def freeze_sharded(folder):
    import dask.array as da
    import dask.dataframe as dd

    from clusters import local_cluster
    from nearvote.dask import ShardedClassifier, ShardedRegressor

    tables, labels, targets = draw(90, 0)
    train = dd.from_pandas(tables["mixed"].assign(y=labels), 2)
    with local_cluster(n_workers=1, threads_per_worker=1, processes=False):
        classifier = ShardedClassifier(Classifier(metric="learned"))
        regressor = ShardedRegressor(Regressor(metric="euclidean"), task_memory="10 MB")
        (folder / "sharded.pickle.xz").write_bytes(packed([classifier, regressor]))
        classifier.fit(train.drop(columns="y"), train["y"]).save(folder / "sharded_classifier")
        regressor.fit(*(da.from_array(each, 45) for each in (tables["numbers"], targets)))
        regressor.save(folder / "sharded_regressor")
        return sharded_answers(classifier, regressor)


def sharded_answers(classifier, regressor):
    import dask.array as da
    import dask.dataframe as dd

    frame, array = dd.from_pandas(QUERIES["mixed"], 1), da.from_array(QUERIES["numbers"])
    return {
        "shares": classifier.predict_proba(frame).compute().to_numpy().tolist(),
        "means": regressor.predict(array).compute().tolist(),
        "neighbors": regressor.kneighbors(array, 3, return_distance=False).compute().tolist(),
        "errors": [classifier.estimate_.error, regressor.estimate_.error],
    }


def packed(value):
    return lzma.compress(pickle.dumps(value, protocol=5))


def unpacked(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


def freeze(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        for name, table, model in fitted_models(Path(scratch)):
            (folder / f"{name}.pickle.xz").write_bytes(packed(model))
            record = {"table": table, "answers": answers(name, model, QUERIES[table])}
            (folder / f"{name}.json").write_text(json.dumps(record) + "\n")
    (folder / "sharded.answers").write_text(json.dumps(freeze_sharded(folder)) + "\n")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
