# What an eval case needs in a pod besides leaf.sh. DIR is the leaf's own directory.

# DIR, with a tar of the fixtures on stdin. Scaffolds commit, so git is told a name as Claude Code does.
evals_unpack() {
  mkdir "$1/fixtures" && tar -xof - -C "$1/fixtures" || exit
  printf '[user]\n\tname = Eval\n\temail = eval@example.invalid\n' >>"$1/home/.gitconfig"
}

# DIR
evals_remove_fixtures() {
  rm -rf "$1/fixtures"
}

# DIR. Prints ./PATH and a NUL for each file of the working directory, which the leaf may have removed.
evals_list() {
  { cd "$1/work" && find . -name .git -prune -o ! -type d -print0; } 2>/dev/null || :
}

# DIR PATH. Prints where the leaf could read PATH of a project: in a copy, or in a repository's history.
evals_find_copy() {
  cd "$1" || exit
  find work home tmp -name .claude -prune -o -name .git -prune 2>/dev/null | while IFS= read -r found; do
    top=${found%/*}
    if [ -e "$top/$2" ] || [ -n "$(git -C "$top" rev-list --all -1 -- "$2" 2>/dev/null)" ]; then
      printf '%s\n' "$top"
    fi
  done
}
