"""Fits a simulated table of customers as it is, and explains one answer."""

from typing import Any

import numpy as np

from nearvote import WeightedNeighborsClassifier


def customers(count: int, seed: int = 0) -> tuple[dict[str, Any], np.ndarray]:
    """Columns of numbers, text, dates and missing cells, and whether each customer left."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "family", "premium"], count, p=[0.5, 0.3, 0.2])
    days, calls = rng.integers(30, 2000, count), rng.poisson(1.5, count)
    bill = (rng.gamma(9, 4, count) + 25 * (plan == "premium")).round(2)
    risk = 1.6 * calls + (bill - 40) / 5 * (plan == "basic") + 3.5 * (days < 365) - 5.5
    table = {
        "plan": plan,
        "joined": np.datetime64("2026-01-01") - days,
        "bill": bill,
        "calls": calls,
        "age": np.where(rng.random(count) < 0.2, np.nan, rng.integers(18, 80, count)),
        "city": rng.choice(["Lyon", "Oslo", "Porto", "Riga"], count),
    }
    return table, np.where(risk > rng.logistic(scale=0.6, size=count), "left", "stayed")


def main() -> None:
    model = WeightedNeighborsClassifier().fit(*customers(5000))
    new, truth = customers(2000, seed=1)
    print(f"expected error: {model.estimate_.error:.1%} +/- {model.estimate_.std_error:.1%}")
    print(f"error on {len(truth):,} new customers: {1 - model.score(new, truth):.1%}\n")

    place = np.flatnonzero(model.predict(new) == "left")[:1]
    first = {name: cells[place] for name, cells in new.items()}
    print(", ".join(f"{name} {cells[0]}" for name, cells in first.items()))
    print(f"  {model.predict(first)[0]}, with probability {model.predict_proba(first).max():.2f}")
    why = model.explain(first, top=3)
    for row, label, share in zip(why["row"], why["label"], why["share"], strict=True):
        print(f"  like customer {row}, who {label}: {share:.1%} of the vote")


if __name__ == "__main__":
    main()
