"""What the subcommands share: their errors, their connection and their reading of ids."""

import argparse
import os

from tests.standins.flux import ids


class Refusal(Exception):
    """Printed as `flux-COMMAND: ERROR: ...`, with exit code 1."""


def unsupported(what):
    return Refusal(f"the stand-in does not support {what}")


def connect(flux):
    """The job whose nested instance answers, or None for the cluster's own."""
    job = flux.enclosing(os.environ)
    if job is None and flux.down:
        raise Refusal(f"Unable to connect to Flux: broker socket {flux.state}/local-0 was not found")
    return job


def spell(job_id):
    return ids.f58(job_id, ids.prefix_for(os.environ))


def job_id(text):
    """An argparse type that checks an id and keeps it as typed."""
    try:
        ids.parse(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"invalid JobID value: {text!r}") from None
    return text


def fill(template, **fields):
    """One line of a listing, from the user's --format."""
    try:
        return template.format(**fields)
    except (KeyError, AttributeError) as error:
        raise unsupported(f"the format field {error}") from None
