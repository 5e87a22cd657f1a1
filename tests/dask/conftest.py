import pytest

from clusters import WORKERS, local_cluster


@pytest.fixture(scope="session")
def client():
    """One cluster serves all these tests, since its workers take seconds to start."""
    with local_cluster(n_workers=WORKERS, threads_per_worker=2, processes=True) as client:
        yield client
