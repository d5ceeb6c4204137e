"""What PBS can do, and what it tells a job about itself."""

import os

from executors.model.jobs import Request
from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.pbs.options import asked_name, stream_file, take_streams
from executors.schedulers.pbs.parsing import STDERR_CAUSES

ABILITIES = Abilities(
    understands=frozenset(Request._fields) - {"exclude_nodes", "qos"},
    id_text="$PBS_JOBID",
    nodes_text="$(rj_pbs_nodes)",
    array_size=1000,
    element_text="$PBS_ARRAY_INDEX",
    origin_variable="PBS_O_WORKDIR",
    name_variable="PBS_JOBNAME",
    kills=True,
    grace_text="10",  # a queue's default kill_delay
    stderr_causes=STDERR_CAUSES,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/hooks.sh",
    names_nodes=True,
    raw_options=RawOptions(asked_name=asked_name, take_streams=take_streams, stream_file=stream_file),
    own_view=OwnView(guarded_clients=("qdel",)),
)
