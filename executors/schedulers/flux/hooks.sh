# shellcheck shell=bash
# Holds the hooks of Flux. jobscript/hooks.sh says what each takes and leaves.
#
# An allocation is a Flux instance of its own. `flux exec` starts the agents without taking any of its cores, which
# stay free for the jobs' `flux run`. It knows a node by its rank, which is its place in the instance's host list.
source ../../jobscript/state.sh

rj_hide_pack() {
    unset RUNJOBS_FLUX_PACK RUNJOBS_FLUX_LANE
}

# Prints a word NODE:RANK for each node. A test instance has several brokers on one host, of which the first is used.
rj_ranks() {
    rj_expand_nodes "$rj_nodes" | awk '!seen[$1]++ { print $1 ":" NR - 1 }'
}

rj_list_nodes() {
    rj_all=$(rj_ranks | cut -d: -f1)
}

rj_on_nodes() {
    local each
    for each in $(rj_ranks); do
        [[ $rj_newline$1$rj_newline == *"$rj_newline${each%:*}$rj_newline"* ]] || continue
        "$(rj_client flux)" exec --rank="${each#*:}" "${@:2}" "${each%:*}" &
    done
    wait
}

# Each node has a command of its own, so that a node's death ends only that one.
rj_start_agents() {
    local rj_each rj_flux rj_can_bypass=''
    ! rj_allow_bypass || rj_can_bypass=1
    rj_flux=$(command -v "$(rj_client flux)") && rj_write_shim flux rj_flux_shim "$rj_flux"
    for rj_each in $(rj_ranks); do
        [[ ! $rj_can_bypass ]] || echo "${rj_each#*:}" >"$rj_folder/nodes/${rj_each%:*}.rank"
        rj_background rj_through_flux "${rj_each%:*}" "${rj_each#*:}"
    done
}

rj_through_flux() {
    export RUNJOBS_AGENT_RANK=$2
    rj_become_agent "$1" "$(rj_client flux)" exec --rank="$2"
}

# This plug-in comes with Flux. It lets the instance's owner name a job's resources, and changes no other job.
rj_allow_bypass() {
    local said
    said=$(LC_ALL=C "$(rj_client flux)" jobtap load alloc-bypass.so 2>&1) || [[ $said == *'already loaded'* ]]
}

# rj_flux_shim FLUX ARGUMENT...
# No variable can keep `flux run` to some nodes, so a script in front of flux does. It leaves other instances alone.
# Flux's scheduler does not know which cores and GPUs our jobs hold, so its choice must not bind the ranks.
rj_flux_shim() {
    if [[ ${2-} == run && ${RUNJOBS_NODES-} && ${FLUX_URI-} == "${RUNJOBS_FLUX_URI-none}" ]]; then
        local unbound=(-o gpu-affinity=off -o mpibind=off)
        [[ ${*:3} == *' --setattr=^system.alloc-bypass.R='* ]] || unbound+=(-o cpu-affinity=off)
        exec "$1" run "--requires=host:$RUNJOBS_NODES" "${unbound[@]}" "${@:3}"
    fi
    exec "$@"
}

# The broker has given the agent its own address.
rj_name_allocation() {
    rj_reply=$FLUX_URI
}

# The agent's parent is the node's broker. If only that dies, Flux ends the ranks as for a dead node.
rj_node_is_up() {
    kill -s 0 "$PPID" 2>/dev/null
}

# Flux describes a node as in "8 rank1/core[0-7],gpu[0-1]".
rj_enter_node() {
    local cores resources
    read -r cores resources _ < <(
        "$(rj_client flux)" resource list --states=all --include="$RUNJOBS_AGENT_RANK" -no '{ncores} {rlist}'
    )
    [[ $resources ]] || return 0
    rj_cpus=$cores rj_gpus=''
    [[ $resources != *gpu* ]] || rj_gpus=$(rj_expand_nodes "gpu${resources##*gpu}" | sed 's/gpu//' | paste -sd, -)
}

rj_narrow() {
    [[ ! -x $rj_folder/bin/flux ]] || export PATH=$rj_folder/bin:$PATH RUNJOBS_FLUX_URI=${FLUX_URI-}
    # A site may have its own RUNJOBS_MPIRUN, and that variable cannot hold every path.
    [[ $RUNJOBS_MPIRUN == 'flux run '*" --requires=host:$RUNJOBS_NODES "* ]] || return 0
    [[ $rj_records == *[[:space:]*?[\\=]* ]] || rj_name_resources "$@"
    [[ $RUNJOBS_MPIRUN == *alloc-bypass* ]] || RUNJOBS_MPIRUN+=' -o cpu-affinity=off'
}

# Flux's scheduler can only take the same number of cores on each node. For 3 tasks on 2 nodes it would take 4,
# and so wait for a core of another job. So `flux run` is given the job's resources, in the format of RFC 20.
# Flux then binds the ranks to those cores.
rj_name_resources() {
    local share rank range ranges cores own=$rj_own_cpus node_of=() cores_of=() nodes='' ranks=''
    for share; do
        read -r rank 2>/dev/null <"$rj_folder/nodes/${share%%:*}.rank" || return 0
        ranges=${own%% *} own=${own#* } cores=''
        ranges=${ranges#*:}
        for range in ${ranges//,/ }; do # Flux refuses a range of one.
            if [[ ${range%-*} == "${range#*-}" ]]; then cores+=,${range%-*}; else cores+=,$range; fi
        done
        node_of[rank]=${share%%:*} cores_of[rank]=${cores#,}
    done
    for rank in "${!node_of[@]}"; do
        nodes+=",\"${node_of[rank]}\"" ranks+=",{\"rank\":\"$rank\",\"children\":{\"core\":\"${cores_of[rank]}\"}}"
    done
    echo "{\"version\":1,\"execution\":{\"R_lite\":[${ranks#,}],\"nodelist\":[${nodes#,}]}}" \
        >"$rj_records.resources" || return 0
    # With -N, Flux would warn on the job's stderr that it has adjusted the cores.
    local before=${RUNJOBS_MPIRUN%% --requires=host:*} after=${RUNJOBS_MPIRUN#*" --requires=host:$RUNJOBS_NODES "}
    RUNJOBS_MPIRUN="${before% -N *} --setattr=^system.alloc-bypass.R=$rj_records.resources $after"
}
