"""The entry point of `python -m cnvscale`."""

import sys

from cnvscale.cli import main

sys.exit(main())
