# shellcheck shell=bash
# Has ctest run one test, whose program did not exist when the tests were listed. The list then lacks its command.
#
# It takes shell text that defines rj_prepare, and then ctest's command. It leaves stdout and stderr as test.sh does.
set +eu
rj_verdict() {
    printf 'runjobs: %s\n' "$1" >&2
    exit 125
}
eval "$1"
shift
rj_prepare
# The test's own lines all begin with its number and a colon. `cut` keeps a very long one out of memory.
{
    result=$("$@" 2>&1 3>&- | tee -a /dev/fd/3 | cut -b 1-4000 | grep -aE '^ *[0-9]+/[0-9]+ Test +#' | tail -n 1)
} 3>&1
case $result in
*'   Passed '*' sec') exit 0 ;;
*'***Skipped '*) rj_verdict 'Skipped' ;;
*'***Timeout '*) rj_verdict 'Timeout' ;;
*'***Exception'*) rj_verdict 'Exception' ;;
*'***Failed '*) exit 1 ;;
*) rj_verdict 'Not Run: ctest could not start it, even after the tests that it depends on' ;;
esac
