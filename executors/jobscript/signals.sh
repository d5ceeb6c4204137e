# shellcheck shell=bash
# Passes the signals that the wrapper receives on to the job.
#
# A scheduler sends a signal to the batch script alone, to its process group, or to every process. The job must get
# it once, and as widely as it would without us. A shell cannot see how a signal was sent, so two idle processes
# act as probes: one in our process group, and one in a group of its own. Which of them the signal ends tells how
# it was sent.
#
# The handlers take rj_pid or rj_workers. They leave rj_signal, rj_fatal, rj_broadcast, rj_early and rj_woken.
source state.sh

# rj_trap_all ACTION
rj_trap_all() {
    # shellcheck disable=SC2064,SC2086 # The caller has quoted the action, and the signals are a list.
    trap "$1" $rj_ending_signals $rj_other_signals
}

# CONT is not trapped while we use `wait`. Slurm sends it together with a warning, and of two trapped signals that
# arrive together during `wait`, bash loses one.
# shellcheck disable=SC2064 # Each handler is given its signal's name now.
rj_listen() {
    local name
    rj_self=${BASHPID:-$(exec sh -c 'echo $PPID')}
    [[ $rj_self == "$$" ]] || rj_adopts=''
    for name in $rj_ending_signals; do trap "rj_on_ending_signal $name" "$name"; done
    for name in $rj_other_signals; do trap "rj_on_other_signal $name" "$name"; done
    trap rj_on_timer VTALRM
    trap 'rj_woken=1' PIPE XFSZ
}

rj_on_ending_signal() {
    rj_woken=1 rj_signal=$1 rj_fatal=1
    [[ $rj_busy ]] || exit 143
    rj_pass_on "$1"
}

rj_on_other_signal() {
    rj_woken=1 rj_signal=${rj_signal:-$1}
    rj_pass_on "$1"
}

rj_on_timer() {
    local rj_reply # The function that we have interrupted may still need its value.
    rj_woken=1
    if [[ $rj_pid ]]; then
        rj_read_start
        rj_stop=${rj_stop:-$rj_limit_name} # On a full disk, the timer could not write its reason.
        rj_halt
    else
        rj_early+=' VTALRM'
    fi
}

# rj_pass_on_held BEFORE
# Passes on the signals in rj_early. BEFORE lists those of them that came before the job's process existed.
rj_pass_on_held() {
    local name early
    for name in $rj_early; do
        if [[ "$1 " == *" $name "* ]]; then early=early; else early=''; fi
        if [[ $name == VTALRM ]]; then rj_on_timer; else rj_pass_on "$name" "$early"; fi
    done
}

# rj_pass_on SIGNAL [early]
# `early` says that it came before the job's process existed, which has then missed a signal to all.
rj_pass_on() {
    local sent_to=script pid
    if [[ ! $rj_pid$rj_workers ]]; then
        rj_early+=" $1"
        return 0
    elif [[ $rj_fatal && ! $rj_scheduler_kills$rj_workers ]]; then
        rj_halt
        return 0
    elif [[ $rj_outer_probe ]]; then
        sleep 0.2 # The scheduler signals one process after another.
        kill -s 0 "$rj_group_probe" || sent_to=group
        kill -s 0 "$rj_outer_probe" || sent_to=all
        [[ $sent_to == script ]] || rj_start_probes
    fi
    for pid in $rj_pid $rj_workers; do
        case $sent_to${2-} in
        all) rj_broadcast=$rj_fatal ;;
        script*) kill -s "$1" "$pid" ;;
        *) kill -s "$1" -- "-$pid" ;;
        esac
    done
} 2>/dev/null

rj_start_probes() {
    [[ ! $rj_outer_probe ]] || kill -s KILL "$rj_group_probe" "$rj_outer_probe"
    rj_probe <&9 >/dev/null &
    rj_group_probe=$!
    set -m
    rj_probe <&9 >/dev/null &
    rj_outer_probe=$!
    set +m
    disown "$rj_group_probe" "$rj_outer_probe"
}

# A probe reads the timer's output, which is empty, and so ends with the timer at the latest.
rj_probe() {
    rj_trap_all exit
    TMOUT=0 read -r _
}
