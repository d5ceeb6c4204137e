# shellcheck shell=bash
# Binds one task of a step to its CPUs, and shows it its GPUs. Slurm runs this just before the task, under any
# --export, and applies the lines `export NAME=VALUE` and `unset NAME` that it prints.
#
# It takes the step's plan, from SLURM_RUNJOBS_PLAN or from a file that srun's prolog has written:
#
#     CPU_BINDING CPUS_PER_TASK GPU_BINDING NODE:TASKS:CPUS:GPUS... VARIABLE=VALUE...
#
# With the arguments `list COUNT`, it prints this node's CPUs instead; see rj_list_cpus.

rj_list=() rj_reply=''

# rj_list_cpus COUNT
# Prints how many of Slurm's COUNT CPUs make a core, and then the system's ids of each. Those of a core, and of a
# socket, come together. This process must be free to use all that the allocation has here.
rj_list_cpus() {
    local cpu each siblings socket cores=() sockets=() seen=' ' words=() threads=0
    rj_split "$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)"
    local allowed=("${rj_list[@]}")
    for cpu in "${allowed[@]}"; do
        [[ $seen != *" $cpu "* ]] || continue
        read -r siblings <"/sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list" || siblings=$cpu
        read -r socket <"/sys/devices/system/cpu/cpu$cpu/topology/physical_package_id"
        rj_split "$siblings"
        words=()
        for each in "${rj_list[@]}"; do [[ " ${allowed[*]} " != *" $each "* ]] || words+=("$each"); done
        seen+="${words[*]} "
        rj_join "${words[@]}"
        sockets[socket < 0 ? 0 : socket]+=" $rj_reply"
    done 2>/dev/null
    read -ra cores <<<"${sockets[*]}"
    if [[ ${SLURM_HINT-} == nomultithread || ${SLURM_THREADS_PER_CORE-} == 1 ]]; then
        echo 1 "${cores[@]%%,*}"
    elif ((${#cores[@]} >= $1)); then # Slurm counts each core as one CPU.
        echo 1 "${cores[@]}"
    else
        threads=$((${#allowed[@]} / ${#cores[@]}))
        echo "$threads" "${cores[@]//,/ }"
    fi
}

# rj_bind_cpus BINDING CPUS_PER_TASK TASKS CPUS
# Left to itself, Slurm gives each task its own CPUs only if the tasks fill the step's cores or threads exactly.
rj_bind_cpus() {
    local binding=$1 each=$2 tasks=$3 threads ids=() places=() own=() first=0 count width
    read -r threads rj_reply 2>/dev/null <"${SLURM_RUNJOBS_CPUS-}/$SLURMD_NODENAME.cpus" ||
        { [[ ${SLURM_RUNJOBS_PLAN-} ]] && read -r threads rj_reply < <(rj_list_cpus "$SLURM_CPUS_ON_NODE"); } ||
        return 0
    read -ra ids <<<"$rj_reply"
    rj_split "$4"
    places=("${rj_list[@]}") count=${#rj_list[@]}
    if [[ $binding == auto ]]; then
        binding=none
        ((tasks * each != count)) || binding=threads
        ((tasks * each * threads != count)) || binding=cores
    fi
    if [[ $binding != none ]]; then
        width=$(((each + threads - 1) / threads * threads)) # Each task begins on a core of its own, if it can.
        first=$((SLURM_LOCALID * (tasks * width <= count ? width : each))) count=$each
        [[ $binding != cores ]] || first=$((first / threads * threads)) count=$width
    fi
    for (( ; count > 0; count--, first++)); do own+=("${ids[places[first % ${#places[@]}] % ${#ids[@]}]}"); done
    rj_join "${own[@]}"
    taskset -pc "$rj_reply" "$SLURM_TASK_PID" >/dev/null
}

# rj_show_gpus BINDING TASKS GPUS
# A binding counts among the step's GPUs. Slurm drops it on a node that has only one task of the step.
rj_show_gpus() {
    local binding=${1%%:*} value=${1#*:} ids=() own=() items=() item copies place name
    rj_split "$3"
    ids=("${rj_list[@]}")
    (($2 > 1 && ${#ids[@]})) || binding=none
    case $binding in
    none) own=("${ids[@]}") ;;
    single) own=("${ids[SLURM_LOCALID / value % ${#ids[@]}]}") ;;
    per_task)
        own=("${ids[@]:SLURM_LOCALID * value:value}")
        ;;
    *)
        for item in ${value//,/ }; do
            copies=1
            [[ $item != *\** ]] || copies=${item#*\*}
            while ((copies-- > 0)); do items+=("${item%\**}"); done
        done
        item=${items[SLURM_LOCALID % ${#items[@]}]}
        [[ $binding == mask_gpu ]] || item=$((1 << item))
        for place in "${!ids[@]}"; do ((~item >> place & 1)) || own+=("${ids[place]}"); done
        ;;
    esac
    ((${#own[@]})) || own=("${ids[@]:0:1}")
    rj_join "${own[@]}"
    printf 'unset %s\n' CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK \
        SLURM_GPUS_ON_NODE SLURM_STEP_GPUS
    for name in RUNJOBS_GPUS $SLURM_RUNJOBS_GPU_VARIABLES; do echo "export $name=$rj_reply"; done
    [[ ! $3 ]] || printf 'export %s\n' "SLURM_GPUS_ON_NODE=${#ids[@]}" "SLURM_STEP_GPUS=$3"
}

rj_prepare_task() {
    local plan=${SLURM_RUNJOBS_PLAN-} word share='' tasks cpus gpus
    [[ $SLURM_JOB_ID == "${SLURM_RUNJOBS_JOB-}" ]] || return 0
    [[ $plan ]] || read -r plan 2>/dev/null <"$SLURM_RUNJOBS_RECORDS.step$SLURM_STEP_ID" || return
    [[ $plan != native ]] || exec "${SLURM_RUNJOBS_PROLOG:-true}"
    # shellcheck disable=SC2086 # The plan is a list.
    set -- $plan
    for word in "${@:4}"; do
        case $word in
        SLURM_*=*) echo "export $word" ;;
        "$SLURMD_NODENAME":*) share=${word#*:} ;;
        esac
    done
    IFS=: read -r tasks cpus gpus <<<"${share:?the step has a task on a node that its job lacks}"
    [[ $1 == - ]] || rj_bind_cpus "$1" "$2" "$tasks" "$cpus" || return
    [[ ! ${SLURM_RUNJOBS_GPU_VARIABLES-} ]] || rj_show_gpus "$3" "$tasks" "$gpus"
    rj_split "$cpus"
    printf '%s\n' "export SLURM_CPUS_ON_NODE=${#rj_list[@]}" 'unset SLURM_RUNJOBS_PLAN' 'unset SLURM_RUNJOBS_PROLOG'
    [[ ! ${SLURM_RUNJOBS_PROLOG-} ]] || exec "$SLURM_RUNJOBS_PROLOG"
}

set -f
PATH=/usr/bin:/bin:$PATH
if [[ ${1-} == list ]]; then rj_list_cpus "$2"; else rj_prepare_task; fi
