# Comes before test.sh for a test whose limit the wrapper cannot keep: one with a fraction of a second,
# with TIMEOUT_AFTER_MATCH or TIMEOUT_SIGNAL_NAME, or in a job whose `setup` must not count.
# shellcheck shell=bash disable=SC2154,SC2317
rj_limit='' rj_limit_after_match='' rj_pattern='' rj_signal='' rj_grace=''

# A line on its input starts the second limit.
rj_clock() {
    for limit in "$rj_limit" "$rj_limit_after_match"; do
        TMOUT=0 read -r ${limit:+-t "$limit"} && continue
        [ $? -le 128 ] || kill -s URG $$
        return
    done
}

# rj_grace counts tenths of a second.
rj_stop_test() {
    if [ -n "$rj_signal" ] && kill -s "$rj_signal" "$rj_test"; then
        while [ $((rj_grace--)) -gt 0 ] && kill -s 0 "$rj_test"; do sleep 0.1; done
    fi
    kill -s KILL -- "-$rj_test"
    sleep 0.1 # for the last of its output
    kill "$rj_reader"
    wait "$rj_test" "$rj_reader"
} 2>/dev/null

# The pattern sees the last 16 KiB or more. Once the start is dropped, a mark keeps `^` from matching.
rj_copy_until_match() {
    local LC_ALL=C TMOUT=0 line recent=''
    while IFS='' read -r -n 4096 line; do
        if [ ${#line} = 4096 ]; then
            printf %s "$line"
            recent+=$line
        else
            printf '%s\n' "$line"
            recent+=${line%$'\r'}$'\n'
        fi
        [[ $recent =~ $rj_pattern ]] && echo >&4 && return
        [ ${#recent} -lt 20480 ] || recent=$'\001'${recent: -16384}
    done
    printf %s "$line"
}

rj_watch() {
    trap 'rj_stop_test; rj_verdict Timeout' URG
    exec 4> >(rj_clock >/dev/null 2>&1 3<&-)
    {
        [ -z "$rj_pattern" ] || rj_copy_until_match
        exec cat
    } <&3 &
    rj_reader=$!
    wait "$rj_reader"
}
