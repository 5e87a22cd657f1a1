"""The pictures with which the documentation shows nearvote.plot and decision boundaries."""

from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from nearvote import WeightedNeighborsClassifier, plot, theory
from reproduction.findings import new_figure


def plots(seed: int) -> Figure:
    figure, (left, right) = new_figure(2)
    schemes = ["uniform", "optimal", "bagged"]
    plot.weight_profiles(schemes, [30, theory.support_from_k(30, d=4), 30], d=4, ax=left)
    X, y = make_moons(400, noise=0.3, random_state=seed)
    model = WeightedNeighborsClassifier([1, 2, 3, 5, 10, 20, 30, 50, 100, 200], weights=schemes)
    plot.leave_one_out_curves(model.fit(X, y), ax=right)
    return figure


def boundaries(seed: int) -> Figure:
    figure, axes = new_figure(2)
    X, y = make_moons(400, noise=0.3, random_state=seed)
    for k, ax in zip([1, 50], axes, strict=True):
        model = WeightedNeighborsClassifier(k, weights="optimal").fit(X, y)
        DecisionBoundaryDisplay.from_estimator(
            model, X, response_method="predict", grid_resolution=300, eps=0.3, alpha=0.3, ax=ax
        )
        ax.scatter(X[:, 0], X[:, 1], c=y, s=10, edgecolors="black", linewidths=0.4)
        ax.set(title=f"n_neighbors = {k}", xticks=[], yticks=[])
    return figure
