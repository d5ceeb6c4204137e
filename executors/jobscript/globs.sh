# shellcheck shell=bash
# Expands users' globs, for the programs that look at a job's files. A name that holds a newline never matches.

rj_newline=$'\n'
IFS='' # An unquoted glob is expanded, but not split.
unset CDPATH

# rj_expand GLOB
# Prints its matches in the current folder. `**/` stands for any number of folders.
# shellcheck disable=SC2086 # The glob is to be expanded.
rj_expand() {
    local glob=/$1 top folder
    case $glob in
    /.) echo . ;;
    */'**'/*)
        for top in .${glob%%/'**'/*}; do
            rj_find "$top" -name '.?*' ! -path "$top" -prune -o -type d -print
        done | while read -r folder; do rj_existing "$folder"/${glob#*/'**'/}; done
        ;;
    *) rj_existing .$glob ;;
    esac
} 2>/dev/null

rj_existing() {
    local path
    for path; do
        case $path in *"$rj_newline"* | */.. | */../* | */. | */./*) continue ;; esac
        if [[ -e $path || -h $path ]]; then printf '%s\n' "${path%/}"; fi
    done
}

# rj_find TOP EXPRESSION...
# Works as `find` does, but passes over the folders of any run, which grow with each job. rj_links may be -L.
rj_find() {
    find "${rj_links:--P}" "$1" \( -name .runjobs -o -name "*$rj_newline*" -o -type d \
        \( -name jobs -o -name records -o -name batches -o -name scripts -o -name set-aside \) \
        -exec test -f {}/../journal.jsonl \; \) -prune -o "${@:2}"
}
