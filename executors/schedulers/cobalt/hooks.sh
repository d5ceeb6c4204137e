# shellcheck shell=bash
# Holds Cobalt's hooks. jobscript/hooks.sh says what each takes and leaves.
# Cobalt has no launcher. Its clusters let a job's owner log in to the job's nodes.
source ../../jobscript/state.sh

# The node file is a site's to write, so it may be missing.
rj_cobalt_nodes() {
    rj_nodes_in "${COBALT_NODEFILE-}" | grep . || echo "${COBALT_PARTNAME-}"
}

rj_list_nodes() {
    rj_all=$(rj_expand_nodes "$rj_nodes")
}

rj_through_ssh() {
    exec "$(rj_client ssh)" -o BatchMode=yes -o ServerAliveInterval=30 "$@"
}

rj_start_agents() {
    rj_start_each rj_through_ssh
}

rj_name_allocation() {
    rj_reply="$rj_id ${COBALT_NODEFILE-}"
}

rj_on_nodes() {
    local node
    for node in $1; do rj_through_ssh "$node" "${@:2}" "$node" & done
    wait
}

# Cobalt's node file has one line for each node, and scripts count them.
rj_narrow() {
    export COBALT_NODEFILE=${RUNJOBS_HOSTFILE%.hosts}.nodes COBALT_PARTNAME=${1%%:*}
    export COBALT_PARTSIZE=$RUNJOBS_TASKS COBALT_JOBSIZE=$RUNJOBS_TASKS
    [[ -s $COBALT_NODEFILE ]] || printf '%s\n' "${@%%:*}" 1<>"$COBALT_NODEFILE"
}
