"""The base classes of the option models."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cnvscale.errors import InputError, format_suggestion
from cnvscale.options.fields import RAY_JOB_VARIABLE, InputStore, to_tuple


def format_flag(field: str) -> str:
    """Return the command-line flag of a field, such as `--min-length` for `min_length`."""
    return "--" + field.replace("_", "-")


def _is_setting(value: object) -> bool:
    return isinstance(value, str | int | float | dict | None)


@dataclass(frozen=True)
class Requirement:
    """A prerequisite without which `fields` have no effect, and must therefore keep their defaults."""

    fields: Iterable[str]
    prerequisite: str
    """Completes "--option has no effect without ..."."""
    remedy: str | None = None
    """Completes "Remove it, or ...". By default, "pass" and the prerequisite."""
    is_met: Callable[[Any], object] = lambda _: False
    """Takes the options, and returns a true value if they satisfy the prerequisite. By default, they never do."""

    @classmethod
    def from_options(cls, fields: Iterable[str], *alternatives: str, remedy: str | None = None) -> Self:
        """Require that at least one of the `alternatives` differs from its default."""
        prerequisite = " or ".join(map(format_flag, alternatives))
        return cls(fields, prerequisite, remedy, lambda options: not all(map(options.has_default, alternatives)))


Requirements = tuple[Requirement, ...]


class Options(BaseModel):
    """An immutable, validated set of options."""

    model_config = ConfigDict(
        arbitrary_types_allowed=True,
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        defer_build=True,
        allow_inf_nan=False,
    )

    command_name: ClassVar[str]
    """The command as it is typed. Only the model of a whole command declares it."""
    result: ClassVar[tuple[str, str]] = ("Snapshot", "The results store.")
    """The return annotation of the command's function, and the description of that value."""
    positional: ClassVar[tuple[str, ...]] = ()
    """The fields that are passed by position, in order."""
    requirements: ClassVar[Requirements] = ()
    """Those of the base classes apply too. For a prerequisite that depends on the input, call `reject_options`."""

    @classmethod
    def find_command_models(cls) -> set[type[Self]]:
        """Return the subclasses that declare a command. `cnvscale.commands.registry` imports them all."""
        models = {model for subclass in cls.__subclasses__() for model in subclass.find_command_models()}
        return models | {cls} if "command_name" in vars(cls) else models

    @classmethod
    def get_function_name(cls) -> str:
        """Return the command's name as a Python function, a module and a table of a study file."""
        return cls.command_name.replace(" ", "_").replace("-", "_")

    @classmethod
    def iterate_requirements(cls) -> Iterator[Requirement]:
        """Yield the requirements of this class and of its base classes."""
        for owner in cls.__mro__:
            yield from vars(owner).get("requirements", ())

    @model_validator(mode="after")
    def _validate_requirements(self) -> Self:
        for requirement in self.iterate_requirements():
            if not requirement.is_met(self):
                self.reject_options(requirement.fields, requirement.prerequisite, requirement.remedy)
        return self

    def get_default(self, field: str) -> object:
        """Return the default value of a field."""
        return type(self).model_fields[field].get_default(call_default_factory=True)

    def has_default(self, field: str) -> bool:
        """Return whether a field equals its default, whether or not it was passed."""
        value, default = getattr(self, field), self.get_default(field)
        # `==` on a data frame is elementwise.
        return value is None if default is None else value == default

    def reject_options(self, fields: Iterable[str], prerequisite: str, remedy: str | None = None) -> None:
        """Raise if any of `fields` differs from its default. The arguments are as in `Requirement`."""
        if flags := [format_flag(field) for field in fields if not self.has_default(field)]:
            verb, pronoun = ("has", "it") if len(flags) == 1 else ("have", "them")
            raise InputError(
                f"{', '.join(flags)} {verb} no effect without {prerequisite}. "
                f"Remove {pronoun}, or {remedy or f'pass {prerequisite}'}."
            )

    @classmethod
    def from_keywords(cls, **values: Any) -> Self:
        """Validate `values`, resolving relative paths against the working directory."""
        return cls.from_mapping(None, values)

    @classmethod
    def from_mapping(
        cls, base_directory: Path | None, values: dict[str, Any], format_name: Callable[[str], str] = format_flag
    ) -> Self:
        """Validate `values`, resolving relative paths against `base_directory`.

        Raises `InputError` for the first three errors, with each field formatted by `format_name`.
        """
        try:
            return cls.model_validate(values, context=base_directory)
        except ValidationError as error:
            raise InputError(" ".join(cls._format_error(each, format_name) for each in error.errors()[:3])) from None

    def get_data_options(self) -> dict[str, Any]:
        """Return the options that hold paths, stores or data frames."""
        return {name: value for name, value in self if not all(map(_is_setting, to_tuple(value)))}

    def drop_data_options(self) -> Self:
        """Return a copy without paths, stores or data frames, to send to workers or to record as provenance."""
        retained = {  # A string beside the paths is a region.
            name: tuple(item for item in value if isinstance(item, str)) if isinstance(value, tuple) else None
            for name, value in self.get_data_options().items()
        }
        return self.model_copy(update=retained)

    @classmethod
    def _format_error(cls, error: Any, format_name: Callable[[str], str]) -> str:
        reason = str(error["ctx"]["error"] if error["type"] == "value_error" else error["msg"])
        if not error["loc"]:
            return reason
        field = str(error["loc"][0])
        name = field.upper() if field in cls.positional else format_name(field)
        if error["type"] == "extra_forbidden":
            return f"There is no option {field!r}.{format_suggestion(field, cls.model_fields)}"
        if error["type"] == "missing":
            return f"{name} is required."
        return f"{name} cannot be {str(error['input'])[:80]!r}: {reason[0].lower()}{reason[1:].rstrip('.')}."


class StoreOptions(Options):
    """Store"""

    positional: ClassVar[tuple[str, ...]] = ("store",)

    store: InputStore
    """The directory of a cohort or results store."""


class RunOptions(Options):
    """Execution"""

    study_order: ClassVar[int | None] = None
    """If a study file can have a table for this command, its rank in the order of execution."""

    threads: int | None = Field(None, ge=1, le=1024)
    """The number of threads on this machine. By default, one for each available CPU core."""
    ray: str | None = None
    """The address of the Ray cluster to run on, or `local` to start one. In a Ray job, by default the job's cluster."""

    @property
    def analysis_name(self) -> str:
        """The name that keys the results."""
        return self.command_name

    @property
    def ray_address(self) -> str | None:
        """The address to connect to, or None to run without Ray."""
        return self.ray or ("auto" if RAY_JOB_VARIABLE in os.environ else None)
