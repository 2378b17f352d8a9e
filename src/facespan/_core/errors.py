"""The errors that a user can mend, as opposed to faults in facespan."""

import re
from importlib import import_module
from types import ModuleType

_MAX_PATH_LENGTH = 300
_URL = re.compile(
    r"(?P<scheme>(http|ftp|rtsp|rtmp)s?):[/\\]+([^/?#]*@)?(?P<host>[\w.:\[\]-]*)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)


class InputError(ValueError):
    """An input cannot be used. The message names the input and the cause."""


class MissingModelsError(InputError):
    """The job needs a pretrained model that has not been downloaded."""

    def __init__(self, message: str, model: str) -> None:
        super().__init__(message, model)
        self.model = model

    def __str__(self) -> str:
        return str(self.args[0])


def create_missing_extra_error(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra: pip install \"facespan[{extra}]\" "
        f'(for a uv tool, in the clone: uv tool install --python 3.15 ".[{extra}]")'
    )


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise create_missing_extra_error(purpose, extra) from None


class UnreadableError(InputError):
    """A file that gives no picture, or only part of its pictures."""

    def __init__(self, source: object, cause: str) -> None:
        super().__init__(source, cause)
        self.source, self.cause = source, cause

    def __str__(self) -> str:
        return f"{truncate_text(redact_url(str(self.source)), _MAX_PATH_LENGTH)}: {self.cause}"


def describe_error(error: Exception) -> str | None:
    """Return a message for the user, or None if `error` is a bug in facespan."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return str(UnreadableError(error.filename or "cannot write", error.strerror or str(error)))
    return "there is not enough memory for this" if isinstance(error, MemoryError) else None


def truncate_text(text: str, max_length: int = 60) -> str:
    """Limit `text` to `max_length` characters, so that a message never echoes a long input."""
    return (
        text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-max_length // 2 :]}"
    )


def redact_url(text: str) -> str:
    """A URL's scheme, host and port, since any other part may hold a password. Other text is
    returned unchanged. If an "@" comes later, what looks like the host may be credentials."""
    if not (match := _URL.match(text)):
        return text
    return f"{match['scheme']}://{'…' if '@' in match['rest'] else match['host']}"
