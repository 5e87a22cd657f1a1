import pytest
from distributed import Client, LocalCluster

import dask
from clusters import PATIENCE, WORKERS


@pytest.fixture(scope="session")
def client():
    with (
        dask.config.set({"distributed.comm.timeouts.tcp": PATIENCE}),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit="4 GiB",
        ) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client
