"""Classifies the handwritten digits that come with scikit-learn, with nothing to tune."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from nearvote import WeightedNeighborsClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = WeightedNeighborsClassifier().fit(X_train, y_train)
print(f"chose k = {model.n_neighbors_} and {model.weights_}")
print(f"accuracy on {len(y_test)} unseen digits: {model.score(X_test, y_test):.1%}")
