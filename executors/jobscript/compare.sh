# shellcheck shell=bash
# Holds the files that a job has written to its baseline. It is a program of its own, which runs on the job's node
# with `before` as the job starts, and with `after` once it has passed.
#
# It takes the settings below, which comparing.py writes. It prints a report that model/baselines.py reads. If the
# files could become the baseline, it leaves their `names` and `checksums` in FILES.compared, for accept.sh. Unless
# they are large, `copies` there has them too, so that nothing which happens later can change them.
source baseline.sh
source fresh.sh
source difference.sh

rj_globs=() rj_command=() rj_rtol='' rj_atol='' # as in the job's `compare`
rj_most_bytes=0                                 # that are copied
rj_findings=0 rj_unfit=''                       # how many there have been, and whether one stands against `accept`
rj_most_findings=20
rj_staged='' # whether the job had a folder of its own

# rj_compare before|after FILES FOLDER BASELINE
rj_compare() {
    local work=$2.compared
    if [[ $1 == before ]]; then
        mkdir -m 700 "$work" && rj_all_stamps >"$work/before" && rj_await_next_second "$work/before"
    else
        cd "$3" || cd "$work" || return # If the job has removed its folder, nothing is to match.
        [[ $3 != "$2.stage" ]] || rj_staged=1
        rj_check "$work" "$4" "$2.env"
    fi
}

# rj_matches GLOB
# As in `stage`, a folder stands for all the files in it, also hidden ones and those behind a link. The folders of the
# jobs that this one needs are no part of its output. A glob that ends in `**/*` has matched their files already.
rj_matches() {
    local path
    rj_expand "$1" | while read -r path; do
        if [[ -d $path && /$1 != */'**/*' ]]; then
            rj_links=-L rj_find "$path" -path './needs/*' -exec test -h {} \; -prune -o -type f -print
        else
            printf '%s\n' "$path"
        fi
    done
}

# rj_misses_a_name GLOB
# Tells whether the glob matches more once names with a newline are no longer passed over.
rj_misses_a_name() {
    [[ $(rj_matches "$1" | cksum) != "$(rj_newline=$'\n\001\n' rj_matches "$1" | cksum)" ]]
}

# rj_stamps_of GLOB
rj_stamps_of() {
    local line
    rj_stamps "$1" | while read -r line; do
        rj_lies_in_ours "./${line#* * }" || printf '%s\n' "$line"
    done
    return 0
}

rj_all_stamps() {
    local glob
    for glob in "${rj_globs[@]}"; do rj_stamps_of "$glob"; done
}

# rj_outputs_of GLOB STAMPS
# A staged input that the job has left alone is no output, unless the baseline has it.
rj_outputs_of() {
    local line
    rj_stamps_of "$1" | rj_freshness "$2" | while read -r line; do
        [[ $rj_staged && $line == stale* && ! -f $rj_baseline/${line#* * } ]] || printf '%s\n' "$line"
    done
}

# rj_report TEXT
# Its first word is `differs`, or `unfit` for what cannot become a baseline.
rj_report() {
    if ((++rj_findings <= rj_most_findings)) || [[ $1 == unfit* && ! $rj_unfit ]]; then printf '%s\n' "$1"; fi
    [[ $1 != unfit* ]] || rj_unfit=1
}

# rj_check WORK BASELINE ENVIRONMENT
rj_check() {
    local work=$1 glob line path old bytes=0 has_baseline=''
    [[ -f $work/before ]] || return
    if ! rj_find_baseline "$2"; then
        echo none
    elif [[ $rj_flaw ]]; then
        echo "none $rj_flaw"
    else
        has_baseline=1
    fi
    for glob in "${rj_globs[@]}"; do
        rj_outputs_of "$glob" "$work/before" >"$work/matches" && cat "$work/matches" >>"$work/after" || return
        [[ -s $work/matches ]] || rj_report "unfit $glob is missing: the job wrote no such file"
        ! rj_misses_a_name "$glob" || rj_report "unfit $glob matches a name with a newline, which cannot be compared"
    done
    LC_ALL=C sort -u -t ' ' -k 3 <"$work/after" >"$work/matches" || return
    while read -r line; do
        path=${line#* * } line=${line%" $path"}
        bytes=$((bytes + ${line#* }))
        printf './%s\n' "$path" >&3 || return
        old=$rj_baseline/$path
        if [[ $line == stale* ]]; then
            rj_report "unfit $path is from before this attempt, which did not write it"
        elif [[ ! -r $path ]]; then
            rj_report "unfit $path cannot be read"
        elif [[ $path == "$rj_marker" ]]; then
            rj_report "unfit $path has the name of the file that marks a baseline"
        elif [[ $has_baseline && -f $old ]]; then
            rj_check_file "$old" "$path" "$3" </dev/null 3>&-
        else
            [[ ! $has_baseline ]] || rj_report "differs $path is new: the baseline has no such file"
            [[ ! $rj_rtol ]] || rj_check_file "./$path" "$path" </dev/null # This finds a NaN.
        fi
    done <"$work/matches" 3>"$work/names"
    [[ ! $has_baseline ]] || rj_check_missing "$work" || return
    ((rj_findings <= rj_most_findings)) || echo "more $((rj_findings - rj_most_findings))"
    if [[ $rj_unfit || ($has_baseline && $rj_findings == 0) ]]; then
        rm -rf "$work"
        echo end
    else
        rj_keep_for_accept "$work" "$bytes"
    fi
}

# rj_check_missing WORK
rj_check_missing() {
    local path
    rj_baseline_files >"$1/expected" || rj_report 'unfit not all of the baseline can be read'
    awk 'FILENAME == ARGV[1] { found[$0]; next } !($0 in found)' "$1/names" "$1/expected" >"$1/missing" || return
    while read -r path; do
        rj_report "differs ${path#./} is missing: the baseline has it, and \`compare\` did not find it"
    done <"$1/missing"
}

# rj_check_file OLD NAME [ENVIRONMENT]
rj_check_file() {
    local old=$1 new=./$2 said
    if [[ ! -r $old ]]; then
        said='unfit has a baseline that cannot be read'
    elif ((${#rj_command[@]})); then
        said=$(rj_run_command "$old" "$PWD/$2" "$3")
    elif [[ $rj_rtol ]] && rj_is_text "$new" && rj_is_text "$old"; then
        said=$(rj_first_difference "$old" "$new" "$rj_rtol" "$rj_atol") || said=''
    elif cmp -s "$old" "$new"; then
        said=same
    else
        said=$(rj_describe_bytes "$old" "$new")
    fi
    case $said in
    same) ;;
    differs\ * | unfit\ *) rj_report "${said%% *} $2 ${said#* }" ;;
    *) rj_report "unfit $2 could not be compared: awk or cmp failed" ;;
    esac
}

# Not every awk reads past a NUL.
rj_is_text() {
    [[ $(LC_ALL=C tr -cd '\000' <"$1" | head -c 1 | wc -c) -eq 0 ]]
}

# rj_describe_bytes OLD NEW
rj_describe_bytes() {
    local said='' byte
    if rj_is_text "$1" && rj_is_text "$2"; then said=$(rj_first_difference "$1" "$2"); fi
    if [[ $said == differs* ]]; then
        printf '%s\n' "$said"
    elif byte=$(cmp -l "$1" "$2" 2>/dev/null | awk '{ print $1; exit }'); [[ $byte ]]; then
        echo "differs differs in byte $byte"
    elif (($(wc -c <"$1") != $(wc -c <"$2"))); then
        echo "differs has $(($(wc -c <"$2"))) bytes, and the baseline has $(($(wc -c <"$1")))"
    fi
}

# rj_run_command OLD NEW ENVIRONMENT
# The command gets the variables that the job had after its `setup`. The first lines of its output are shown.
rj_run_command() {
    local said code program=${rj_command[0]}
    said=$( (rj_exec_command "$@") 2>&1 | LC_ALL=C awk 'NF && ++n <= 10 { print "  " substr($0, 1, 200) }')
    code=$?
    if ((code == 0)); then
        echo same
    elif ((code == 126 || code == 127)); then
        printf 'unfit could not be compared: %s could not be started\n%s\n' "$program" "$said"
    elif ((code > 128 && code < 160)); then
        printf 'unfit could not be compared: %s was killed by signal %s\n%s\n' "$program" $((code - 128)) "$said"
    else
        printf 'differs differs, says %s with exit code %s\n%s\n' "$program" "$code" "$said"
    fi
}

# A program that is named by its path need not have been staged.
rj_exec_command() {
    # shellcheck source=/dev/null
    source "$3" 2>/dev/null
    if [[ ${rj_command[0]} == [!/]*/* && ! -e ${rj_command[0]} && -e ${RUNJOBS_SOURCE_DIR-.}/${rj_command[0]} ]]; then
        rj_command[0]=$RUNJOBS_SOURCE_DIR/${rj_command[0]}
    fi
    exec /usr/bin/env "${rj_command[@]}" "$1" "$2"
}

# rj_keep_for_accept WORK BYTES
# The report's last line has a checksum of all the files, by which the results of two jobs can be told apart.
rj_keep_for_accept() {
    local all
    rj_target=$1/copies
    if (($2 <= rj_most_bytes)) && rj_make_target && rj_copy_files <"$1/names"; then
        cd "$rj_target" || return
    else
        rm -rf "$rj_target"
    fi
    rj_checksums <"$1/names" >"$1/checksums" && all=$(cksum <"$1/checksums") && echo "end ${all%%[!0-9]*}"
}
