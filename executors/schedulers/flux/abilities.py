"""What Flux can do, and what it tells a job about itself."""

import os
from collections.abc import Sequence

from executors.model.attempts import Share
from executors.model.jobs import Request
from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.flux.options import stream_file, take_streams
from executors.schedulers.flux.parsing import STDERR_CAUSES


def _per_task(request: Request) -> str:
    """A task gets one core and no GPU unless it asks, whatever its allocation holds."""
    gpus = (request.gpus or 0) * (request.nodes or 1) // request.task_count
    return "".join(
        f" {flag} {count}" for flag, count in (("-c", request.cpus_per_task), ("-g", gpus)) if count
    )


def _per_share(request: Request, shares: Sequence[Share]) -> str:
    """We choose the GPUs, which a job may use without `flux run`. mpibind would take any near its cores."""
    even = max(share.tasks for share in shares) - min(share.tasks for share in shares) <= 1
    nodes = f" -N {len(shares)}" * even + f" --requires=host:{','.join(share.node for share in shares)}"
    return _per_task(request._replace(gpus=None)) + nodes + " -o gpu-affinity=off -o mpibind=off"


ABILITIES = Abilities(
    understands=frozenset(Request._fields) - {"memory", "qos"},
    id_text="${RUNJOBS_FLUX_PACK:-$(flux getattr jobid)}",
    nodes_text="$(flux getattr hostlist)",
    # Each worker is an instance of its own. As plain tasks the workers would hold every core,
    # and a `flux run` in one of them would wait for ever.
    spread="env RUNJOBS_FLUX_PACK=$(flux getattr jobid)"
    " flux submit --cc=1-{lanes} --quiet --watch $RUNJOBS_FLUX_LANE flux start",
    mpirun="flux run -n",
    per_task=_per_task,
    kills=True,
    reports_cancels=True,
    inherits_env=True,
    safe_path=r"[^{}\n\ud800-\udfff]+",
    stderr_causes=STDERR_CAUSES,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/hooks.sh",
    names_nodes=True,
    raw_options=RawOptions(
        unpackable=r"^--sig",  # the warning would come before the pack's time limit
        take_streams=take_streams,
        stream_file=stream_file,
    ),
    own_view=OwnView(guarded_clients=("flux",), per_share=_per_share),
)
