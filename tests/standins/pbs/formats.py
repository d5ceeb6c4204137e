"""Attributes as PBS prints them. A dotted name, and `Variable_List`, become an object in JSON."""

import json
import re
import time

from tests.standins.pbs.client import SERVER, VERSION

ALWAYS_TEXT = ("Job_Name", "Account_Name", "project")


def clock(seconds):
    return f"{int(seconds) // 3600:02}:{int(seconds) // 60 % 60:02}:{int(seconds) % 60:02}"


def as_json(section, records):
    document = {"timestamp": int(time.time()), "pbs_version": VERSION, "pbs_server": SERVER}
    if records:
        document[section] = {name: _nested(attributes) for name, attributes in records.items()}
    return _dump(document, 1)


def _nested(attributes):
    result = {}
    for name, value in attributes.items():
        group, dot, member = name.partition(".")
        if dot:
            result.setdefault(group, {})[member] = _guess(value)
        elif isinstance(value, dict):
            result[name] = {key: _guess(text.replace("\\", "\\\\")) for key, text in value.items()}
        else:
            result[name] = value if name in ALWAYS_TEXT else _guess(value)
    return result


def _guess(value):
    """Text that looks like a number or a truth value is printed as one."""
    if value in ("true", "false"):
        return value == "true"
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value


def _dump(value, depth):
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    lines = ["\t" * depth + f"{_dump(key, 0)}:\t{_dump(item, depth + 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + "\n" * bool(lines) + "\t" * (depth - 1) + "}"


def as_text(heading, attributes, wide):
    """Unless `wide`, a long line goes on after a tab, even in the middle of a word."""
    lines = [heading]
    for name, value in attributes.items():
        if isinstance(value, dict):
            escaped = (text.replace("\\", "\\\\").replace(",", "\\,") for text in value.values())
            value = ",".join(f"{key}={text}" for key, text in zip(value, escaped, strict=True))
        line = f"    {name} = {value}"
        if not wide:
            line = "\n\t".join([line[:79], *(line[at : at + 71] for at in range(79, len(line), 71))])
        lines.append(line)
    return "\n".join(lines) + "\n"
