"""The `cnvscale` command-line interface."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import override

from cnvscale.cli.parser import build_parser
from cnvscale.commands.registry import execute_command
from cnvscale.errors import InputError

_SIGINT_EXIT_STATUS = 130
_GC_THRESHOLD = 100_000
"""At the default of 2,000 allocations, garbage collection takes 0.3 s during the imports of Polars and Numba."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` names, by default from `sys.argv`, and return the exit status."""
    atexit.register(_skip_final_collection)
    gc.set_threshold(_GC_THRESHOLD)
    values = vars(build_parser().parse_args(arguments))
    model = values.pop("options_model")
    logger, handler = logging.getLogger("cnvscale"), _StandardErrorHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        options = model.from_keywords(**values)
        if thread_count := getattr(options, "threads", None):
            os.environ["POLARS_MAX_THREADS"] = str(thread_count)  # Polars reads this once, on import.
        start_time = datetime.now(UTC)
        result = execute_command(options)
        from cnvscale.cli.display import print_result

        print_result(model.command_name, result, start_time)
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        logger.error("Error: %s", error)
        return 1
    except KeyboardInterrupt:
        logger.error("Interrupted.")
        return _SIGINT_EXIT_STATUS
    finally:
        logger.removeHandler(handler)
    return 0


def _skip_final_collection() -> None:
    """Exclude all objects from the collection at exit, which takes 0.1 to 0.2 s over Numba's and Polars' objects."""
    if "torch" not in sys.modules:  # Its dependency Triton would print each uncollected object as a leak.
        gc.freeze()


class _StandardErrorHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it to print above itself."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)
