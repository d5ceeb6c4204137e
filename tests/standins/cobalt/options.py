"""Command lines as Cobalt's clients read them: optparse's rules and messages, without its import time."""

from tests.standins.cobalt.text import fail


def parse(args, usage, program, flags, valued, integers=(), interspersed=True):
    """Returns the (option, value) pairs in order, and the other words.

    `flags` and `valued` hold groups like "-A --project"; an option is reported by the first of its group.
    """

    def error(message):
        fail(f"{usage}\n\n{program}: error: {message}", 2)

    names = {name: group for group in (*flags, *valued) for name in group.split()}
    found, words, rest = [], [], list(args)
    while rest:
        word = rest.pop(0)
        if word == "--":
            break
        if not word.startswith("-") or word == "-":
            words.append(word)
            if interspersed:
                continue
            break
        if word.startswith("--"):
            name, attached, value = word.partition("=")
        else:
            name, attached, value = word[:2], word[2:], word[2:]
        if name not in names:
            error(f"no such option: {name}")
        option = names[name].split()[0]
        if names[name] in flags:
            if attached and name.startswith("--"):
                error(f"{name} option does not take a value")
            if attached:
                rest.insert(0, f"-{value}")
            value = True
        elif not attached:
            if not rest:
                error(f"{name} option requires an argument")
            value = rest.pop(0)
        if option in integers:
            try:
                value = int(value)
            except ValueError:
                error(f"option {name}: invalid integer value: '{value}'")
        found.append((option, value))
    return found, words + rest


def job_ids(program, args):
    """The ids given to qdel or qrls, without repeats."""
    usage = f"Usage: {program} [options] <jobid1> [ ... <jobidN>]"
    _, words = parse(args, usage, program, ["-d --debug"], [])
    if not words:
        print(f"{usage}\n")
        fail("No Jobid(s) given\n")
    for word in words:
        if not word.isdecimal():
            fail(f"jobid must be an integer: {word}")
    return list(dict.fromkeys(str(int(word)) for word in words))
