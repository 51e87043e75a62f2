# bash breaks words at = and :, so they are read afresh from the line.
_decant() {
    local line=${COMP_LINE:0:COMP_POINT} words value
    # shellcheck disable=SC2162 # A backslash is to escape a space.
    read -a words <<<"$line"
    [[ $line == *[^\\]' ' ]] && words+=('')
    local whole=${words[${#words[@]}-1]#-*=}
    local kept=${whole%"${2//\\/}"}
    COMPREPLY=()
    while IFS=$'\t' read -r value _; do
        [[ $value == :4 ]] || COMPREPLY+=("$(printf %q "${value#"$kept"}")")
    done < <(decant __complete "${words[@]:1}" 2>/dev/null)
    [[ ${COMPREPLY[0]-} != */ ]] || compopt -o nospace 2>/dev/null
}
complete -F _decant decant
