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
    rj_write_shims
    rj_start_each rj_through_pbsdsh PBS_NODENUM PBS_TASKNUM PBS_MOMPORT NCPUS
}

# Launchers tell PBS a host by the number of its line in PBS_NODEFILE. With a job's own file they would reach
# another host, so they get scripts that go by the allocation's.
rj_write_shims() {
    local tmrsh pbsdsh
    tmrsh=$(rj_find_command pbs_tmrsh) pbsdsh=$(rj_find_command pbsdsh)
    cat "$PBS_NODEFILE" >"$rj_folder/nodefile" || return
    [[ ! -x $tmrsh ]] || rj_write_shim pbs_tmrsh rj_tmrsh_shim "$tmrsh"
    [[ -x $pbsdsh ]] && rj_write_shim pbsdsh rj_pbsdsh_shim "$pbsdsh" && rj_write_shim runjobs-rsh rj_rsh_shim "$pbsdsh"
} 2>/dev/null

rj_tmrsh_shim() {
    PBS_NODEFILE=${0%/*}/../nodefile exec "$@"
}

# rj_pbsdsh_shim PBSDSH ARGUMENT...
# Runs the real one for each task. As there, a number of tasks or of a line wraps round at the end of the file.
rj_pbsdsh_shim() {
    local rj_pbsdsh=$1 rj_flag rj_flags=() rj_lines rj_at=0 rj_count='' rj_in_turn='' rj_tasks='' rj_code=0
    local rj_own=$PBS_NODEFILE
    export PBS_NODEFILE=${0%/*}/../nodefile
    shift
    while getopts :c:n:osv rj_flag; do
        case $rj_flag in
        c) rj_count=$OPTARG ;;
        n) rj_at=$OPTARG rj_count=1 ;;
        s) rj_in_turn=1 ;;
        [ov]) rj_flags+=("-$rj_flag") ;;
        *) exec "$rj_pbsdsh" "$@" ;;
        esac
    done
    [[ $rj_at$rj_count != *[!0-9]* && $OPTIND -le $# ]] || exec "$rj_pbsdsh" "$@"
    # shellcheck disable=SC2207 # These are numbers.
    rj_lines=($(awk '{ sub(/[.][A-Za-z].*/, "") } NR == FNR { line[$1, count[$1]++] = NR - 1; next }
        { print line[$1, used[$1]++ % count[$1]] }' "$PBS_NODEFILE" "$rj_own"))
    for ((rj_count = 10#${rj_count:-${#rj_lines[@]}}; rj_count > 0; rj_count--, rj_at = 10#$rj_at + 1)); do
        "$rj_pbsdsh" -n "${rj_lines[10#$rj_at % ${#rj_lines[@]}]}" "${rj_flags[@]}" -- "${@:OPTIND}" &
        if [[ $rj_in_turn ]]; then wait $! || rj_code=$?; else rj_tasks+=" $!"; fi
    done
    for rj_at in $rj_tasks; do wait "$rj_at" || rj_code=$?; done
    return "$rj_code"
}

# rj_rsh_shim PBSDSH NODE WORD...
# Has a shell on the node read the words, as rsh would, but with our variables, as MPI's own ways under PBS do.
rj_rsh_shim() {
    local rj_line rj_file
    rj_line=$(sed 's/[.][A-Za-z].*//' "${0%/*}/../nodefile" | grep -nxF -m 1 -- "${2%%.[A-Za-z]*}") ||
        { echo "runjobs: $2 is not a node of this allocation" >&2 && exit 255; }
    rj_file=$(mktemp "${0%/*}/../environment.XXXXXX") || exit 255
    (
        unset HOSTNAME PBS_NODENUM PBS_TASKNUM PBS_MOMPORT
        printf 'rm -f %q\n' "$rj_file"
        export -p
        printf 'exec %q -c %q\n' "${SHELL:-/bin/sh}" "${*:3}"
    ) >"$rj_file"
    PBS_NODEFILE=${0%/*}/../nodefile exec "$1" -n $((${rj_line%%:*} - 1)) -- "$BASH" -p "$rj_file"
}

rj_name_allocation() {
    rj_reply="$rj_id ${PBS_NODEFILE-}"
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
    [[ ! -d $rj_folder/bin ]] || export PATH=$rj_folder/bin:$PATH
    # Open MPI's parts for PBS go by lines too. Before version 5, they look for a node file named $PBS_JOBID.
    export OMPI_MCA_ras=^tm OMPI_MCA_plm=^tm PRTE_MCA_plm=^tm
    if [[ -x $rj_folder/bin/runjobs-rsh ]]; then
        export OMPI_MCA_plm_rsh_agent=${OMPI_MCA_plm_rsh_agent:-runjobs-rsh}
        export PRTE_MCA_plm_ssh_agent=${PRTE_MCA_plm_ssh_agent:-runjobs-rsh}
        # Given a host file, Intel's mpiexec would take ssh.
        [[ ${I_MPI_HYDRA_BOOTSTRAP-}${I_MPI_HYDRA_BOOTSTRAP_EXEC-} ]] ||
            export I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC=$rj_folder/bin/runjobs-rsh
    fi
    export PBS_NODEFILE=$RUNJOBS_HOSTFILE NCPUS=$cpus OMP_NUM_THREADS=$cpus
    # The mpiexec of HPE's Cray systems reads these.
    export PALS_HOSTFILE=$RUNJOBS_HOSTFILE PALS_CPU_BIND=none
}
