# shellcheck shell=bash
# Lists a build folder's tests.
#
# It takes the folder, the resource file or an empty word, and the arguments for ctest. It leaves ctest's own list on
# stdout. What that list lacks comes first, on lines that begin with "runjobs: ".
set +eu
refuse() {
    printf 'runjobs: error %s\n' "$1"
    exit 0
}
folder=$1 resources=$2
shift 2
last=''
case $folder in \~ | \~/*) folder=$HOME${folder#\~} ;; esac
CDPATH='' cd -- "$folder" 2>/dev/null || refuse "there is no folder $folder in $PWD"
[ -e CTestTestfile.cmake ] || [ -e DartTestfile.txt ] ||
    refuse "$PWD has no CTestTestfile.cmake, so it is no CMake build folder, or its project lacks enable_testing()"
ctest=$(command -v ctest || sed -n 's/^CMAKE_CTEST_COMMAND:INTERNAL=//p' CMakeCache.txt 2>/dev/null)
[ -x "$ctest" ] || refuse "there is no ctest on $(uname -n); load CMake in \`setup\`"

printf 'runjobs: %s\n' "folder $PWD" "program $ctest"
version=$("$ctest" --version | sed -n 's/^ctest[0-9]* version //p')
echo "runjobs: version $version"
for file in CTestConfiguration.ini DartConfiguration.tcl; do
    [ ! -e $file ] || { sed -n 's/^TimeOut: */runjobs: timeout /p' $file && break; }
done
[ -n "$resources" ] ||
    resources=$(sed -n 's/^set(CTEST_RESOURCE_SPEC_FILE "\(.*\)")$/\1/p' CTestTestfile.cmake 2>/dev/null)
if [ -n "$resources" ]; then
    [ -r "$resources" ] || refuse "the resource file $resources cannot be read from $PWD"
    printf 'runjobs: resources %s\n' "$(tr -d '\r\n' <"$resources")"
fi
case $version in 3.2[7-9].* | 3.3[01].*) # These have properties that their lists leave out.
    find . -name CTestTestfile.cmake -exec grep -Eho 'GENERATED_RESOURCE_SPEC_FILE|TIMEOUT_SIGNAL_NAME' {} + |
        sort -u | sed 's/^/runjobs: unlisted /'
    ;;
esac

# ctest runs a suite's custom commands even to list its tests. So ctest is asked what they are, and then
# lists the tests from a folder that has the same settings without those commands.
if [ -e CTestCustom.cmake ] || [ -e CTestCustom.ctest ]; then
    script=$(mktemp) || refuse "no temporary file could be made on $(uname -n)"
    cat >"$script" <<'END'
set(CTEST_RUN_CURRENT_SCRIPT 0)
ctest_read_custom_files("$ENV{rj_build}")
string(ASCII 1 rj_newline)
foreach(rj_when PRE_TEST POST_TEST)
  foreach(rj_command IN LISTS CTEST_CUSTOM_${rj_when})
    string(REPLACE "\n" "${rj_newline}" rj_command "${rj_command}")
    message("runjobs: ${rj_when} ${rj_command}")
  endforeach()
endforeach()
if(CTEST_CUSTOM_PRE_TEST MATCHES "." OR CTEST_CUSTOM_POST_TEST MATCHES ".")
  set(rj_quiet "$ENV{rj_build}/Testing/Temporary/runjobs")
  file(WRITE "${rj_quiet}/tests.$ENV{rj_id}" "subdirs([====[$ENV{rj_build}]====])")
  file(WRITE "${rj_quiet}/custom.$ENV{rj_id}" "set(CTEST_CUSTOM_TESTS_IGNORE [====[${CTEST_CUSTOM_TESTS_IGNORE}]====])")
  file(RENAME "${rj_quiet}/tests.$ENV{rj_id}" "${rj_quiet}/CTestTestfile.cmake")
  file(RENAME "${rj_quiet}/custom.$ENV{rj_id}" "${rj_quiet}/CTestCustom.cmake")
  message("runjobs: quiet ${rj_quiet}")
endif()
END
    custom=$(rj_build=$PWD rj_id=${script##*/} "$ctest" -S "$script" 2>&1)
    code=$?
    rm -f "$script"
    [ $code = 0 ] || refuse "the CTestCustom file in $PWD could not be read: ${custom//$'\n'/ }"
    printf '%s\n' "$custom" | grep -a '^runjobs: '
    if [[ $custom == *'runjobs: quiet '* ]]; then
        # What ctest would read from the build folder, it is still to read from there.
        words=()
        for word; do
            [[ $last != --*-from-file || $word == /* ]] || word=$PWD/$word
            words+=("$word") last=$word
        done
        set -- "${words[@]}"
        cd Testing/Temporary/runjobs && mkdir -p Testing/Temporary || exit
        rm -f Testing/Temporary/LastTestsFailed*
        cp -p ../LastTestsFailed* Testing/Temporary 2>/dev/null
    fi
fi

# Only this count includes the tests that lack the chosen configuration.
"$ctest" -N "$@" 2>/dev/null | sed -n 's/^Total Tests: /runjobs: total /p'
exec "$ctest" --show-only=json-v1 "$@"
