"""The exception for invalid input, and helpers that format its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Invalid input or options. The message names the parameter, the offending value and the remedy."""


def format_values(values: Iterable[object], limit: int = 5, max_length: int = 80) -> str:
    """Quote the first `limit` values, each truncated to `max_length` characters, and count the remainder."""
    items = list(values)
    text = ", ".join(repr(str(value)[:max_length]) for value in items[:limit])
    return text if len(items) <= limit else f"{text} and {len(items) - limit:,} more"


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name`, or an empty string if none is close."""
    matches = get_close_matches(name, list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
