"""Training rows that are spread over a cluster, split by place.

``fit`` reads the rows once for a ``summary``, from which one worker makes the ``plan``: the metric,
and the ``cuts`` between the shards. It reads them again for the ``shuffle``, which ends in a
``shard`` for each region. To answer a batch of queries, a task uses the ``router``, which asks only
the shards near each query, over the ``network`` between the workers.
"""
