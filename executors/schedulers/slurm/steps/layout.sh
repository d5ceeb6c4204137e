# shellcheck shell=bash
# Decides a step's nodes, and the tasks, CPUs and GPUs on each, as Slurm would in a job of this job's size.
#
# It takes what options.sh has read, what the job has, and what its running steps hold. It leaves rj_tasks_on,
# rj_step_cpus and rj_step_gpus. tests/scenarios/test_like_sbatch.py holds it to Slurm's own answers.
source state.sh

# rj_mark_nodes LIST yes|no
# Notes the nodes of a list or a file in rj_wanted, and leaves their places in rj_list.
rj_mark_nodes() {
    local list=$1 name copies place
    [[ $list != */* ]] || list=$(sed 's/#.*//' "$list") || exit 1
    rj_list=()
    for name in $(rj_expand_nodes "${list//[[:space:]]/,}"); do
        copies=1
        [[ ! $name =~ ^(.*)\*([0-9]+)$ ]] || name=${BASH_REMATCH[1]} copies=${BASH_REMATCH[2]}
        for place in "${!rj_names[@]}" ''; do [[ $place && ${rj_names[place]} != "$name" ]] || break; done
        [[ $place || $2 == no ]] || rj_fail "Requested node configuration is not available: the job lacks $name"
        [[ $place ]] || continue
        [[ ${rj_wanted[place]:-$2} == "$2" ]] || rj_fail "Requested node $name is also in the excluded list."
        rj_wanted[place]=$2
        while ((copies-- > 0)); do rj_list+=("$place"); done
    done
}

# Works out the numbers of nodes and tasks, from whichever the line and the variables give.
rj_size_step() {
    local place named=0 usable=0
    [[ $rj_nodelist || ! ${SLURM_HOSTFILE-} ]] || rj_distribution=arbitrary rj_nodelist=$SLURM_HOSTFILE
    [[ $rj_nodelist != "${SLURM_HOSTFILE-}" || ! $rj_nodelist || $rj_nodelist == */* ]] || rj_nodelist=./$rj_nodelist
    [[ ! $rj_exclude ]] || rj_mark_nodes "$rj_exclude" no
    [[ ! $rj_nodelist ]] || rj_mark_nodes "$rj_nodelist" yes
    if [[ $rj_nodelist && $rj_distribution == arbitrary* ]]; then
        [[ $rj_given == *' ntasks '* ]] || rj_ntasks=${#rj_list[@]}
        ((rj_ntasks <= ${#rj_list[@]})) || rj_fail "You asked for $rj_ntasks tasks but hostlist specified fewer"
        rj_ranks=("${rj_list[@]:0:rj_ntasks}") rj_wanted=() rj_nodes=''
        for place in "${rj_ranks[@]}"; do rj_wanted[place]=yes; done
    fi
    for place in "${!rj_names[@]}"; do
        ((place >= rj_relative)) || rj_wanted[place]=no
        [[ ${rj_wanted[place]-} != yes ]] || named=$((named + 1))
        [[ ${rj_wanted[place]-} == no ]] || usable=$((usable + 1))
    done
    [[ $rj_nodes ]] || rj_least_nodes=$((named ? named : usable)) rj_most_nodes=$rj_least_nodes
    # The variables count all of the job's nodes, also those that the line leaves out.
    [[ $rj_given == *' nodes '* ]] || ((rj_most_nodes <= usable)) || rj_least_nodes=$usable rj_most_nodes=$usable
    ((rj_least_nodes >= named || rj_most_nodes < named)) || rj_least_nodes=$named
    rj_size_gpus
    [[ $rj_ntasks ]] || rj_count_programs
    rj_size_tasks
    # Beside --exclude, srun itself names the first nodes that are left.
    for place in ${rj_exclude:+"${!rj_names[@]}"}; do
        [[ ${rj_wanted[place]-} ]] || ((named++ >= rj_most_nodes)) || rj_wanted[place]=yes
    done
    [[ ! $rj_cpus_per_gpu && ($rj_overcommit || ! $rj_cpus_per_task) ]] || rj_exact=1
    [[ $rj_given != *' external-launcher '* && ! ${SLURM_EXTERNAL_LAUNCHER-} ]] || rj_take_all
}

# The daemons of an mpiexec get all that the job has on their nodes.
rj_take_all() {
    rj_overlap=1 rj_exact='' rj_gpu_bind=none rj_gpus='' rj_gpus_per_node='' rj_gpus_per_task='' rj_ntasks_per_gpu=''
}

# Where the number of tasks and that on each node disagree, Slurm's releases drop different ones.
rj_size_tasks() {
    local count all=0
    if ((RUNJOBS_SLURM_VERSION >= 2302)) && [[ $rj_ntasks_per_node && $rj_given == *' nodes '* ]]; then
        [[ $rj_given == *' ntasks '* ]] || rj_ntasks=''
    fi
    if [[ ! $rj_ntasks$rj_ntasks_per_node && $rj_cpus_per_task ]]; then
        for count in "${rj_cpu_counts[@]:0:RUNJOBS_SLURM_VERSION < 2311 ? ${#rj_names[@]} : rj_most_nodes}"; do
            all=$((all + count / rj_cpus_per_task))
        done
        ((all < rj_most_nodes)) || rj_ntasks=$all
    fi
    rj_ntasks=${rj_ntasks:-$((rj_most_nodes * ${rj_ntasks_per_node:-1}))}
    ((rj_least_nodes <= rj_ntasks)) || rj_least_nodes=$rj_ntasks
    ((rj_most_nodes <= rj_ntasks)) || rj_most_nodes=$rj_ntasks
    ((rj_ntasks <= rj_most_nodes * rj_ntasks_per_node)) || rj_ntasks_per_node=''
    ((RUNJOBS_SLURM_VERSION >= 2302 || rj_ntasks_per_node == rj_ntasks / (rj_least_nodes ? rj_least_nodes : 1))) ||
        rj_ntasks_per_node=''
}

rj_size_gpus() {
    ((RUNJOBS_SLURM_VERSION < 2302)) || [[ $rj_given != *' gpus '* || $rj_given == *' gpus-per-node '* ]] ||
        rj_gpus_per_node=''
    # A --gres that names no GPU takes them away, unless another option asks for some.
    [[ $rj_gres == 0 && $rj_other_gres && $rj_gpus_per_node$rj_gpus_per_task$rj_gpus ]] ||
        rj_gpus_per_node=${rj_gres:-$rj_gpus_per_node}
    [[ $rj_ntasks_per_gpu && ! $rj_ntasks ]] || return 0
    rj_split "${rj_job_gpus[0]}"
    rj_ntasks=$((rj_ntasks_per_gpu * ${rj_gpus:-rj_least_nodes * ${rj_gpus_per_node:-${#rj_list[@]}}}))
}

# With --multi-prog, the file's highest rank gives the number of tasks.
rj_count_programs() {
    [[ $rj_given == *' multi-prog '* ]] || return 0
    rj_ntasks=$(awk '$1 ~ /^[0-9]/ { for (n = split($1, ranks, /[,-]/); n; n--) if (ranks[n] >= all) all = ranks[n] + 1 }
        END { print all }' "${rj_command[0]}")
}

# Fails if the step does not fit beside the job's running steps.
rj_lay_out() {
    local rj_room=() rj_free_gpus=()
    rj_tasks_on=() rj_step_cpus=() rj_step_gpus=()
    rj_find_room
    rj_choose_nodes && rj_deal_tasks && rj_deal_gpus && rj_deal_cpus
}

# Sets rj_room to the number of tasks that each node can take, and rj_free_gpus to its number of free GPUs.
rj_find_room() {
    local place cpus gpus room
    for place in "${!rj_names[@]}"; do
        cpus=${rj_cpu_counts[place]}
        rj_split "${rj_held_cpus[place]-}"
        cpus=$((rj_exact || ${#rj_list[@]} == 0 ? cpus - ${#rj_list[@]} : 0))
        rj_without "${rj_job_gpus[place]}" "${rj_held_gpus[place]-}"
        gpus=${#rj_list[@]}
        room=$((rj_overcommit && cpus ? rj_ntasks : cpus / ${rj_cpus_per_task:-1}))
        [[ $rj_distribution == plane* ]] || ((rj_ntasks_per_node == 0 || room <= rj_ntasks_per_node)) ||
            room=$rj_ntasks_per_node
        if [[ $RUNJOBS_SLURM_HOLDS == pack ]]; then
            : # Only Slurm knows a pack's GPUs.
        elif [[ $rj_gpus_per_node ]]; then
            ((gpus >= rj_gpus_per_node)) || room=0
        elif ((rj_gpus_per_task)); then
            ((room * rj_gpus_per_task <= gpus)) || room=$((gpus / rj_gpus_per_task))
        elif ((rj_gpus || rj_ntasks_per_gpu)); then
            ((gpus)) || room=0
        else
            [[ ! ${rj_held_gpus[place]-} ]] || room=0 # The step inherits the job's request for all of them.
        fi
        [[ ${rj_wanted[place]-} != no ]] || room=0
        rj_room[place]=$room rj_free_gpus[place]=$gpus
    done
}

# Takes the nodes that are named, then idle ones, and then any; those with room for an even share come first.
# Since 24.11 Slurm takes nodes in turn, so no job can count on its choice, and srun's own is as good as ours.
rj_choose_nodes() {
    local kind step place chosen=0 count=${#rj_names[@]} even=$(((rj_ntasks - 1) / rj_most_nodes + 1))
    for kind in named preferred idle roomy any; do
        for ((step = 0; step < count && chosen < rj_most_nodes; step++)); do
            place=$step
            [[ $kind == named ]] || place=$(((rj_next + step) % count))
            [[ ! ${rj_tasks_on[place]-} ]] || continue
            case $kind in
            named) [[ ${rj_wanted[place]-} == yes ]] && { ((rj_room[place])) || return; } ;;
            preferred) ((RUNJOBS_SLURM_VERSION >= 2411 && ${rj_preferred[place]:-0} && rj_room[place] >= even)) ;;
            idle) [[ $rj_relative || ! ${rj_held_cpus[place]-} ]] && ((rj_room[place] >= even)) ;;
            roomy) ((rj_room[place] >= even)) ;;
            any) ((rj_room[place])) ;;
            esac || continue
            rj_tasks_on[place]=0 chosen=$((chosen + 1))
        done
    done
    ((chosen >= rj_least_nodes))
}

# Each node gets a task in turn, while it has room. If nodes are packed, the first ones are filled after one round.
rj_deal_tasks() {
    local place left=$rj_ntasks before more at_once=1 round=0 plane=1
    [[ ! $rj_distribution =~ ^plane=([1-9][0-9]*) ]] || plane=${BASH_REMATCH[1]}
    for place in "${rj_ranks[@]}"; do
        ((++rj_tasks_on[place] <= rj_room[place])) || return
        left=$((left - 1))
    done
    while ((left > 0)); do
        before=$left
        for place in "${!rj_tasks_on[@]}"; do
            more=$((rj_room[place] - rj_tasks_on[place]))
            more=$((more < at_once ? more : at_once))
            more=$((more < left ? more : left))
            rj_tasks_on[place]=$((rj_tasks_on[place] + more)) left=$((left - more))
        done
        ((left < before)) || return
        case $rj_distribution:$RUNJOBS_SLURM_SITE in
        plane*) at_once=$((round++ || plane == 1 ? plane : plane - 1)) ;; # The first round began a plane.
        cyclic* | *[Nn]o[Pp]ack*:*) ;;
        *[Pp]ack*:* | *:*pack_nodes*) at_once=$left ;;
        esac
    done
}

rj_deal_gpus() {
    local place count left=${rj_gpus:-0} nodes=${#rj_tasks_on[@]}
    [[ $RUNJOBS_SLURM_HOLDS != pack ]] || return 0
    [[ $rj_gpus || ! $rj_ntasks_per_gpu ]] || left=$(((rj_ntasks - 1) / rj_ntasks_per_gpu + 1))
    for place in "${!rj_tasks_on[@]}"; do
        nodes=$((nodes - 1)) count=${rj_free_gpus[place]}
        if [[ $rj_gpus_per_node ]]; then
            count=$rj_gpus_per_node left=0
        elif [[ $rj_gpus_per_task ]]; then
            count=$((rj_tasks_on[place] * rj_gpus_per_task)) left=0
        elif [[ $rj_gpus$rj_ntasks_per_gpu ]]; then
            # A node gives all that it has, as long as one is left for each of the others.
            ((count <= left - nodes)) || count=$((left > nodes ? left - nodes : left > 0))
            left=$((left - count))
        fi
        rj_without "${rj_job_gpus[place]}" "${rj_held_gpus[place]-}"
        rj_join "${rj_list[@]:0:count}"
        rj_step_gpus[place]=$rj_reply
    done
    [[ $left == 0 || ! $rj_gpus ]] # Slurm lets tasks share fewer GPUs than --ntasks-per-gpu implies.
}

# Without --exact, a step has all of the job's CPUs on its nodes. With it, it has whole cores.
rj_deal_cpus() {
    local place count threads=${RUNJOBS_SLURM_THREADS:-1}
    for place in "${!rj_tasks_on[@]}"; do
        count=$((rj_tasks_on[place] * ${rj_cpus_per_task:-1}))
        if [[ $rj_cpus_per_gpu && ! $rj_cpus_per_task && ${rj_step_gpus[place]-} ]]; then
            rj_split "${rj_step_gpus[place]}"
            count=$((${#rj_list[@]} * rj_cpus_per_gpu))
        fi
        ((rj_overcommit == 0 || rj_cpus_per_task)) || count=1
        count=$(((count + threads - 1) / threads * threads))
        rj_step_cpus[place]=${rj_job_cpus[place]}
        [[ $rj_exact ]] || continue
        [[ ${rj_held_cpus[place]-} ]] || ((count < rj_cpu_counts[place])) || continue
        rj_without "${rj_job_cpus[place]}" "${rj_held_cpus[place]-}"
        rj_join_ranges "${rj_list[@]:0:count}"
        rj_step_cpus[place]=$rj_reply
    done
}

# Sets rj_list to each task's node, in the order of their ranks.
rj_order_ranks() {
    local place count at_once=$rj_ntasks left=()
    rj_list=()
    for place in "${rj_ranks[@]}"; do rj_list+=("${rj_names[place]}"); done
    [[ $rj_distribution != cyclic* ]] || at_once=1
    [[ ! $rj_distribution =~ ^plane=([1-9][0-9]*) ]] || at_once=${BASH_REMATCH[1]}
    for place in "${!rj_tasks_on[@]}"; do left[place]=${rj_tasks_on[place]}; done
    while ((${#rj_list[@]} < rj_ntasks)); do
        for place in "${!left[@]}"; do
            for ((count = 0; count < at_once && left[place] > 0; count++, left[place]--)); do
                rj_list+=("${rj_names[place]}")
            done
        done
    done
}
