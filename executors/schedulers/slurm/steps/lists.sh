# shellcheck shell=bash
# Reads and writes lists such as 0-3,6, which may also hold names. The answers are in rj_list and rj_reply.

# rj_split LIST
# Sets rj_list to the items, with each range written out.
rj_split() {
    local item number
    rj_list=()
    for item in ${1//,/ }; do
        if [[ $item == *[!0-9-]* || $item != ?*-?* ]]; then
            rj_list+=("$item")
        else
            for ((number = ${item%-*}; number <= ${item#*-}; number++)); do rj_list+=("$number"); done
        fi
    done
}

# rj_join ITEM...
rj_join() {
    local IFS=,
    rj_reply="$*"
}

# rj_join_ranges NUMBER...
rj_join_ranges() {
    local number first=$1 last=$1
    rj_reply=''
    for number in "${@:2}" -1; do
        if ((number != last + 1)); then
            rj_reply+=${rj_reply:+,}$first
            ((last == first)) || rj_reply+=-$last
            first=$number
        fi
        last=$number
    done
}

# rj_without LIST OTHER_LIST
# Sets rj_list to the items that only the first has.
rj_without() {
    local item others kept=()
    rj_split "$2"
    others=" ${rj_list[*]} "
    rj_split "$1"
    [[ $2 ]] || return 0
    for item in "${rj_list[@]}"; do [[ $others == *" $item "* ]] || kept+=("$item"); done
    rj_list=("${kept[@]}")
}
