import pytest

import nearvote

LEVELS = ["baseline", "avx2", "avx512"]


@pytest.fixture(params=LEVELS[: LEVELS.index(nearvote.build_info()["simd"]) + 1])
def simd(request, monkeypatch):
    """Every instruction set that this CPU runs."""
    monkeypatch.setenv("NEARVOTE_SIMD", request.param)
    assert nearvote.build_info()["simd"] == request.param
    return request.param


@pytest.fixture(params=["kd_tree", "brute"])
def algorithm(request, simd):
    """Both algorithms, on every instruction set."""
    return request.param
