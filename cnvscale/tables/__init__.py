"""The declarations of all stored tables, from which `schemas/` and docs/tables.md are generated."""

from cnvscale.tables.annotation import *  # noqa: F403
from cnvscale.tables.association import *  # noqa: F403
from cnvscale.tables.base import *  # noqa: F403
from cnvscale.tables.burden import *  # noqa: F403
from cnvscale.tables.cohort import *  # noqa: F403
from cnvscale.tables.learning import *  # noqa: F403
from cnvscale.tables.paths import *  # noqa: F403
from cnvscale.tables.recurrent import *  # noqa: F403
from cnvscale.tables.screen import *  # noqa: F403
from cnvscale.tables.skipped import *  # noqa: F403

TABLES = {each.name: each for each in tuple(globals().values()) if isinstance(each, Table)}  # noqa: F405
