"""Device selection and the CUDA settings, with a mocked GPU. `tests/benchmarks/gpu.py` checks a real one."""

from functools import partial
from unittest.mock import Mock

import pytest
import torch

from cnvscale import InputError
from cnvscale.methods.cuda import use_reproducible_kernels
from cnvscale.methods.workers import select_device

CUDA = torch.device("cuda")


def get_settings():
    cudnn = torch.backends.cudnn
    return cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


def test_settings_last_until_the_last_fit_ends_and_are_then_restored(monkeypatch, request):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    original, first_fit = get_settings(), use_reproducible_kernels(CUDA)
    first_fit.__enter__()
    with use_reproducible_kernels(CUDA):
        first_fit.__exit__(None, None, None)  # On threads, the fit that starts first can end first.
        assert get_settings() == (False, True, "ieee", "ieee")
    assert get_settings() == original


def test_settings_are_restored_after_an_error_and_unchanged_on_the_cpu():
    original = get_settings()
    with pytest.raises(KeyError), use_reproducible_kernels(CUDA):
        raise KeyError
    with use_reproducible_kernels(torch.device("cpu")):
        assert get_settings() == original


def test_unusable_gpu_is_reported_and_auto_uses_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.ones", Mock(side_effect=RuntimeError("CUDA error: no kernel image\nCompile with")))
    assert select_device("auto") == "cpu"
    assert "cannot run on the GPU (CUDA error: no kernel image). Install" in caplog.text
    with pytest.raises(InputError, match=r"no kernel image.*pass --device cpu"):
        select_device("cuda")


@pytest.mark.parametrize(
    ("requested", "gpu_count", "expected"),
    [("auto", 1, "cuda"), ("cuda", 1, "cuda"), ("cpu", 1, "cpu"), ("auto", 0, "cpu")],
)
def test_gpu_is_checked_only_if_it_would_be_used(caplog, requested, gpu_count, expected):
    find_error = Mock(return_value=None)
    assert select_device(requested, gpu_count, find_error) == expected
    assert find_error.called == (expected == "cuda")
    assert not caplog.text
