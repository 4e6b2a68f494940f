# Usage: bash -c THIS COPY PATH...
# Prints "shared" once the repository's index is marked, or the index's path once COPY is marked in
# its place. If none of the paths is tracked, it prints nothing.
set -o pipefail
trap '' PIPE
copy=$0

git() {
    timeout -s KILL 20 git --literal-pathspecs \
        -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.splitIndex=false "$@" 9<&-
}
# The files under some paths that have the mark (S) or lack it (H).
files() {
    git ls-files -zt -- "${@:2}" | while IFS= read -rd '' entry; do
        if [[ $entry == "$1 "* ]]; then printf '%s\0' "${entry:2}"; fi
    done
}
# Another git may hold the index's lock for a moment.
patiently() {
    for _ in {1..20}; do "$@" && return; sleep 0.1; done
    return 1
}
# The list is written first, so that no mark is ever without one.
mark() {
    local list
    list=$(mktemp "$folder/deputize-hidden.XXXXXX") || return
    files H "$@" >"$list" || { rm "$list"; return 1; }
    if [[ -s $list ]]; then git update-index -z --skip-worktree --stdin <"$list"; else rm "$list"; fi
}
unmark() {
    local list paths
    for list in "$folder"/deputize-hidden.*; do
        [[ -f $list ]] || continue
        mapfile -d '' paths <"$list"
        while ((${#paths[@]})); do
            files S "${paths[@]:0:500}" | git update-index -z --no-skip-worktree --stdin || return
            paths=("${paths[@]:500}")
        done
        rm "$list"
    done
}
# Each helper holds a shared lock, so only the last to leave gets this one.
leave() {
    flock -u 9 && flock -xn 9 && patiently unmark
}

folder=$(git rev-parse --absolute-git-dir) || exit
[[ $(git ls-files -- "$@") || $(compgen -G "$folder/deputize-hidden.*") ]] || exit

if [[ -w $folder ]] && exec 9<"$folder" && flock -sw 5 9; then
    if patiently mark "$@"; then
        echo shared
        read -r _
        leave
        exit
    fi
    leave
fi
cp -p "$folder/index" "$copy" || exit
export GIT_INDEX_FILE=$copy
files H "$@" | git update-index -z --skip-worktree --stdin && echo "$folder/index"
