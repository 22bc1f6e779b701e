#!/usr/bin/env bash
# A leaf has this as DIR/layout/shell. Claude Code starts hooks, stdio servers and the Bash tool's
# commands through it: as `shell COMMAND`, or as `shell --exec PROGRAM [ARG...]`.
# It makes up for the project's configuration being in DIR/project, and not in the checkout, DIR/work.

dir=${0%/layout/shell}
# The project's scripts that hooks and servers run, one path a line. Both folders have a copy of each.
scripts=$dir/layout/scripts

# The Bash tool ends each command by noting its working directory. What the model wrote stays as it is.
[[ $1 != *' && pwd -P >| '* ]] || exec "${SHELL:-bash}" -c "$1"

export CLAUDE_PROJECT_DIR=$dir/work
# Python would cache a hook's modules beside them, and so in the leaf's patch.
export PYTHONDONTWRITEBYTECODE=1
[[ ! . -ef $dir/project ]] || cd "$dir/work" || exit

# Whether the checkout has lost a script, or has another in its place, as after a change of branch.
has_other_scripts() {
  while IFS= read -r path; do
    [[ -e $dir/work/$path ]] || return 0
    [[ ! $dir/work/$path -nt $scripts ]] || cmp -s "$dir/work/$path" "$dir/project/$path" ||
      is_own_state "$path" || return 0
  done <"$scripts"
  return 1
}

# PATH. Whether a changed file is data that git did not put there, such as a counter that a hook keeps.
# That hook could not go on writing it beside the read-only copy of its script.
is_own_state() {
  [[ ! -x $dir/project/$1 && $1 =~ \.(json|txt|csv|md|ya?ml)$ ]] &&
    ! git -C "$dir/work" cat-file blob "HEAD:$1" 2>/dev/null | cmp -s - "$dir/work/$1"
}

# TEXT FOLDER. Prints TEXT, with each script's path leading to DIR/FOLDER from any working directory.
point_at() {
  local names before="[[:space:]\"'=;&|(]" after="([[:space:]\"';&|)<>]|\$)"
  names=$(sed 's/[][\.*^$+?(){}|#]/\\&/g' "$scripts" | paste -sd '|')
  printf '%s\n' "$1" | sed -E \
    -e "s#((PROJECT_DIR[^/ ]*|/work\"?)/)($names)$after#\1../$2/\3\4#g" \
    -e "s#\\\$\(git rev-parse --show-toplevel[^)]*\)(\"?/)($names)$after#$dir/$2\1\2\3#g" \
    -e "s#(^|$before)(\./)?($names)$after#\1$dir/$2/\3\4#g"
}

folder=
if [[ -s $scripts ]]; then
  [[ . -ef $dir/work ]] || folder=work
  ! has_other_scripts || folder=project
fi
if [[ -n $folder ]]; then
  words=()
  for word; do words+=("$(point_at "$word" "$folder")"); done
  set -- "${words[@]}"
fi

[[ $1 != --exec ]] || exec "${@:2}"
# Hooks are written for `sh`, which is bash on macOS and often dash on Linux. This runs both kinds.
exec bash -O xpg_echo -c "$1" sh
