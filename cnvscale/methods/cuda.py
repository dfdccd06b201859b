"""Check that a GPU can run the networks, and make its results repeat."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import torch

_REPRODUCIBLE_SETTINGS = (
    (torch.backends.cudnn, "benchmark", False),
    (torch.backends.cudnn, "deterministic", True),
    # TF32 keeps 10 bits of each operand. The last two inherit from the first, unless the caller has set them.
    (torch.backends.cudnn, "fp32_precision", "ieee"),
    (torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
)
_settings_lock, _restore_callbacks, _user_count = Lock(), ExitStack(), 0


@contextmanager
def use_reproducible_kernels(device: torch.device) -> Iterator[None]:
    """Select deterministic float32 kernels if `device` is a GPU.

    The settings are global and fits run on threads, so the last thread to leave restores the caller's values.
    """
    global _user_count
    if device.type != "cuda":
        yield
        return
    with _settings_lock:
        _user_count += 1
        for backend, name, value in _REPRODUCIBLE_SETTINGS:
            if (previous := getattr(backend, name)) != value:
                _restore_callbacks.callback(setattr, backend, name, previous)
                setattr(backend, name, value)
    try:
        yield
    finally:
        with _settings_lock:
            _user_count -= 1
            if not _user_count:
                _restore_callbacks.close()


def find_gpu_error() -> str | None:
    """Run a kernel each of torch, cuDNN and cuBLAS on this process's GPU. Describe the failure, if there is one.

    `torch.cuda.is_available` is not enough: it is true for a GPU whose architecture this build has no kernels for.
    """
    try:
        image = torch.ones(2, 2, 4, 4, device="cuda")
        (torch.conv2d(image, image).flatten(1) @ image[:, :, 0, 0]).cpu()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch {torch.__version__} cannot run on the GPU ({first_line})"
    return None
