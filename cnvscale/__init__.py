"""Copy-number-variant association for biobank-size cohorts.

Each command is a function of the same name, with the command's options as its parameters.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cnvscale.errors import InputError as InputError

if TYPE_CHECKING:
    from cnvscale.api import *  # noqa: F403
else:
    # The API loads on first use, so that the networks can be imported with only torch, NumPy and Numba installed.

    def __getattr__(name: str) -> object:
        is_api_name = name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}"))
        if is_api_name and name in ("__all__", *(api := import_module("cnvscale.api")).__all__):
            return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *import_module("cnvscale.api").__all__]
