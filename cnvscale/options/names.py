"""The option that keeps several runs of one command and trait in a results store."""

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from cnvscale.options.base import Options, RunOptions

_UNPREFIXED_COMMAND = "scan"
"""Other commands put their own name before `--name`, so that no command can replace the results of another."""


class NameOptions(Options):
    """Analysis name"""

    name: str | None = Field(None, pattern=r"^\w([\w .+-]{0,78}\w)?$", coerce_numbers_to_str=True)
    """The analysis name, which keeps these results beside others for the same trait. Except in `scan`, it follows the
    command's, as in `burden women`. The default describes the test, as in `scan exons` or `burden given apoe`."""

    @field_validator("name", mode="wrap")
    @classmethod
    def _validate_name(cls, value: object, validate: ValidatorFunctionWrapHandler) -> str | None:
        try:
            name: str | None = validate(value)
        except ValidationError:
            raise ValueError("use 1 to 80 letters, digits and underscores, with any of ' .+-' between them") from None
        if name is None or (first_word := name.partition(" ")[0]) == cls.command_name:
            return name
        if cls.command_name != _UNPREFIXED_COMMAND:
            return f"{cls.command_name} {name}"
        for model in RunOptions.find_command_models():
            reserved_part = first_word if issubclass(model, NameOptions) else name
            if reserved_part == model.command_name and {"out", "results"} & {*model.model_fields}:
                raise ValueError(f"that name is reserved for the command `{model.command_name}`")
        return name
