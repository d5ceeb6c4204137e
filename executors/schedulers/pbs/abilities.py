"""What PBS can do, and what it tells a job about itself."""

import os

from executors.model.jobs import Request
from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.pbs.options import asked_name, stream_file, take_streams
from executors.schedulers.pbs.parsing import STDERR_CAUSES

# pbsdsh counts the lines of the node file from 0. It is in PATH only if a login profile adds it.
_ON_NODES = """PATH=$PATH:${PBS_EXEC:-$(sed -n 's/^PBS_EXEC=//p' "${PBS_CONF_FILE:-/etc/pbs.conf}")}/bin
for rj_node in $rj_others; do
rj_line=$(sed 's/[.][A-Za-z].*//' "$PBS_NODEFILE" | awk -v node="$rj_node" '$1 == node { print NR; exit }')
pbsdsh -n $((rj_line - 1)) -- "$@" "$rj_node" &
done
wait"""

ABILITIES = Abilities(
    understands=frozenset(Request._fields) - {"exclude_nodes", "qos"},
    id_text="$PBS_JOBID",
    # Without their domains, as the server names them.
    nodes_text="""$(rj_nodes_in "${PBS_NODEFILE-}" | sed 's/[.][A-Za-z][^,]*//g')""",
    array_size=1000,
    element_text="$PBS_ARRAY_INDEX",
    origin_variable="PBS_O_WORKDIR",
    hide_array="unset PBS_ARRAY_INDEX PBS_ARRAY_ID PBS_ARRAYID",
    name_variable="PBS_JOBNAME",
    kills=True,
    grace_text="10",  # a queue's default kill_delay
    stderr_causes=STDERR_CAUSES,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/allocation.sh",
    on_nodes=_ON_NODES,
    raw_options=RawOptions(asked_name=asked_name, take_streams=take_streams, stream_file=stream_file),
    own_view=OwnView(guarded_clients=("qdel",)),
)
