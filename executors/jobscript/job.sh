# shellcheck shell=bash
# Holds the steps of rj_job, which calls.py writes. They run in the wrapper's fork, and turn it into the job.
#
# They take the attempt's variables. They leave the job's folder and environment, and end with its program.
# A step that fails leaves its cause in the start record, so that the job is not blamed.
source state.sh

# rj_cannot_start CAUSE
rj_cannot_start() {
    echo "stop=$1" >>"$rj_records.start"
    exit 1
}

# rj_enter FOLDER
# A job that is there already keeps its $PWD, which may lead through a link.
rj_enter() {
    [[ . -ef $1 ]] && return 0
    local previous=${OLDPWD-}
    cd "$1" || rj_cannot_start cwd
    if [[ $previous ]]; then OLDPWD=$previous; else unset OLDPWD; fi
}

# rj_read FILE [CAUSE]
rj_read() {
    [[ -r $1 ]] || rj_cannot_start "${2-script}"
    # shellcheck source=/dev/null
    source "$1"
}

# Reads the variables that the submitter forwards. They may be secret, so their file does not stay.
rj_read_forwarded() {
    # shellcheck disable=SC2034 # The file's lines ask for this variable.
    if rj_env_was_withheld; then local rj_env_withheld=1; fi
    rj_read "$rj_files.env" env
    rm -f "$rj_files.env"
}

# rj_with_trap FILE
# Has the job's bash read the file first, which sets the trap of evidence.py and puts BASH_ENV back as it was.
# That cannot be done if bash would not read BASH_ENV, or if the user's own value is not a plain path.
rj_with_trap() {
    case ${POSIXLY_CORRECT+1}${BASH_ENV-/} in *[\$\`\\]* | '' | [!/]*) return 0 ;; esac
    [[ ! ${rj_with_options[*]} && -r ${BASH_ENV-$rj_dir/$1} ]] || return 0
    export RUNJOBS_TRAP=$rj_dir/$1 RUNJOBS_BASH_ENV=${BASH_ENV-} BASH_ENV=\$RUNJOBS_TRAP
}

# rj_exec COMMAND...
rj_exec() {
    [[ -r $rj_script ]] || rj_cannot_start script
    if [[ $rj_clients && $rj_packed$rj_shares_id ]] && rj_guard_clients; then
        local rj_words=("$@")
        rj_guard_full_paths
        set -- "${rj_words[@]}"
    fi
    export RUNJOBS_ID=$rj_mark RUNJOBS_RUN_DIR=$rj_run_dir RUNJOBS_JOB_DIR=$rj_files.d
    [[ $rj_piped ]] || exec "${rj_with_options[@]}" "$@"
    shift 5 # These words are `bash -e -o pipefail SCRIPT`.
    rj_run_piped "$@"
    exit
}

# Puts clients.sh in front of the scheduler's clients, for a job whose id also names other jobs.
rj_guard_clients() {
    [[ $rj_clients != *:* ]] || return # PATH cannot hold such a folder.
    RUNJOBS_OWN_PID=${BASHPID:-$(exec sh -c 'echo $PPID')}
    export PATH=$rj_clients:$PATH RUNJOBS_OWN_BIN=$rj_clients RUNJOBS_OWN_PID
    export RUNJOBS_OWN_ID=$rj_id RUNJOBS_OWN_RECORDS=${rj_packed:+$rj_records}
}

# Does the same for clients that are called by their full paths: in any bash, by full_paths.sh, and in the words of
# the job's own command, rj_words, as where CMake has written them.
rj_guard_full_paths() {
    local rj_name rj_at rj_variable=BASH_ENV
    [[ ${PATH#*:} == "$rj_searched_path" ]] || rj_find_real_clients "${PATH#*:}"
    [[ $rj_real_clients ]] || return 0
    case $rj_real_clients in
    /bin | /usr/bin) export RUNJOBS_OWN_PATHS="/bin/${rj_guarded// / /bin/} /usr/bin/${rj_guarded// / /usr/bin/}" ;;
    *) export RUNJOBS_OWN_PATHS=$rj_real_clients/${rj_guarded// / $rj_real_clients/} ;;
    esac
    [[ ${rj_words[*]} != *"$rj_real_clients/"* ]] || for rj_name in $rj_guarded; do
        [[ ${rj_words[*]} == *"$rj_real_clients/$rj_name"* ]] || continue
        for rj_at in "${!rj_words[@]}"; do rj_replace_path "$rj_at" "$rj_real_clients/$rj_name"; done
    done
    [[ ${BASH_ENV-} != \$RUNJOBS_TRAP ]] || rj_variable=RUNJOBS_BASH_ENV
    case ${!rj_variable-} in
    *[\$\`\\]*) return 0 ;; # Only bash itself can expand that.
    */runjobs-full-paths) ;;
    *) export RUNJOBS_OWN_ENV=${!rj_variable-} ;;
    esac
    export "$rj_variable=$rj_clients/runjobs-full-paths"
}

# rj_find_real_clients PATH
# An agent does this once for all of its jobs, since the folders of PATH may be on a slow file system.
rj_find_real_clients() {
    local rest=${rj_bin:+$rj_bin:}$1: found=''
    while [[ $rest && ! ($found != *.bin && -x $found/${rj_guarded%% *}) ]]; do
        found=${rest%%:*} rest=${rest#*:}
    done
    [[ $found == /* && $found$rj_clients != *[\$\`\\]* && $found != *[!A-Za-z0-9_./+-]* ]] || found=''
    rj_searched_path=$1 rj_real_clients=$found
}

# rj_replace_path INDEX PATH
# The path may be the whole word, or stand in a line for `sh -c` or a list for CMake.
rj_replace_path() {
    local pattern="^(.*[[:space:];=(\"'])?$2([[:space:];\"'].*)?\$"
    [[ ${rj_words[$1]} == "$2" || $rj_clients != *[!A-Za-z0-9_./+-]* ]] || return 0
    while [[ ${rj_words[$1]} =~ $pattern ]]; do
        rj_words[$1]=${BASH_REMATCH[1]}$rj_clients/${2##*/}${BASH_REMATCH[2]}
    done
}
