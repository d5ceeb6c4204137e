"""What Cobalt can do, and what it tells a job about itself."""

import os

from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.cobalt.options import stream_file, take_streams

ABILITIES = Abilities(
    understands=frozenset({"nodes", "tasks", "tasks_per_node", "queue", "account", "options"}),
    id_text="$COBALT_JOBID",
    nodes_text="$(rj_cobalt_nodes)",
    word_lag=1,
    kills=True,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/hooks.sh",
    names_nodes=True,
    raw_options=RawOptions(take_streams=take_streams, stream_file=stream_file),
    own_view=OwnView(guarded_clients=("qdel",)),
)
