# shellcheck shell=bash
# Leads a call such as `/usr/bin/scancel` to our stand-in for that client. Bash lets a function have such a name.
#
# Every bash of a job whose id also names other jobs reads this as its BASH_ENV. It takes the paths in
# RUNJOBS_OWN_PATHS, and the job's own BASH_ENV in RUNJOBS_OWN_ENV; see rj_guard_clients in job.sh.

# In the background a function is a subshell, so the client has to follow when `kill $!` ends that.
rj_call_stand_in() {
    local rj_prefix=''
    if ((BASH_SUBSHELL)) && setpriv --pdeathsig TERM true 2>/dev/null; then rj_prefix='setpriv --pdeathsig TERM'; fi
    RUNJOBS_CALLED_AS=$1 eval "$rj_prefix" '"$RUNJOBS_OWN_BIN/${1##*/}" "${@:2}"'
}

# It is called with `$_`, which leaves that as it was.
rj_name_full_paths() {
    local rj_path
    unset -f rj_name_full_paths
    for rj_path in ${RUNJOBS_OWN_PATHS-}; do
        eval "function $rj_path { rj_call_stand_in $rj_path \"\$@\" || return; }"
    done
}

{ rj_name_full_paths "$_"; } 2>/dev/null
# shellcheck source=/dev/null
if { [[ -r ${RUNJOBS_OWN_ENV-} ]]; } 2>/dev/null; then source "$RUNJOBS_OWN_ENV"; fi
