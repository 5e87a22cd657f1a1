"""What a save leaves of the file that it replaces, and labels that are hard to store."""

import os
import stat

import pandas as pd
import pytest

import nearvote
from subprocesses import posix_only

X = [[0], [1]]


def fitted(y=(0, 1)):
    return nearvote.WeightedNeighborsClassifier(1, weights="uniform").fit(X, y)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
def test_a_replaced_file_keeps_its_owner_and_group(tmp_path):
    (path := tmp_path / "model.nv").touch(0o640)
    os.chown(path, 4242, 4343)
    fitted().save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (4242, 4343, 0o640)


@posix_only
def test_the_folder_is_synced_once_the_file_has_its_name(tmp_path, monkeypatch):
    path, synced = tmp_path / "model.nv", []

    def record(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record)
    fitted().save(path)
    assert synced == [(False, False), (True, True)]


@pytest.mark.parametrize(
    "edges",
    [
        pd.to_timedelta([1, 30, 365], "h"),
        pd.date_range("2023-02-01", periods=3, freq="150D", tz="America/New_York"),
    ],
)
def test_intervals_of_time_are_labels(edges, tmp_path):
    y = pd.cut(pd.Series(edges[1:]), edges)
    fitted(y).save(tmp_path / "model.nv")
    assert nearvote.load(tmp_path / "model.nv").predict(X).tolist() == y.tolist()
