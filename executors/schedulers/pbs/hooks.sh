# shellcheck shell=bash
# Holds the hooks of PBS. jobscript/hooks.sh says what each takes and leaves.
# pbsdsh starts the agents, so that PBS knows of their processes.
source ../../jobscript/state.sh

# Prints the job's nodes without their domains, as the server names them.
rj_pbs_nodes() {
    rj_nodes_in "${PBS_NODEFILE-}" | sed 's/[.][A-Za-z][^,]*//g'
}

rj_hide_array() {
    unset PBS_ARRAY_INDEX PBS_ARRAY_ID PBS_ARRAYID
}

rj_list_nodes() {
    rj_all=$(rj_expand_nodes "$rj_nodes")
}

# rj_lines_of NODE
# Prints the numbers, from 0, of the node's lines in the node file. pbsdsh knows a node by such a number.
rj_lines_of() {
    sed 's/[.][A-Za-z].*//' "$PBS_NODEFILE" | awk -v node="$1" '$1 == node { print NR - 1 }'
}

# A job has PBS's commands in its PATH only if a login profile adds them.
rj_find_command() {
    command -v "$(rj_client "$1")" ||
        echo "${PBS_EXEC:-$(sed -n 's/^PBS_EXEC=//p' "${PBS_CONF_FILE:-/etc/pbs.conf}")}/bin/$1"
}

rj_through_pbsdsh() {
    exec "$(rj_find_command pbsdsh)" -n "$(rj_lines_of "$1" | sed 1q)" -- "${@:2}"
}

rj_on_nodes() {
    local node
    for node in $1; do rj_through_pbsdsh "$node" "${@:2}" "$node" & done
    wait
}

# Only the first node has the node file, so the agents are told what it says.
rj_start_agents() {
    RUNJOBS_AGENT_TASKS=$(for node in $rj_all; do echo "$node:$(($(rj_lines_of "$node" | wc -l)))"; done)
    export RUNJOBS_AGENT_TASKS
    rj_write_tmrsh
    rj_start_each rj_through_pbsdsh PBS_NODENUM PBS_TASKNUM PBS_MOMPORT NCPUS
}

# pbs_tmrsh tells PBS a host by the number of its line in PBS_NODEFILE. With a job's own file it would reach
# another host, so a script in front of it gives it the allocation's.
rj_write_tmrsh() {
    local tmrsh
    tmrsh=$(rj_find_command pbs_tmrsh 2>/dev/null)
    [[ -x $tmrsh ]] && cat "$PBS_NODEFILE" >"$rj_folder/nodefile" && rj_write_shim pbs_tmrsh rj_tmrsh_shim "$tmrsh"
}

rj_tmrsh_shim() {
    PBS_NODEFILE=${0%/*}/../nodefile exec "$@"
}

rj_enter_node() {
    local share
    [[ ! $rj_whole_nodes ]] || return 0
    rj_cpus=${NCPUS:-1}
    for share in $RUNJOBS_AGENT_TASKS; do
        if [[ ${share%:*} == "$rj_node" ]] && ((${share#*:} > rj_cpus)); then rj_cpus=${share#*:}; fi
    done
}

rj_narrow() {
    local cpus=$((rj_task_cpus ? rj_task_cpus : 1))
    [[ ! -x $rj_folder/bin/pbs_tmrsh ]] || export PATH=$rj_folder/bin:$PATH
    export PBS_NODEFILE=$RUNJOBS_HOSTFILE NCPUS=$cpus OMP_NUM_THREADS=$cpus
    # The mpiexec of HPE's Cray systems reads these.
    export PALS_HOSTFILE=$RUNJOBS_HOSTFILE PALS_CPU_BIND=none
}
