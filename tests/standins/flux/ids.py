"""The spellings of a job id, which is a 64-bit integer."""

DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def parse(text):
    """The integer for a decimal, hexadecimal or base-58 id. Raises ValueError."""
    if text[:1] in ("f", "ƒ") and text[1:]:
        return sum(DIGITS.index(digit) * 58**place for place, digit in enumerate(reversed(text[1:])))
    if text.startswith("0x"):
        return int(text, 16)
    if not text.isdigit():
        raise ValueError(f"not a job id: {text!r}")
    return int(text)


def f58(job_id, prefix="ƒ"):
    number, digit = divmod(int(job_id), 58)
    return (f58(number, prefix) if number else prefix) + DIGITS[digit]


def prefix_for(env):
    """The prefix that a program with this environment prints."""
    return "f" if env.get("FLUX_F58_FORCE_ASCII") or env.get("LC_ALL") in ("C", "POSIX") else "ƒ"
