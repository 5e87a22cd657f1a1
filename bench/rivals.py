"""The default model and its rivals, each fitted on a table in the form that suits it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from timing import THREADS, seconds
from workloads import Array

BOOSTERS = ("CatBoost", "LightGBM")
GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25, 41, 61], "weights": ["uniform", "distance"]}
TEXT_COMPONENTS = 30


def is_free_text(column: pd.Series) -> bool:
    """Whether it has many values, most of them of several words."""
    values = column.cat.categories.astype(str)
    return len(values) > 100 and values.str.contains(" ").mean() > 0.5


@dataclass
class Split:
    """Columns are numbers or categorical. Outcomes are floats for regression, and else classes."""

    X: pd.DataFrame
    queries: pd.DataFrame
    y: Array
    truth: Array

    @property
    def regresses(self) -> bool:
        return self.y.dtype.kind == "f"

    @cached_property
    def texts(self) -> list[str]:
        return [name for name in self.X.select_dtypes("category") if is_free_text(self.X[name])]

    @cached_property
    def for_rivals(self) -> list[pd.DataFrame]:
        """The rows and the queries, with the leading TF-IDF components beside each free text."""
        frames = [frame.reset_index(drop=True) for frame in (self.X, self.queries)]
        for name in self.texts:
            known, new = (frame[name].astype("string").fillna("") for frame in frames)
            encoder = make_pipeline(
                TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)),
                TruncatedSVD(TEXT_COMPONENTS, random_state=0),
            )
            parts = encoder.fit_transform(known), encoder.transform(new)
            frames = [
                pd.concat([frame, pd.DataFrame(part)], axis=1)
                for frame, part in zip(frames, parts, strict=True)
            ]
        # LightGBM refuses names with punctuation.
        names = [f"x{j}" for j in range(frames[0].shape[1])]
        return [frame.set_axis(names, axis=1) for frame in frames]


@dataclass
class Entry:
    """An entry is a fitted model and its queries, in each form that may be its fastest."""

    model: Any
    fit_seconds: float
    queries: list[Any]

    @property
    def answer(self) -> Any:
        return getattr(self.model, "predict_proba", self.model.predict)

    def losses(self, truth: Array) -> dict[str, float]:
        """For regression, the error is the RMSE as a share of the targets' standard deviation."""
        answers = self.answer(self.queries[0])
        if answers.ndim == 1:
            return {"Error": np.sqrt(np.square(answers - truth).mean()) / truth.std()}
        is_true = np.equal.outer(truth, self.model.classes_)
        losses = {
            "Error": np.mean(self.model.predict(self.queries[0]).ravel() != truth),
            "Brier": np.square(answers - is_true).sum(axis=1).mean(),
            "Log loss": -np.log((answers * is_true).sum(axis=1).clip(1e-15)).mean(),
        }
        if len(self.model.classes_) == 2:
            losses["1 - AUC"] = 1 - roc_auc_score(is_true[:, 1], answers[:, 1])
        return losses


def fitted(model: Any, X: pd.DataFrame, y: Array) -> tuple[Any, float]:
    return model, seconds(partial(model.fit, X, y))


def enter_nearvote(split: Split) -> Entry:
    kind = WeightedNeighborsRegressor if split.regresses else WeightedNeighborsClassifier
    as_text = dict.fromkeys(split.texts, "string")
    return Entry(*fitted(kind(), split.X.astype(as_text), split.y), [split.queries.astype(as_text)])


def enter_lightgbm(split: Split) -> Entry:
    import lightgbm

    kind = lightgbm.LGBMRegressor if split.regresses else lightgbm.LGBMClassifier
    X, queries = split.for_rivals
    return Entry(*fitted(kind(n_jobs=THREADS, verbose=-1), X, split.y), [queries])


def enter_catboost(split: Split, cache: Path | None) -> Entry:
    import catboost

    # It refuses a missing category, so it gets codes.
    names = list(split.for_rivals[0].select_dtypes("category"))
    X, queries = (
        frame.assign(**{name: frame[name].cat.codes for name in names})
        for frame in split.for_rivals
    )
    kind = catboost.CatBoostRegressor if split.regresses else catboost.CatBoostClassifier
    model = kind(cat_features=names, thread_count=THREADS, verbose=0, allow_writing_files=False)

    # It hashes each cell of plain codes, but each value of a categorical only once.
    forms = [queries, queries.astype(dict.fromkeys(names, "category"))] if names else [queries]
    if cache is None:
        return Entry(*fitted(model, X, split.y), forms)

    # Rounding keeps the last bits of the text components out of the file's name.
    cells = pd.util.hash_pandas_object(X.round(6), index=False).to_numpy()
    path = cache / f"{joblib.hash((cells, split.y, model.get_params(), catboost.__version__))}.pkl"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        joblib.dump(fitted(model, X, split.y), path)
    return Entry(*joblib.load(path), forms)


def enter_neighbors(split: Split) -> Entry:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=100)
    prepare = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    model = KNeighborsRegressor() if split.regresses else KNeighborsClassifier()
    fifths = ShuffleSplit(5 if len(split.y) < 1000 else 1, test_size=0.2, random_state=0)
    X, queries = split.for_rivals
    search = make_pipeline(prepare, GridSearchCV(model, GRID, cv=fifths))
    return Entry(*fitted(search, X, split.y), [queries])


def enter(name: str, split: Split, cache: Path | None = None) -> Entry:
    """``cache`` is a folder for CatBoost's models and the times that they took to fit."""
    return {
        "nearvote": enter_nearvote,
        "CatBoost": partial(enter_catboost, cache=cache),
        "LightGBM": enter_lightgbm,
        "tuned k-NN": enter_neighbors,
    }[name](split)
