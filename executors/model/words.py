"""Numbers and foreign text, as they appear in our sentences."""

import signal


def duration(seconds: float) -> str:
    """`0.4s`, `12s`, `1m30s`, `2h5m`, `3d4h`: the two largest units, in a spelling that job files accept."""
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (secs, "s")]
    first = next(place for place, (amount, _) in enumerate(parts) if amount)
    return "".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def one_line(text: str, limit: int = 500) -> str:
    """A command's output, fit to be quoted inside a sentence."""
    line = "; ".join(filter(None, map(str.strip, text.splitlines())))
    return line if len(line) <= limit else line[: limit - 3] + "..."
