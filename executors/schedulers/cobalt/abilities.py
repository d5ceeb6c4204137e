"""What Cobalt can do, and what it tells a job about itself."""

import os

from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.cobalt.options import stream_file, take_streams

ABILITIES = Abilities(
    understands=frozenset({"nodes", "tasks", "tasks_per_node", "queue", "account", "options"}),
    id_text="$COBALT_JOBID",
    # The node file is a site's to write.
    nodes_text='$(rj_nodes_in "${COBALT_NODEFILE-}" | grep . || echo "${COBALT_PARTNAME-}")',
    word_lag=1,
    kills=True,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/allocation.sh",
    on_nodes='for rj_node in $rj_others; do ssh -o BatchMode=yes "$rj_node" "$@" "$rj_node" & done; wait',
    raw_options=RawOptions(take_streams=take_streams, stream_file=stream_file),
    own_view=OwnView(guarded_clients=("qdel",)),
)
