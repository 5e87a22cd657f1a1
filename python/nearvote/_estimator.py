"""What the classifier and the regressor share: scikit-learn's conventions around a model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from threading import Lock
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from nearvote._base.run import Run
from nearvote._base.types import Floats, Indices, Rows
from nearvote._base.validation import require_choice
from nearvote._holder import ModelHolder
from nearvote._model import evidence
from nearvote._model.contributions import contributions, importances
from nearvote._model.drift import drift
from nearvote._model.fit import fit_model
from nearvote._model.model import Model
from nearvote._model.settings import Settings
from nearvote._model.update import with_classes, with_rows, without_rows
from nearvote._search.index import by_query
from nearvote._space.columns import CategoryColumn
from nearvote._space.table import Table, read_table
from nearvote._storage.file import save
from nearvote._storage.migration import document_of_old_pickle
from nearvote._tuning.calibration import Estimate

_Self = TypeVar("_Self", bound="NeighborsEstimator")

#: These parameters take effect without a new fit. The last two bear only on how a call runs.
LIVE_PARAMETERS = ("n_neighbors", "weights", "vote_ties", "n_jobs", "verbose")
_UPDATING = Lock()


class NeighborsEstimator(ModelHolder, BaseEstimator):
    """Fitting, searching, explaining and pickling. Subclasses say what is predicted."""

    _TASK: ClassVar[str]
    _MAY_BE_NONE = ("rank_weights_", "n_bins_", "class_weight_")

    n_neighbors: Any
    weights: Any
    metric: Any
    n_jobs: int | None
    verbose: bool | int

    @classmethod
    def around(cls: type[_Self], model: Model) -> _Self:
        """The fitted estimator that stands for a model. For use inside nearvote."""
        self = cls(**model.settings.parameters())
        self._adopt(model)
        return self

    def settings(self) -> Settings:
        """The parameters as a model takes them. For use inside nearvote."""
        names = (each.name for each in fields(Settings) if each.name != "task")
        return Settings(self._TASK, **{n: getattr(self, n) for n in names if hasattr(self, n)})

    def fitted_model(self) -> Model:
        """The model behind the estimator. For use inside nearvote.

        As in scikit-learn, a k or weights set after ``fit`` take effect at once. If another
        parameter has changed too, a new fit is on its way, and all of them wait for it.
        """
        model = vars(self).get("_model") or super().fitted_model()
        fitted = model.settings
        is_unchanged = self.n_neighbors is fitted.n_neighbors and self.weights is fitted.weights
        if is_unchanged and getattr(self, "vote_ties", "first") == fitted.vote_ties:
            return model
        now, then = self.settings().parameters(), fitted.parameters()
        if all(_is_same(now[name], then[name]) for name in now if name not in LIVE_PARAMETERS):
            self._adopt(model.with_vote(self.settings()))
        return self._model

    def set_params(self: _Self, **params: Any) -> _Self:
        """A k or weights take effect at once on a fitted estimator, its attributes included."""
        super().set_params(**params)
        if "_model" in vars(self):
            with suppress(TypeError, ValueError):  # it is for the next call to refuse a bad one
                self.fitted_model()
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> None:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        self._adopt(fit_model(self.settings(), X, y, sample_weight, groups=groups, time=time))

    def _attributes(self, model: Model) -> dict[str, Any]:
        weighting = model.weighting
        return super()._attributes(model) | {
            "metric_": model.space.geometry.name,
            "algorithm_": model.algorithm,
            "dimension_": model.dimension,
            "n_neighbors_": weighting.k,
            "n_bins_": model.bin_count,
            "weights_": weighting.weights,
            "rank_weights_": weighting.rank_weights,
            "weight_unit_": model.weight_unit,
            "cv_results_": model.tuning,
        }

    def _ready(self, X: Any) -> tuple[Model, Any, Run]:
        """The model, its columns of the queries, and how to run."""
        model = self.fitted_model()
        table, space = None if X is None else read_table(X), model.space
        if table is not None and (table.names != space.header or table.shape[1] != space.width):
            table = self._matched(model, table, X)
        return model, table, Run(self.n_jobs, self.verbose)

    def _matched(self, model: Model, table: Table, X: Any) -> Table:
        """Columns are matched by name, but for what scikit-learn's conventions want refused."""
        space, names = model.space, table.names
        if model.origin or isinstance(X, dict | Table) or (names and isinstance(X, list)):
            return self._arranged(model, table)
        is_reordered = names and {*names} == {*(space.names or ())} and not space.columns
        if is_reordered or (not (names and space.names) and table.shape[1] > 1):
            self._check_names(X)
        if is_reordered:  # an older scikit-learn does not see the names of every kind of frame
            raise ValueError(f"X has the columns {names}, not {space.header}.")
        try:
            return self._arranged(model, table)
        except ValueError as error:
            refusal = error
        self._check_names(X)
        raise refusal

    @property
    def columns_(self) -> dict[str, NDArray[Any]]:
        """How each column is read, as columns that ``pandas.DataFrame`` takes.

        They are ``name``, ``kind``, the share that was ``missing`` in training, the number of
        ``categories`` and a ``note``.
        """
        space = self.fitted_model().space
        columns, gaps = space.described_columns(), space.usual_gaps
        unknown = np.full(space.width, np.nan if space.takes_missing_cells else 0.0)
        counts = [len(each.known) if isinstance(each, CategoryColumn) else 0 for each in columns]
        return {
            "name": np.array([each.name for each in columns], object),
            "kind": np.array([each.kind for each in columns], object),
            "missing": unknown if gaps is None else gaps[0].copy(),
            "categories": np.array(counts),
            "note": np.array([each.remark for each in columns], object),
        }

    @property
    def estimate_(self) -> Estimate:
        """The error to expect on new rows. Only a model that was tuned has it."""
        if "cv_results_" not in vars(self):
            raise AttributeError("estimate_ is set only by a fit that has a choice to make.")
        return self.fitted_model().estimate(Run(self.n_jobs))

    @property
    def feature_importances_(self) -> Floats:
        """The mean size of each column's :meth:`contributions` to training rows, summing to 1.

        They are computed when first asked for, by some 64,000 predictions.
        """
        if (shares := importances(self.fitted_model(), Run(self.n_jobs))) is None:
            raise AttributeError(
                "feature_importances_ takes at most 2,000 columns, and no precomputed distances."
            )
        return shares.copy()

    def embed(self, X: ArrayLike) -> Rows:
        """The coordinates in which the neighbours of the rows of X are found."""
        model, table, run = self._ready(X)
        return model.embed(table, run)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Indices] | Indices:
        """The nearest training rows of each query, ordered by (distance, row).

        A row of weight 0 is never listed. Other weights and ``distance_ties`` bear on votes only.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            None stands for the training rows, none of which is then its own neighbour.
        n_neighbors : int, default=None
            None stands for ``n_neighbors_``.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if ``return_distance`` is true.
        rows : ndarray of shape (n_queries, n_neighbors)
        """
        model, table, run = self._ready(X)
        distances, rows = model.kneighbors(table, n_neighbors, bool(return_distance), run)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> csr_matrix:
        """:meth:`kneighbors` as a sparse matrix of shape (n_queries, n_samples_fit_).

        Its entries are ones, or distances with ``mode="distance"``.
        """
        require_choice("mode", mode, ["connectivity", "distance"])
        model, table, run = self._ready(X)
        distances, rows = model.kneighbors(table, n_neighbors, mode == "distance", run)
        values = distances if mode == "distance" else np.ones(rows.shape)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        shape = (len(rows), model.row_count)
        return csr_matrix((values.ravel(), rows.ravel(), starts), shape=shape)

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[NDArray[Any], NDArray[Any]] | NDArray[Any]:
        """The training rows at a distance of at most ``radius`` from each query.

        ``radius`` is one number, or one per query. The results are arrays of objects, with an array
        for each query. Those are ordered by (distance, row) whatever ``sort_results`` is. The rest
        is as for :meth:`kneighbors`.
        """
        model, table, run = self._ready(X)
        distances, rows, starts = model.radius_neighbors(table, radius, bool(return_distance), run)
        if not return_distance:
            return by_query(rows, starts)
        return by_query(distances, starts), by_query(rows, starts)

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """:meth:`radius_neighbors` as a sparse matrix, like that of :meth:`kneighbors_graph`."""
        require_choice("mode", mode, ["connectivity", "distance"])
        model, table, run = self._ready(X)
        distances, rows, starts = model.radius_neighbors(table, radius, mode == "distance", run)
        values = distances if mode == "distance" else np.ones(len(rows))
        return csr_matrix((values, rows, starts), shape=(len(starts) - 1, model.row_count))

    def remove(self: _Self, rows: ArrayLike) -> _Self:
        """Deletes the training rows with these numbers. The other rows keep theirs.

        The metric, k and the weights stay, and the votes are those of a new fit with them.
        """
        run = Run(self.n_jobs)
        self._update(lambda model: without_rows(model, rows, run))
        return self

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
        if "_model" not in vars(self):
            model = fit_model(self.settings(), X, y, sample_weight)
            self._adopt(model if classes is None else with_classes(model, classes))
            return
        _, table, run = self._ready(X)
        self._update(lambda model: with_rows(model, table, y, sample_weight, classes, run))

    def _update(self, change: Callable[[Model], Model]) -> None:
        """If another thread's update lands meanwhile, this one is made again on top of it."""
        while True:
            old = self.fitted_model()
            new = change(old)
            with _UPDATING:
                if self._model is old:
                    self._adopt(new)
                    return

    def vote_shares(self, X: ArrayLike | None = None) -> csr_matrix:
        """Each training row's exact part in each answer, of shape (n_queries, n_samples_fit_).

        Each row of the matrix sums to 1. Ties, sample weights, class weights and a distance power
        are all counted in.
        """
        return evidence.vote_shares(*self._ready(X))

    def explain(
        self, X: ArrayLike | None = None, top: int = 5, *, label: Any = None
    ) -> dict[str, NDArray[Any]]:
        """The ``top`` training rows with the largest parts in each answer, largest first.

        With a ``label``, only voters of that class are listed, so a query that has none gets no
        line. Their shares are still those of the whole vote.

        Returns
        -------
        dict of columns
            ``query``, ``row``, ``label`` or ``target``, ``distance`` and ``share``, which
            ``pandas.DataFrame`` takes as they are.
        """
        model, table, run = self._ready(X)
        return evidence.explain(model, table, top, run, label)

    def contributions(self, X: ArrayLike) -> Any:
        """How far each column moves each probability or prediction from its usual value.

        They are Shapley values against the training rows, from at most 2,000 predictions for each
        row. A row gets the same values in any batch.

        Returns
        -------
        ndarray of shape (n_queries, n_features + 1) or (n_queries, n_classes, n_features + 1)
            The last is the base: the mean answer to training rows. With it, they sum to the
            answer. Several targets stand where classes do, and several label columns give a list.
        """
        return contributions(*self._ready(X))

    def drift(self, X: ArrayLike) -> dict[str, NDArray[Any]]:
        """Whether each column of X is spread as it was in the training rows.

        Returns
        -------
        dict of columns
            ``name``; a ``p_value``; the ``size`` of the change, as a share of the rows; the shares
            of X's cells that are ``missing`` or an ``unseen`` category; and the column's
            ``importance``. ``pandas.DataFrame`` takes them as they are.
        """
        return drift(*self._ready(X))

    def typicality(self, X: ArrayLike) -> Floats:
        """A p-value for each row of X. A small one means that it is unlike the training rows."""
        model, table, run = self._ready(X)
        return evidence.typicality(model, table and replace(table, may_be_odd=True), run)

    def save(self, path: str | PathLike[str], rows: bool = True) -> None:
        """Writes the fitted model to a file that :func:`nearvote.load` and the command read.

        With ``rows=False``, a binned model is written without its training rows.
        """
        model = replace(self.fitted_model(), settings=self.settings())
        if NeighborsEstimator not in type(self).__bases__:
            raise ValueError(
                f"A model file holds no code, so it cannot hold the subclass {type(self).__name__}."
            )
        save(model, path, rows)

    def __dir__(self) -> list[str]:
        """A notebook's display reads all that is listed, so none of it may be slow or need rows."""
        hidden, model = {"feature_importances_"}, vars(self).get("_model")
        if model and model.training is None:
            hidden |= {"training_labels_", "training_targets_"}
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric != "learned"
        with suppress(ValueError):  # it is for fit to refuse a bad parameter
            tags.input_tags.allow_nan = (
                self.settings().may_learn() or self.metric == "nan_euclidean"
            )
        return tags

    def _model_to_store(self) -> Model:
        with suppress(ValueError):  # a k that is too large may be meant for the next fit
            self.fitted_model()
        return self._restored(self._model)

    def _restored(self, model: Model) -> Model:
        return replace(model, settings=self.settings())

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """A parameter that an earlier release lacked has its default."""
        own = {name: kept for name, kept in state.items() if name not in ("_data", "_tie_rule")}
        own = Settings(self._TASK).parameters() | own
        if "_data" in state:
            parameters = {name: own[name] for name in Settings(self._TASK).parameters()}
            own["_document"] = document_of_old_pickle(self._TASK, parameters, state)
        super().__setstate__(own)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, str | int | float) and one == other)
