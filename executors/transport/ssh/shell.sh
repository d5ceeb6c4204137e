# shellcheck shell=sh
# The far end of the remote transport: a POSIX shell that serves many calls at once on one channel.
#
#   request   ID SCRIPT_BYTES INPUT_BYTES \n script input \n      or      ID cancel \n
#   reply     MARK ID CODE STDOUT_BYTES STDERR_BYTES \n stdout stderr
#
# Each script runs in the background, with its streams in files of a private folder, so a slow one
# holds up no other. A reply is sent whole, under a lock. CODE is a return code; or `more`, for a
# piece of a stream; or `full`, if the folder ran out of room. Reply 0 comes unasked, and greets.
#
# $1 is MARK and $2 the folder's name. Names begin with _ to keep clear of the user's environment.
# Lines that hold only a comment are not sent.

_mark=$1 _name=$2
_setsid=$(command -v setsid)

# `ssh HOST COMMAND` would find what is on this PATH, which /etc/profile may have thrown away.
case :$PATH: in *:"$RUNJOBS_PATH":*) ;; *) PATH=$PATH${RUNJOBS_PATH:+:$RUNJOBS_PATH} ;; esac
unset RUNJOBS_PATH RUNJOBS_SHELL

# _take BYTES: copies that much, and reads no further.
if dd iflag=fullblock count=0 </dev/null >/dev/null 2>&1; then
    _take() { [ "$1" = 0 ] || dd iflag=fullblock bs="$1" count=1 2>/dev/null; }
else
    _take() { [ "$1" = 0 ] || dd bs=1 count="$1" 2>/dev/null; }
fi

# _tails BYTES FILE...
if tail -q -c 1 /dev/null /dev/null >/dev/null 2>&1; then
    _tails() { tail -q -c "$@"; }
else
    _tails() { _bytes=$1; shift; for _each; do tail -c "$_bytes" "$_each" || return; done; }
fi

# _put ESCAPED_DATA: always a built-in, so that `ps` never shows the data. mksh has no printf.
if [ "$(command -v printf)" = printf ]; then
    _put() { printf %b "$1"; }
else
    _put() { print -n -- "$1"; }
fi

# --- What scripts call. Each has a subshell of its own, and $_call begins the names of its files.

# _run COMMAND...: where there is setsid, a cancel ends its children too.
_run() {
    case $1 in
        */*) [ -f "$1" ] && [ -x "$1" ] ;;
        *) command -v -- "$1" >/dev/null ;;
    esac || { printf '%s: no such command\n' "$1" >&2; exit 127; }
    exec ${_setsid:+"$_setsid"} "$@" 7>&- 8>&- &
    echo $! >"$_call.pid"
    [ -e "$_call.sh" ] || _kill "$_call.pid"
    wait $! 2>/dev/null
}

# _start LABEL ESCAPED_SCRIPT
_start() {
    _label=$1 _text=$2
    if command -v bash >/dev/null; then set -- bash --posix -p; else set -- /bin/sh; fi
    _put "$_text" | "${_setsid:-nohup}" "$@" -s "$_label" 7>&- 8>&- &
}

# _folders FOLDER...
_folders() {
    for _each; do [ -d "$_each" ] || { mkdir -p "$@" || exit; return; }; done
}

# _write FILE ESCAPED_DATA: dash calls every failure an I/O error, so cat is asked for the cause.
_write() {
    { _put "$2" >|"$1"; } 2>/dev/null || _put "$2" | cat >|"$1" || { printf '%s\n' "$1" >&2; exit 1; }
}

# _write_once FILE MODE ESCAPED_DATA
_write_once() {
    [ ! -s "$1" ] || return 0
    _write "$1.$$-$_id" "$3"
    chmod "$2" "$1.$$-$_id" && mv -f "$1.$$-$_id" "$1" || exit
}

# _create FILE ESCAPED_DATA: prints 1 if it made the file, and 0 if it was there.
_create() {
    set -C
    if { true >"$1"; } 2>/dev/null; then
        _write "$@"; echo 1
    elif [ -e "$1" ] || [ -h "$1" ]; then
        echo 0
    else
        true >"$1" || exit
        _write "$@"; echo 1
    fi
}

# _collect BYTES TAG FOLDER /NAME/NAME/: prints batches of `TAG/NAME/NAME` and those files' tails,
# each followed by the contents of $_call.gap. Names that are not in the listing cost nothing.
_collect() {
    _tail=$1 _tag=$2 _wanted=$4
    { cd "$3" 2>/dev/null && [ -r . ]; } || { [ ! -d "$3" ] || ls "$3/." >/dev/null || exit; return 0; }
    set --
    _found=
    case $_wanted in */.*) _hidden='.*' ;; *) _hidden= ;; esac
    for _file in * $_hidden; do
        case $_wanted in */"$_file"/*) [ -f "$_file" ] || continue ;; *) continue ;; esac
        _found=$_found/$_file
        set -- "$@" "./$_file" "$_call.gap"
        [ $# -lt 400 ] || { _batch "$@"; set --; }
    done
    [ $# = 0 ] || _batch "$@"
}

_batch() {
    printf %s "$_tag$_found"
    _found=
    _tails "$_tail" "$_call.gap" "$@" || exit
}

# _pack TAR_FLAGS PATH...: streams those that exist, as one tar archive or several in a row.
_pack() {
    _flags=$1
    shift
    for _each; do
        case $_each/ in */../* | ./*/./* | ././*) continue ;; esac
        if [ -e "$_each" ] || [ -h "$_each" ]; then printf '%s\000' "$_each"; fi
    done >"$_call.list"
    [ -s "$_call.list" ] || return 0
    TAR_OPTIONS=--no-unquote COPYFILE_DISABLE=1 xargs -0 tar "$_flags" - <"$_call.list" | while :; do
        dd bs=16384 count=32 >"$_call.piece" 2>/dev/null && [ -e "$_call.sh" ] || exit
        [ -s "$_call.piece" ] || break
        _reply more "$_call.piece" /dev/null
    done
}

# --- The server. Descriptor 7 is the channel, and 8 a pipe that holds one line while the lock is free.

# _reply CODE STDOUT STDERR: a broken channel must not kill the holder of the lock.
_reply() {
    trap '' PIPE
    _out=0 _err=0
    [ ! -s "$2" ] || _out=$(wc -c <"$2") || return
    [ ! -s "$3" ] || _err=$(wc -c <"$3") || return
    read -r _free <&8
    { echo "$_mark $_id $1 $_out $_err"; [ "$_out$_err" = 00 ] || cat "$2" "$3"; } >&7
    echo >&8
}

_serve() {
    # shellcheck source=/dev/null
    (. "$_call.sh") <"$_call.in" >"$_call.out" 2>"$_call.err"
    _code=$?
    # Few commands notice that their output was lost, and half a listing must not pass for a whole one.
    echo >"$_call.room" || _code=full
    _reply "$_code" "$_call.out" "$_call.err"
    rm -f "$_call".*
}

_kill() {
    read -r _pid <"$1" && { kill -s KILL "$_pid"; kill -s KILL -- "-$_pid"; }
} 2>/dev/null

# _cancel ID: the script goes first, as `_run` looks for it once it has written the pid.
# shellcheck disable=SC2086 # The ID may be *.
_cancel() {
    rm -f "$_dir"/$1.sh
    for _each in "$_dir"/$1.pid; do _kill "$_each"; done
}

_greet() {
    unset OMP_NUM_THREADS OMP_THREAD_LIMIT
    uname -n
    _user=$(id -un) || _user=${USER:-$(id -u)}
    printf '%s\n' "$_user" "$HOME"
    nproc 2>/dev/null || getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1
    umask
    command -v bash || echo
}

# Memory comes first: a full disk should not stop a cancel.
for _dir in /dev/shm "${TMPDIR:-/tmp}" /tmp "$HOME" ''; do
    [ -n "$_dir" ] || { echo 'no room for a temporary folder in /dev/shm, /tmp or the home' >&2; exit 1; }
    _dir=$_dir/$_name
    mkdir -m 700 "$_dir" 2>/dev/null || continue
    { mkfifo "$_dir/lock" && echo >"$_dir/room"; } 2>/dev/null && break
    rm -rf "$_dir"
done
trap '_cancel "*"; rm -rf "$_dir"' EXIT
trap exit HUP TERM
exec 7>&1 8<>"$_dir/lock" >/dev/null 2>&1
echo >&8

_id=0
{ (_greet); env | cut -d= -f1; } >"$_dir/greeting"
(_reply 0 "$_dir/greeting" /dev/null)

while read -r _id _script _input; do
    [ "$_script" != cancel ] || { _cancel "$_id"; continue; }
    _call=$_dir/$_id
    # The closing newline proves that the request is whole: half a script is never run.
    _take "$_script" >"$_call.sh" && _take "$_input" >"$_call.in" && read -r _end || exit
    _serve &
    # dash remembers every job that it has not reported.
    jobs >/dev/null
done
