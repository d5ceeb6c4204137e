"""Reads a file as text."""

import errno
import json

from executors.config.source import limits
from executors.model.errors import ConfigError


def read_text(path: str) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, as YAML allows. Every line ends in LF. Raises OSError."""
    try:
        with open(path, "rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except ValueError:
        raise OSError(errno.EINVAL, "no file can have this name here") from None
    return decoded(path, data)


def decoded(path: str, data: bytes) -> str:
    if len(data) > limits.FILE_BYTES:
        raise ConfigError(f"{path}:1: the file is larger than {limits.FILE_BYTES // 10**6} MB")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        raise ConfigError(f"{path}:{line}: byte {byte:#04x} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ConfigError(f"{path}:{line}: holds a NUL character; if the file is text, save it as UTF-8")
    # In a file that has LF, a lone CR is part of the text, as in a script that strips it with `tr`.
    return text if "\n" in text else text.replace("\r", "\n")
