# shellcheck shell=bash
# Reads srun's command line as getopt does, and the variables that stand for its options.
#
# It takes the line. It leaves the first two groups of variables in state.sh. The tables have the options of
# Slurm 22.05 to 26.05. Any other is looked up in `srun --help`, which also lists those of the site's plug-ins.
source state.sh

# These take no value, or only one that is joined to them.
rj_switches=' async bcast compress consolidate-segments contiguous debugger-test disable-status exact exclusive
    external-launcher help hold immediate interactive kill-on-bad-exit label multi-prog nice no-allocate no-kill
    oom-kill-step overcommit overlap oversubscribe parsable preserve-env propagate pty quiet quit-on-interrupt
    reboot resv-ports send-libs spread-job spread-segments stepmgr test-only unbuffered usage use-min-nodes verbose
    version wait-for-children whole x11 '
rj_with_values=' accel-bind account acctg-freq bb bbf bcast-exclude begin chdir cluster cluster-constraint clusters
    comment constraint container container-id container-type context core-spec cores-per-socket cpu-bind cpu-freq
    cpu_bind cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error exclude export extra
    extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group
    hint ignore-signals input job-name jobid licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu
    mem-per-gpu mem-update mincpus mpi msg-timeout network nodefile nodelist nodes ntasks ntasks-per-core
    ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode output pack-group partition power
    prefer priority profile prolog qos relative reservation resources segment signal slurmd-debug sockets-per-node
    switches task-epilog task-prolog tasks-per-node thread-spec threads threads-per-core time time-min tmp treewidth
    tres-bind tres-per-task uid wait wckey '
rj_letters=' A:account B:extra-node-info C:constraint D:chdir E:preserve-env F:nodefile G:gpus H:hold I:immediate
    J:job-name K:kill-on-bad-exit L:licenses M:clusters N:nodes O:overcommit Q:quiet S:core-spec T:threads V:version
    W:wait X:disable-status Z:no-allocate b:begin c:cpus-per-task d:dependency e:error h:help i:input k:no-kill
    l:label m:distribution n:ntasks o:output p:partition q:qos r:relative s:oversubscribe t:time u:unbuffered
    v:verbose w:nodelist x:exclude '
rj_switches=${rj_switches//$'\n'/ } rj_with_values=${rj_with_values//$'\n'/ } rj_letters=${rj_letters//$'\n'/ }

rj_read_variables() {
    local variable name ignored=SRUN_CPUS_PER_TASK
    ((RUNJOBS_SLURM_VERSION < 2205 || RUNJOBS_SLURM_VERSION >= 2311)) || ignored=SLURM_CPUS_PER_TASK
    for variable in $rj_variables; do
        [[ ${!variable-} && $variable != "$ignored" ]] || continue
        case $variable in
        SLURM_JOB_NUM_NODES) name=nodes ;;
        SLURM_NPROCS | SLURM_NTASKS) name=ntasks ;;
        *) rj_name_of "${variable#*_}" && name=$rj_reply ;;
        esac
        [[ $rj_switches != *" $name "* || ${!variable} == [1-9yY]* ]] || continue
        rj_take_option "$name" "${!variable}"
    done
}

# rj_name_of CAPITALS
# Sets rj_reply to gpus-per-node for GPUS_PER_NODE. Bash 3.2 cannot change case by itself.
rj_name_of() {
    local name pattern=${1//_/-}
    shopt -s nocasematch
    for name in $rj_switches $rj_with_values; do [[ $name != "$pattern" ]] || break; done
    shopt -u nocasematch
    rj_reply=$name
}

# rj_read_line SRUN WORD...
# Fails for a line that srun will refuse too.
rj_read_line() {
    local srun=$1 word name value
    shift
    while [[ ${1-} == -?* ]]; do
        word=$1 value=''
        shift
        if [[ $word == -- ]]; then
            break
        elif [[ $word == --* ]]; then
            name=${word%%=*}
            rj_long_name "$srun" "${name#--}" || return
            name=$rj_reply
            [[ $word != *=* ]] || value=${word#*=}
            [[ $word != *=* ]] || { rj_take_word "$name" "$value" "--$name=$value" && continue; }
        else
            [[ $rj_letters == *" ${word:1:1}:"* ]] || return
            name=${rj_letters#*" ${word:1:1}:"}
            name=${name%% *} value=${word:2}
            if [[ $value && $rj_switches == *" $name "* && $word != -[IKk]* ]]; then
                set -- "-$value" "$@" # These are further letters.
                value=''
            fi
            [[ ! $value ]] || { rj_take_word "$name" "$value" "--$name=$value" && continue; }
        fi
        if [[ $rj_switches == *" $name "* ]]; then
            rj_take_word "$name" '' "--$name"
        else
            (($#)) || return
            rj_take_word "$name" "$1" "--$name=$1"
            shift
        fi
    done
    rj_command=("$@")
}

# rj_long_name SRUN NAME
# Sets rj_reply to the option that has this name, or else to the only one that begins with it.
rj_long_name() {
    local name found=() help
    rj_reply=$2
    [[ $rj_switches$rj_with_values != *" $2 "* ]] || return 0
    for name in $rj_switches $rj_with_values; do [[ $name != "$2"* ]] || found+=("$name"); done
    ((${#found[@]} != 1)) || { rj_reply=${found[0]} && return 0; }
    # This release may lack some of those that were found, or have one that the tables lack.
    help=$("$1" --help 2>/dev/null </dev/null)$'\n'
    [[ $help =~ \ --("$2")([^a-z0-9_-]) || $help =~ \ --("$2"[a-z0-9_-]*)(.) ]] || return
    rj_reply=${BASH_REMATCH[1]}
    [[ ${BASH_REMATCH[2]} == = || $rj_with_values == *" $rj_reply "* ]] || rj_switches+="$rj_reply "
}

# rj_take_word NAME VALUE WORD
rj_take_word() {
    rj_given+="$1 "
    case $1 in
    nodes | ntasks | nodelist | nodefile | exclude | relative | overlap) rj_take_option "$1" "$2" ;;
    *) if rj_take_option "$1" "$2"; then rj_sizing+=("$3"); else rj_plain+=("$3"); fi ;;
    esac
    return 0
}

# rj_take_option NAME VALUE
# Fails for an option that has no bearing on where tasks run.
rj_take_option() {
    local value=$2 item
    case $1 in
    nodes | ntasks | ntasks-per-node | cpus-per-task | nodelist | exclude | relative | distribution | cpu-bind | \
        ntasks-per-gpu | cpus-per-gpu | gpu-bind | task-prolog | mem-per-cpu | mem-per-gpu)
        printf -v "rj_${1//-/_}" %s "$value"
        ;;
    gpus | gpus-per-node | gpus-per-task) printf -v "rj_${1//-/_}" %s "${value##*:}" ;;
    tasks-per-node) rj_ntasks_per_node=$value ;;
    ntasks-per-tres) rj_ntasks_per_gpu=$value ;;
    cpu_bind) rj_cpu_bind=$value ;;
    nodefile) rj_nodelist=$value && [[ $value == */* ]] || rj_nodelist=./$value ;;
    exact | exclusive) rj_exact=1 ;;
    overlap) rj_overlap=1 ;;
    overcommit) rj_overcommit=1 ;;
    whole) ;;
    gres)
        rj_gres=0 rj_other_gres=''
        for item in ${value//,/ }; do
            case ${item#gres[/:]} in
            [Nn][Oo][Nn][Ee]) ;;
            gpu | gpu:*) rj_gres=${item##*:} && [[ $rj_gres != *[!0-9]* ]] || rj_gres=1 ;;
            *) rj_other_gres+=,$item ;;
            esac
        done
        ;;
    tres-per-task)
        for item in ${value//,/ }; do
            case $item in
            cpu[=:]*) rj_cpus_per_task=${item##*[=:]} ;;
            gres[/:]gpu[=:]*) rj_gpus_per_task=${item##*[=:]} ;;
            *) rj_unlike=--$1=$value ;;
            esac
        done
        ;;
    tres-bind) rj_gpu_bind=${value#gres[/:]gpu:} ;;
    hint | threads-per-core | ntasks-per-core)
        [[ $1 != threads-per-core ]] || rj_exact=1
        if ((RUNJOBS_SLURM_THREADS > 1)) || [[ ! $1=$value =~ =(1|(no)?multithread|compute_bound)$ ]]; then
            rj_unlike=--$1=$value
        fi
        rj_cpu_bind=${rj_cpu_bind:-threads}
        ;;
    gpus-per-socket | ntasks-per-socket | sockets-per-node | cores-per-socket | extra-node-info | accel-bind | \
        interactive | container*) # A container hides the task prolog.
        rj_unlike=--$1${value:+=$value}
        ;;
    *) return 1 ;;
    esac
    return 0
}

# Fails unless every count is a number. Leading zeros are dropped, since bash would read them as octal.
rj_check_counts() {
    local name
    rj_least_nodes=${rj_nodes%%-*} rj_most_nodes=${rj_nodes#*-}
    for name in rj_{least_nodes,most_nodes,ntasks,ntasks_per_node,cpus_per_task,ntasks_per_gpu,cpus_per_gpu} \
        rj_{relative,gres,gpus,gpus_per_node,gpus_per_task}; do
        [[ ${!name} ]] || continue
        [[ ${!name} =~ ^([0-9]{1,9})([kK]?)$ ]] || return
        printf -v "$name" %d $((10#${BASH_REMATCH[1]} * (${#BASH_REMATCH[2]} ? 1024 : 1)))
        [[ ${!name} != 0 || $name == rj_relative || $name == rj_g* ]] || return
    done
}

# Brings the two kinds of binding into the forms that task_prolog.sh takes.
rj_check_binding() {
    local word kind=$RUNJOBS_SLURM_BINDING
    for word in ${rj_cpu_bind//,/ }; do
        case $word in
        q | quiet | v | verbose) ;;
        no | none) kind=none ;;
        core | cores | thread | threads) kind=${word%s}s ;;
        *) [[ ! $RUNJOBS_SLURM_BINDING || $RUNJOBS_SLURM_BINDING == none ]] || rj_unlike=--cpu-bind=$rj_cpu_bind ;;
        esac
    done
    rj_cpu_bind=${RUNJOBS_SLURM_BINDING:+$kind}
    [[ $RUNJOBS_SLURM_SITE == *affinity* ]] || rj_cpu_bind=$RUNJOBS_SLURM_BINDING

    rj_gpu_bind=${rj_gpu_bind#verbose,}
    if [[ ! $rj_gpu_bind || $rj_gpu_bind == verbose ]]; then
        rj_gpu_bind=${rj_ntasks_per_gpu:+single:$rj_ntasks_per_gpu}
        ((rj_gpus_per_task == 0)) || rj_gpu_bind=per_task:$rj_gpus_per_task
    fi
    local number='(0x[0-9a-fA-F]+|[0-9]+)(\*[1-9][0-9]*)?'
    [[ ${rj_gpu_bind:=none} =~ ^(none|(per_task|single):[1-9][0-9]*|(map|mask)_gpu:$number(,$number)*)$ ]] ||
        rj_unlike=--gpu-bind=$rj_gpu_bind
}
