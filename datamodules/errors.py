"""The error that users see as one line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Something that the user can put right. The message names the file, the cause and the remedy."""


class AlreadyFinishedError(InputError):
    """The output folder holds a finished result. A sweep that is run again passes over such jobs."""


@contextmanager
def reading(path: Path | str, what: str, remedy: str) -> Iterator[None]:
    """Blame `path` for whatever goes wrong while it is parsed: a damaged file can make a parser raise anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot be read as {what} ({str(cause) or type(error).__name__}). {remedy}"
        ) from error


def check_number(name: str, value: Any, least: float, most: float, whole: bool = False) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most):
        raise InputError(f"{name} is {value!r}. Give a {'whole ' * whole}number from {least} to {most}.")


def check_format_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path}: has format version {version}, newer than {newest}. Upgrade drivegen.")


def some_of(names: Sequence[object]) -> str:
    """The first few of a list that may be long, for a message."""
    return ", ".join(str(name) for name in names[:3]) + (", ..." if len(names) > 3 else "")
