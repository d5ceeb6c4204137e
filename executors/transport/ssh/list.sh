# shellcheck shell=sh
# Describes files for the remote transport. It is sent with the call that needs it, after the setting _gap.
# shell.sh sets _call.
# Each file gets "GAP MODE BYTES MODIFIED CHANGED INODE PATH" and a newline. MODE is hexadecimal.

: "${_gap:?}" "${_call:?}"

if stat -c %s / >/dev/null 2>&1; then
    _flag=-c _format="$_gap %f %s %Y %.9Z %i %n"
else
    _flag=-f _format="$_gap %Xp %z %m %Fc %i %N"
fi

# _existing PATH...: prints those that exist, each with a NUL after it.
_existing() {
    for _each; do
        case $_each/ in ./../* | ./*/../* | ./*/./* | ././*) continue ;; esac
        if [ -e "$_each" ] || [ -h "$_each" ]; then printf '%s\000' "$_each"; fi
    done
}

# _describe_trees PATH...: each, and all that it holds. No link is followed, unless its path ends in /.
_describe_trees() {
    _existing "$@" >"$_call.list"
    # shellcheck disable=SC2016 # The shell that xargs starts expands these.
    [ ! -s "$_call.list" ] || xargs -0 sh -c \
        'f=$1 g=$2; shift 2; find "$@" -name .runjobs -prune -o -exec stat "$f" "$g" {} +' \
        sh "$_flag" "$_format" <"$_call.list"
}

# _describe_targets PATH...: each, or what it links to.
_describe_targets() {
    _existing "$@" >"$_call.list"
    [ ! -s "$_call.list" ] || xargs -0 stat -L "$_flag" "$_format" <"$_call.list"
}
