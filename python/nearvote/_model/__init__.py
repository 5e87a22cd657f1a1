"""The fitted model, and the one function that makes it. Nothing here needs scikit-learn."""
