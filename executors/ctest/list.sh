# shellcheck shell=bash
# Lists a build folder's tests.
#
# It takes the build folder or the source folder, the text of preset.cmake or an empty word, and the arguments
# that arguments.py has for it. It leaves ctest's own list on stdout. What that list lacks comes first, on lines that
# begin with "runjobs: ". In those, the character 1 stands for a newline.
set +eu
tell() {
    printf 'runjobs: %s %s\n' "$1" "${2//$'\n'/$'\001'}"
}
refuse() {
    tell error "${1//$'\n'/ }"
    exit 0
}
need_scratch() {
    [ -n "$scratch" ] || scratch=$(mktemp -d) || refuse "no temporary folder could be made on $(uname -n)"
    trap 'rm -rf "$scratch"' EXIT
}
enter() {
    local folder=$1
    case $folder in \~ | \~/*) folder=$HOME${folder#\~} ;; esac
    CDPATH='' cd -- "$folder" 2>/dev/null || refuse "there is no folder $folder in $PWD"
}
has_presets() {
    [[ -e CMakePresets.json || -e CMakeUserPresets.json ]]
}
setting() {
    sed -n "s/^$1: *//p" "$settings" | tail -n 1
}
sort_arguments() {
    choosing=() dashboard=()
    while (($#)); do
        case $1 in
        -U | --union | --rerun-failed) choosing+=("$1") ;;
        --dry-run) only_listing=1 ;;
        --stop-on-failure | --schedule-random | -F) ;;
        *)
            case $1 in
            --preset) preset=$2 ;;
            --test-dir) test_dir=$2 ;;
            --resource-spec-file) resources=$2 ;;
            --output-junit) junit=$2 ;;
            -T) has_dashboard=1 ;;
            -M | --group | --overwrite) dashboard+=("$1" "$2") ;;
            -[CRELIF]* | --*-regex | --*-exclude* | --tests-information | --*-from-file) choosing+=("$1" "$2") ;;
            esac
            shift
            ;;
        esac
        shift
    done
}
scratch='' preset='' test_dir='' resources='' junit='' has_dashboard='' only_listing='' build=. last=''
start=$PWD preset_script=$2
enter "$1"
shift 2
sort_arguments "$@"
# A build folder that is named beside these arguments holds the tests, and is not where ctest would be started.
if [[ $preset$test_dir && -e CTestTestfile.cmake ]] && ! has_presets; then
    set -- --test-dir "$PWD" "$@"
    sort_arguments "$@"
    source=$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' CMakeCache.txt 2>/dev/null)
    enter "$start"
    [[ ! $preset ]] || has_presets || enter "${source:-.}"
fi
ctest=$(command -v ctest)

if [ -n "$preset" ]; then
    [ -x "$ctest" ] || refuse "there is no ctest on $(uname -n); load CMake in \`setup\`"
    said=$("$ctest" --list-presets 2>&1) || refuse "$said"
    [[ $said$'\n' == *$'\n'"  \"$preset\""[$' \n']* ]] ||
        refuse "$PWD has no test preset $preset that can be used here. ${said:-It has none.}"
    need_scratch
    printf %s "$preset_script" >"$scratch/preset.cmake"
    said=$(rj_preset=$preset rj_source=$PWD rj_scratch=$scratch "$ctest" -S "$scratch/preset.cmake" 2>&1) ||
        refuse "the preset $preset could not be read: $said"
    preset_words=()
    eval "$(<"$scratch/preset")"
    if [ -s "$scratch/variables" ]; then
        tell environment "export$(<"$scratch/variables")"
        eval "export$(<"$scratch/variables")"
    fi
    for word in "${preset_words[@]}"; do tell preset "$word"; done
    sort_arguments "${preset_words[@]}" "$@"
fi
enter "${test_dir:-${build:-.}}"
case $junit in '' | /*) ;; *) junit=$PWD/$junit ;; esac
# An earlier run's report must not pass for this one's.
[[ $only_listing || ! -f $junit || -h $junit ]] || rm -f "$junit"
[ -e CTestTestfile.cmake ] || [ -e DartTestfile.txt ] ||
    refuse "$PWD has no CTestTestfile.cmake, so it is no CMake build folder, or its project lacks enable_testing()"
[ -n "$ctest" ] || ctest=$(sed -n 's/^CMAKE_CTEST_COMMAND:INTERNAL=//p' CMakeCache.txt 2>/dev/null)
[ -x "$ctest" ] || refuse "there is no ctest on $(uname -n); load CMake in \`setup\`"

tell folder "$PWD"
tell program "$ctest"
version=$("$ctest" --version | sed -n 's/^ctest[0-9]* version //p')
tell version "$version"
settings=/dev/null
for file in DartConfiguration.tcl CTestConfiguration.ini; do
    [ ! -e $file ] || settings=$file
done
timeout=$(setting TimeOut)
for word in "${dashboard[@]}"; do [[ $word != TimeOut=* ]] || timeout=${word#*=}; done
tell timeout "$timeout"
[ -n "$resources" ] ||
    resources=$(sed -n 's/^set(CTEST_RESOURCE_SPEC_FILE "\(.*\)")$/\1/p' CTestTestfile.cmake 2>/dev/null)
if [ -n "$resources" ]; then
    [ -r "$resources" ] || refuse "the resource file $resources cannot be read from $PWD"
    tell resources "$(tr -d '\r\n' <"$resources")"
fi
# Before 4.0 the list leaves these properties out. Since then it leaves out those whose values are not valid.
case $version in 3.2[7-9].* | 3.3[01].* | [4-9].*)
    awk 'function walk(folder,   file, line, below, count, n) {
            file = folder "/CTestTestfile.cmake"
            while (!(file in seen) && (getline line <file) > 0)
                if (sub(/^subdirs\("?/, "", line) && sub(/"?\)$/, "", line))
                    below[++count] = line ~ /^\// ? line : folder "/" line
                else if (line ~ /GENERATED_RESOURCE_SPEC_FILE|TIMEOUT_SIGNAL_/) print "runjobs: unlisted " line
            close(file)
            seen[file] = 1
            for (n = 1; n <= count; n++) walk(below[n])
        }
        BEGIN { walk(".") }'
    ;;
esac

if [[ $junit$has_dashboard ]]; then
    tell junit "$junit"
    tell build_name "$(setting BuildName)"
    tell source "$(setting SourceDirectory)"
fi
# ctest itself chooses the tag and describes the site, for a folder that has the same settings and no tests.
if [[ $has_dashboard ]]; then
    need_scratch
    mkdir -p "$scratch/empty/Testing"
    grep -av '^BuildDirectory:' "$settings" >"$scratch/empty/DartConfiguration.tcl"
    [ ! -e Testing/TAG ] || cat Testing/TAG >"$scratch/empty/Testing/TAG"
    said=$(cd "$scratch/empty" && : >CTestTestfile.cmake && "$ctest" "${dashboard[@]}" -T test 2>&1)
    tag=$(head -n 1 "$scratch/empty/Testing/TAG" 2>/dev/null)
    [ -e "$scratch/empty/Testing/$tag/Test.xml" ] || refuse "ctest could not start a dashboard: $said"
    tell tag "$(<"$scratch/empty/Testing/TAG")"
    tell site "$(sed '/<Testing>/,$d' "$scratch/empty/Testing/$tag/Test.xml")"
    [[ $only_listing ]] || rm -f "Testing/$tag/Test.xml"
fi
set -- "${choosing[@]}"

# ctest runs a suite's custom commands even to list its tests. So ctest is asked what they are, and then
# lists the tests from a folder that has the same settings without those commands.
if [ -e CTestCustom.cmake ] || [ -e CTestCustom.ctest ]; then
    need_scratch
    cat >"$scratch/custom.cmake" <<'END'
set(CTEST_RUN_CURRENT_SCRIPT 0)
ctest_read_custom_files("$ENV{rj_build}")
string(ASCII 1 rj_newline)
foreach(rj_when PRE_TEST POST_TEST)
  foreach(rj_command IN LISTS CTEST_CUSTOM_${rj_when})
    string(REPLACE "\n" "${rj_newline}" rj_command "${rj_command}")
    message("runjobs: ${rj_when} ${rj_command}")
  endforeach()
endforeach()
message("runjobs: passed_size ${CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE}")
message("runjobs: failed_size ${CTEST_CUSTOM_MAXIMUM_FAILED_TEST_OUTPUT_SIZE}")
message("runjobs: truncation ${CTEST_CUSTOM_TEST_OUTPUT_TRUNCATION}")
if(CTEST_CUSTOM_PRE_TEST MATCHES "." OR CTEST_CUSTOM_POST_TEST MATCHES ".")
  set(rj_quiet "$ENV{rj_build}/Testing/Temporary/runjobs")
  file(WRITE "${rj_quiet}/tests.$ENV{rj_id}" "subdirs([====[$ENV{rj_build}]====])")
  file(WRITE "${rj_quiet}/custom.$ENV{rj_id}" "set(CTEST_CUSTOM_TESTS_IGNORE [====[${CTEST_CUSTOM_TESTS_IGNORE}]====])")
  file(RENAME "${rj_quiet}/tests.$ENV{rj_id}" "${rj_quiet}/CTestTestfile.cmake")
  file(RENAME "${rj_quiet}/custom.$ENV{rj_id}" "${rj_quiet}/CTestCustom.cmake")
  message("runjobs: quiet ${rj_quiet}")
endif()
END
    custom=$(rj_build=$PWD rj_id=${scratch##*/} "$ctest" -S "$scratch/custom.cmake" 2>&1) ||
        refuse "the CTestCustom file in $PWD could not be read: $custom"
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
"$ctest" --show-only=json-v1 "$@"
