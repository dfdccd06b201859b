"""Validation of `--build` for the commands that read a cohort."""

from cnvscale.errors import InputError
from cnvscale.genome.builds import Build, get_build
from cnvscale.options.base import Options


def validate_build(options: Options, cohort_build: Build) -> None:
    """Raise if the options have a `--build`, other than its default, that differs from the cohort's."""
    name = getattr(options, "build", None)
    if name is not None and not options.has_default("build") and get_build(name) != cohort_build:
        raise InputError(
            f"--build is {name}, but the cohort is on {cohort_build.name}. Remove --build, or lift the calls into "
            "a new cohort with `cnvscale ingest --chain`."
        )
