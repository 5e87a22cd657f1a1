import io
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import nearvote
from model_surgery import archive_of, members_of, npy, npy_header, resealed, with_entry, with_member
from samples import labelled

X, Y, _ = labelled("normal", 20, 2)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "model.nv"
    nearvote.WeightedNeighborsClassifier([1, 3], weights="optimal").fit(X, Y).save(path)
    return path.read_bytes()


@pytest.fixture
def refused(tmp_path):
    def check(content, cause):
        path = tmp_path / "bad.nv"
        path.write_bytes(content)
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match=f"Cannot load .*bad.nv: .*{cause}"):
                nearvote.load(path)
            assert tracemalloc.get_traced_memory()[1] < 2**21
        finally:
            tracemalloc.stop()

    return check


def test_a_file_rebuilt_from_the_documented_format_loads(good, tmp_path):
    rows = npy(np.asfortranarray(X.astype(">f8")))
    (tmp_path / "model.nv").write_bytes(with_member(good, "data/rows.npy", rows))
    assert (nearvote.load(tmp_path / "model.nv").kneighbors(X, 1)[0] == 0).all()


def test_truncation_and_flipped_bits_are_noticed_anywhere(good, refused):
    for place in [*range(0, len(good), 37), *range(len(good) - 110, len(good))]:
        refused(good[:place], "(truncated|not a nearvote model)")
        flipped = bytes([good[place] ^ 1 << place % 8])
        refused(good[:place] + flipped + good[place + 1 :], "(checksum|not a nearvote model)")
    refused(good + b"\n", "truncated")


def test_a_large_damaged_file_is_refused_before_it_is_read_in(good, refused):
    large = with_member(good, "data/rows.npy", npy(np.zeros((2**19, 2))))
    refused(large[: 2**22] + b"x" + large[2**22 + 1 :], "damaged")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1}), npy(X)], ids=len)
def test_other_files_are_not_models(refused, content):
    refused(content, "not a nearvote model")


def test_a_newer_version_says_so(good, refused):
    refused(with_entry(good, ["version"], 99), "version 99 .* newer nearvote")


def test_oversized_declarations_are_refused(good, refused, monkeypatch):
    for shape, dtype in [((10**9, 2), "<f8"), ((10**12, 0), "<f8"), ((10**12,), "<U0")]:
        refused(with_member(good, "data/rows.npy", npy_header(shape, dtype)), "declares the shape")
    bomb = {**members_of(good), "data/rows.npy": npy(np.zeros((2**20, 2)))}
    refused(archive_of(bomb, zipfile.ZIP_DEFLATED), "compressed")
    sizes = good.index(b"PK\x01\x02") + 20
    lying = good[:sizes] + struct.pack("<II", 2**31, 2**31) + good[sizes + 8 :]
    refused(resealed(lying), "declare more bytes")
    refused(with_member(good, "model.json", b" " * (2**25 + 1)), "longer than")
    monkeypatch.setattr("nearvote._storage.archive.physical_memory", lambda: 1000)
    refused(good, "more than this machine's memory")


def test_pickled_arrays_are_refused(good, refused):
    refused(with_member(good, "data/classes.npy", npy(np.array([0, 1, {}]))), "type object")


VAST = {"range": [0, 10**10, 1]}


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["format"], "other", "format"),
        (["task"], "os.system", "task"),
        (["parameters", "unheard_of"], 1, "unheard_of"),
        (["data", "classes"], {"eval": "1"}, "not a type of value"),
        (["data", "classes"], {"objects": VAST}, "malformed"),
        (["data", "classes"], {"objects": ["only"]}, "not one of the classes"),
        (["data", "outcomes"], {"array": "data/rows.npy"}, "used twice"),
        (["data", "feature_names"], {"objects": ["a"]}, "feature_names"),
        (["search", "metric_params"], {"mapping": [["w", VAST]]}, "metric_params"),
        (["vote", "scheme"], {"rank_weights": VAST}, "malformed"),
        (["vote", "scheme"], "optimal", "scheme"),
        (["vote", "rank_weights"], None, "rank_weights"),
        (["vote", "distance_ties"], "random", "tie_seed"),
        (["vote", "k"], 0, "positive integer"),
        (["vote", "k"], 21, "entry for k"),
        (["vote", "dimension"], 10**30, "dimension"),
        (["vote"], [], "malformed"),
        (["tuning", "loss"], [1], "loss"),
        (["space", "columns"], [], "columns"),
        (["space", "fills"], [1, 2], "fills"),
        (["search", "metric"], "learned", "malformed"),
        (["vote", "smoothing"], 2, "smoothing"),
        (["data", "row_count"], 3, "row_count"),
        (["calibration", "errors"], None, "errors"),
        (["table"], {"target": 1}, "target"),
    ],
)
def test_inconsistent_entries_are_refused_despite_a_good_checksum(
    good, refused, keys, value, cause
):
    refused(with_entry(good, keys, value), cause)


@pytest.mark.parametrize(("name", "value"), [("errors", -1), ("distances", -1), ("weights", 1e308)])
def test_a_calibration_out_of_range_is_refused(good, refused, name, value):
    member = f"calibration/{name}.npy"
    shape = np.load(io.BytesIO(members_of(good)[member])).shape
    with np.errstate(over="ignore"):
        refused(with_member(good, member, npy(np.full(shape, float(value)))), name)
