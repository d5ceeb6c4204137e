"""How Cobalt writes times, tables, log lines and errors."""

import os
import sys
import time

NOISE = 'No handlers could be found for logger "Proxy"\n'
NO_SERVER = "Proxy.py     :L#422:cn:queue-manager"


def date(seconds=None):
    return time.strftime("%a %b %d %H:%M:%S %Y +0000 (UTC)", time.gmtime(seconds))


def duration(seconds):
    seconds = max(int(seconds), 0)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def stamped(*lines):
    return "".join(f"{date()} {line}\n" for line in lines)


def append(path, content, create=True):
    """Returns the error, if there was one."""
    try:
        with open(
            os.open(path, os.O_WRONLY | os.O_APPEND | (os.O_CREAT if create else 0), 0o666), "wb"
        ) as file:
            file.write(os.fsencode(content))
    except OSError as error:
        return error
    return None


def table(header, rows):
    widths = [max(map(len, column)) + 2 for column in zip(header, *rows, strict=True)]
    lines = ["".join(map(str.ljust, row, widths)) for row in [header, *rows]]
    return [lines[0], "=" * sum(widths), *lines[1:]]


def records(header, rows):
    lines = []
    for row in rows:
        lines.append(f"{header[0]}: {row[0]}")
        for key, value in zip(header[1:], row[1:], strict=True):
            lines.append(f"    {key.ljust(max(map(len, header[1:])))} : {value}")
        lines.append("")
    return lines


def fail(message, code=1):
    print(message, file=sys.stderr)
    raise SystemExit(code)


def need_server(cobalt, method):
    if cobalt.down:
        fail(
            "component error: Following exception occurred while trying to execute "
            f"queue-manager.{method}: {NO_SERVER}\n"
        )
