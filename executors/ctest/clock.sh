# shellcheck shell=bash
# Comes before test.sh for a test whose limit the wrapper cannot keep. That is one with a fraction of a second, with
# TIMEOUT_AFTER_MATCH or TIMEOUT_SIGNAL_NAME, or in a job whose `setup` must not count.
#
# It takes these settings from the test's first argument, and the test's output on descriptor 3. It leaves that
# output on stdout, and ends the script with the verdict `Timeout` if the test is late.
rj_clock_limit='' rj_clock_limit_after_match='' rj_clock_pattern='' rj_clock_signal=''
rj_clock_grace='' # in tenths of a second

# rj_watch TEST
rj_watch() {
    local test=$1 reader
    trap 'rj_stop_test "$test" "$reader"; rj_verdict Timeout' URG
    exec 4> >(rj_clock >/dev/null 2>&1 3<&-)
    {
        [[ ! $rj_clock_pattern ]] || rj_copy_until_match
        exec cat
    } <&3 &
    reader=$!
    wait "$reader"
}

# A line on its input starts the second limit.
rj_clock() {
    local limit
    for limit in "$rj_clock_limit" "$rj_clock_limit_after_match"; do
        TMOUT=0 read -r ${limit:+-t "$limit"} && continue
        (($? <= 128)) || kill -s URG $$
        return
    done
}

# rj_stop_test TEST READER
rj_stop_test() {
    local test=$1 reader=$2 tenths=$rj_clock_grace
    if [[ $rj_clock_signal ]] && kill -s "$rj_clock_signal" "$test"; then
        while ((tenths-- > 0)) && kill -s 0 "$test"; do sleep 0.1; done
    fi
    kill -s KILL -- "-$test"
    sleep 0.1 # This is for the last of its output.
    kill "$reader"
    wait "$test" "$reader"
} 2>/dev/null

# The pattern sees the last 16 KiB or more. Once the start is dropped, a mark keeps `^` from matching.
rj_copy_until_match() {
    local LC_ALL=C TMOUT=0 line recent=''
    while IFS='' read -r -n 4096 line; do
        if ((${#line} == 4096)); then
            printf %s "$line"
            recent+=$line
        else
            printf '%s\n' "$line"
            recent+=${line%$'\r'}$'\n'
        fi
        [[ $recent =~ $rj_clock_pattern ]] && echo >&4 && return
        ((${#recent} < 20480)) || recent=$'\001'${recent: -16384}
    done
    printf %s "$line"
}
