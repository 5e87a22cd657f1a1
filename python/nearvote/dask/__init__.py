"""The same exact answers on a Dask cluster.

:func:`predict` and :func:`predict_proba` copy a fitted model to the workers, for many queries.
:class:`ShardedClassifier` and :class:`ShardedRegressor` spread the training rows over them.
Every task runs on one thread, so a worker uses as many cores as it has Dask threads.
"""

try:
    from nearvote.dask._replicated import predict, predict_proba
    from nearvote.dask._sharded import ShardedClassifier, ShardedRegressor, load
except ImportError as error:
    raise ImportError(f"{error}. nearvote.dask needs: pip install 'nearvote[dask]'") from error

__all__ = ["ShardedClassifier", "ShardedRegressor", "load", "predict", "predict_proba"]
