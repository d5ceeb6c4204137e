# shellcheck shell=bash
# Takes the stack of each of an attempt's processes. It is a program of its own, which reads the wrapper first.
#
# It takes the settings below, which evidence.py writes, and one of these lists of arguments:
#
#     job FILES MARK RECORDS NODES    comes from the wrapper, and has each of the job's nodes do its part.
#     node FILES MARK NODE            is one node's part.
#
# The parts go in the folder FILES.taking. It leaves them joined as FILES.stacks, which report/stacks.py reads.
source state.sh

rj_seconds=0  # how long one node may take
rj_helpers='' # the names of shells and launchers

rj_stacks() {
    rj_files=$2 rj_mark=$3
    if [[ $1 == job ]]; then rj_on_all_nodes "$4.stacks" "$5"; else rj_on_this_node "$4"; fi
} 2>/dev/null

# rj_on_all_nodes REQUEST NODES
# NODES are those of the scheduler job, and this is the first of them.
rj_on_all_nodes() {
    local request=$1 first others pid node launcher=''
    mkdir "$rj_files.taking" || return
    rj_nodes=$2
    first=$(rj_expand_nodes "$rj_nodes" | sed 1q)
    others=$(
        for pid in $(rj_marked); do
            rj_variable_of "$pid" RUNJOBS_NODES | grep . && break
        done | tr , '\n' | grep -vxF "$first"
    )
    if [[ $others ]]; then
        # The agents of a shared allocation look for this file. Some launchers cannot pass on every word.
        printf 'exec %q -p %q node %q %q "$@"\n' "$BASH" "$0" "$rj_files" "$rj_mark" >"$request"
        rj_on_nodes "$others" "$BASH" -p "$request" >"$rj_files.taking/launcher" 2>&1 &
        launcher=$!
    fi
    rj_on_this_node "$first" &
    rj_await $((rj_seconds + 5)) rj_are_done "$first $others" && rj_await 2 rj_has_ended "$launcher"
    rj_kill KILL "$(rj_descendants "$launcher $!")"
    for node in $first $others; do
        rj_are_done "$node" || rj_note "$node" "it gave no answer in time$(sed 's/^/: /; 1q' "$rj_files.taking/launcher")"
    done
    find "$rj_files.taking" \( -name '*.process' -o -name '*.notes' \) -exec cat {} + >"$rj_files.stacks"
    rm -rf "$rj_files.taking" "$request"
}

# rj_on_this_node NODE
rj_on_this_node() {
    local node=$1 host processes workers scope
    host=$(uname -n)
    (set -C && : >"$rj_files.taking/$node.notes") || return
    processes=$(rj_find_processes "$node" "$host")
    [[ -d /proc/self ]] || rj_note "$node" 'its processes cannot be found without /proc'
    workers=$(getconf _NPROCESSORS_ONLN)
    workers=$((workers < 2 ? 2 : workers > 16 ? 16 : workers))
    {
        while ((workers-- > 0)); do rj_take_each "$node" "$host" "$processes" & done
        wait
        : >"$rj_files.taking/$node.workers.done"
    } &
    if ! rj_await "$rj_seconds" rj_are_done "$node.workers"; then
        rj_kill KILL "$(rj_descendants $!)"
        rj_kill CONT "$processes" # A debugger that is killed as it attaches leaves its process stopped.
        rj_note "$node" "not all of its processes were reached in $rj_seconds s"
    fi
    if read -r scope </proc/sys/kernel/yama/ptrace_scope && [[ $scope != 0 ]] &&
        grep -q '^== refused [eg]' "$rj_files.taking/$host".*.process; then
        rj_note "$node" "kernel.yama.ptrace_scope is $scope, which keeps debuggers from attaching"
    fi
    : >"$rj_files.taking/$node.done"
}

# rj_find_processes NODE HOST
# Prints the job's processes. Shells and launchers come last, since time may run out.
rj_find_processes() {
    local processes pid name last=''
    processes=$(rj_descendants "$(rj_marked)")
    [[ ${SLURMD_NODENAME-} != "$1" || $1 == "${2%%.*}" ]] || processes=$(rj_of_node "$1" "$processes")
    for pid in $(echo "$processes" | tr ' ' '\n' | sort -n); do
        read -r name <"/proc/$pid/comm" || continue
        if [[ " $rj_helpers " == *" $name "* ]]; then last+=" $pid"; else echo "$pid"; fi
    done
    echo "$last"
}

# rj_of_node NODE PROCESSES
# Slurm can run several nodes on one host, and a launcher may hand the first node's name on to all ranks.
# So a process belongs to the node that its oldest ancestor in the job names.
rj_of_node() {
    local pid parent named
    rj_descendants "$(
        rj_processes | while read -r pid parent _; do
            [[ " $2 " == *" $pid "* && " $2 " != *" $parent "* ]] || continue
            named=$(rj_variable_of "$pid" SLURMD_NODENAME)
            [[ ${named:-$1} != "$1" ]] || echo "$pid"
        done
    )"
}

# rj_take_each NODE HOST PROCESSES
# Several of these go through the same list. Whichever creates a process's file takes its stack.
rj_take_each() {
    local pid name rank
    for pid in $3; do
        [[ -e $rj_files.taking/$2.$pid.process ]] || (
            read -r name <"/proc/$pid/comm" || exit
            set -C
            exec >"$rj_files.taking/$2.$pid.process" || exit
            rank=$(rj_variable_of "$pid" 'PMIX_RANK PMI_RANK OMPI_COMM_WORLD_RANK PALS_RANKID FLUX_TASK_RANK SLURM_PROCID')
            printf '== process %s %s %s %s\n' "$1" "$pid" "${rank:--}" "$name"
            rj_stack_of "$pid"
        )
    done
}

# rj_stack_of PID
# No debugger is asked for the values of variables, which may be secret.
rj_stack_of() {
    rj_reply='there is no eu-stack or gdb on PATH'
    PATH=$PATH:$(rj_variable_of "$1" PATH) # The job may have loaded a module, or a virtual environment.
    case $(readlink "/proc/$1/exe") in */python[0-9.]* | */python) rj_try py-spy dump --pid "$1" && return ;; esac
    # To read the system's own debugging information would take ten times as long.
    rj_try eu-stack --debuginfo-path=:.debug -n 200 -m -s -p "$1" ||
        rj_try gdb -nx -batch -iex 'set auto-load off' -iex 'set print frame-arguments none' -iex 'set width 0' \
            -ex 'thread apply all backtrace 200' -p "$1" ||
        echo "== refused $rj_reply"
}

# rj_try TOOL ARGUMENT...
# Fails if the tool is not there, or gives no frame. In the second case, rj_reply has the tool's own words.
rj_try() {
    local said
    command -v "$1" >/dev/null || return
    said=$(DEBUGINFOD_URLS='' LC_ALL=C "$@" 2>&1)
    # py-spy begins with the process's command line, which may hold a secret.
    [[ $1 != py-spy ]] || said=${said##*'Python v'}
    if ! printf '%s\n' "$said" | grep -Eq '^(#0 |    [^ ].* \(.*\)$)'; then
        rj_reply="$1: $(printf '%s\n' "$said" | grep -v '^[TP]ID ' | grep . | sed 1q)"
        return 1
    fi
    echo "== tool $1"
    printf '%s\n' "$said" | grep -E '^(#|    [^ ]|TID |Thread )'
}

# rj_variable_of PID NAMES
# Prints the value of the first of these variables that the process has. A batch script has a SLURM_PROCID too,
# but only a step's counts.
rj_variable_of() {
    tr '\0\n' '\n ' <"/proc/$1/environ" | awk -F= -v names="$2" '
        { value[$1] = substr($0, length($1) + 2) }
        END {
            if (!("SLURM_STEP_ID" in value)) delete value["SLURM_PROCID"]
            for (n = 1; n <= split(names, name, " "); n++) if (name[n] in value) { print value[name[n]]; exit }
        }'
}

# rj_await SECONDS COMMAND...
# Waits until the command succeeds, and fails if that takes longer.
rj_await() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        rj_sleep 0.2
    done
}

rj_are_done() {
    local part
    for part in $1; do rj_is_listed "$rj_files.taking/$part.done" || return 1; done
}

rj_has_ended() {
    [[ ! $(rj_descendants "$1") ]]
}

# rj_note NODE SENTENCE
rj_note() {
    echo "== note $1: $2" >>"$rj_files.taking/$1.notes"
}
