# The functions that run git for a leaf. They are loaded together with leaf.sh, mirror.sh and spare.sh.

# DIR URL REF SPARE FINGERPRINT MIRROR VOLUME_KIB OTHERS. SPARE is empty unless the pod has been making
# a spare tree for this leaf. The last line has the commit, and then that of the default branch.
leaf_checkout() {
  leaf_enter "$1" checkout || exit
  url=$2 ref=$3 spare=$4 fingerprint=$5 spare_commit= waited=
  shift 5
  export GIT_ALLOW_PROTOCOL=http:https
  {
    flock -n 9 || { waited=yes && flock 9; } || exit
    if stock_is_intact "$1" "$fingerprint"; then
      git_clone "$url" "$ref" --reference "$1" || exit
      [ -z "$spare" ] || spare_commit=$(spare_await "$spare")
      mirror_detach "${spare_commit:+$spare}" "$@" || exit
    else
      git_clone "$url" "$ref" || exit
      # Another leaf in the pod may just have saved it, and only that one has the fingerprint.
      [ -n "$waited" ] || mirror_save "$@"
    fi
  } 9>>"$1.lock"
  commit=$(git rev-parse --verify 'refs/promote/start^{commit}') || exit
  if [ -n "$spare_commit" ] && spare_fits "$spare_commit" "$commit"; then
    spare_take "$spare" "$spare_commit" "$commit" && stock_delete "$spare" || exit
  else
    [ -z "$spare" ] || { spare_await "$spare" >/dev/null && stock_delete "$spare"; } || exit
    git_in_parallel checkout -q --detach "$commit" || exit
  fi
  [ "$spare_commit" = "$commit" ] || stock_make_way "${1%/*}" "$2"
  git update-ref -d refs/promote/start || exit
  printf '[user]\nname = promote\nemail = promote@localhost\n' >"$HOME/.gitconfig"
  echo "$commit $(git rev-parse --quiet --verify refs/remotes/origin/HEAD)"
}

# ARG... Git's own choice would be a process for each core of the node, whatever the pod's limits.
git_in_parallel() {
  git -c checkout.workers=4 "$@"
}

# URL REF [--reference MIRROR]. REF need not be a branch or a tag, and comes over the same connection.
git_clone() {
  git -c "remote.origin.fetch=+$2:refs/promote/start" clone -q --no-checkout ${3:+"$3" "$4"} -- "$1" . || return
  # If REF names the default branch, git has origin/HEAD lead to our own ref, which does not stay.
  [ "$2" != HEAD ] && [ "$(git symbolic-ref -q refs/remotes/origin/HEAD)" = refs/promote/start ] || return 0
  branch=$(git symbolic-ref HEAD) &&
    git symbolic-ref refs/remotes/origin/HEAD "refs/remotes/origin/${branch#refs/heads/}"
}

# DIR FOLDER BYTES INDEX ARG... Runs git in FOLDER, with its usual index if INDEX is empty. Prints the
# first BYTES of its output or, if it fails, the end of its complaint.
leaf_git() {
  out=$1/run/git bytes=$3
  leaf_enter "$1" patch && cd "$2" || exit
  [ -z "$4" ] || export GIT_INDEX_FILE="$4"
  # A git that was killed with its tool call leaves this behind.
  [ ! -e .git/index.lock ] || rm -f .git/index.lock
  shift 4
  git "$@" >"$out" 2>"$out.err" || { tail -n 10 "$out.err" | head -c 4096 && exit 1; }
  [ ! -s "$out" ] || head -c "$bytes" "$out"
}

# DIR GIT_DIR DIVIDER BYTES TEXT..., with the ids of blobs on stdin. For each blob it prints DIVIDER and then
# the texts that it holds, and DIVIDER once more if all went well. Without NULs, UTF-16 is found too.
leaf_scan() {
  leaf_enter "$1" patch || exit
  texts=$1/run/texts repository=$2 divider=$3 bytes=$4
  shift 4
  printf '%s\n' "$divider" "$@" >"$texts" || exit
  export LC_ALL=C
  { git "--git-dir=$repository" cat-file "--batch=$divider" && echo "$divider"; } |
    tr -d '\000' | grep -aoF -f "$texts" | head -c "$bytes"
}

# DIR BYTES [PATH...]. Reads files of the default branch: without a PATH, those that are named like
# instruction files. Prints the paths, an empty line, and then git's answer for each, up to BYTES.
leaf_read_default_branch() {
  leaf_enter "$1" instructions || exit
  # In full, since a tag could have the name origin/HEAD.
  branch=refs/remotes/origin/HEAD list=$1/run/instructions bytes=$2
  shift 2
  if [ $# -gt 0 ]; then
    printf '%s\n' "$@"
  else
    # An empty repository has no default branch.
    git -c core.quotePath=false ls-tree -r --name-only "$branch" 2>/dev/null |
      grep -aE '(^|/)((CLAUDE|CLAUDE\.local|AGENTS)\.md|\.claude/rules/.*\.md)$'
  fi >"$list"
  [ -s "$list" ] || exit 0
  sed "s|^|$branch:|" "$list" | git cat-file --batch --follow-symlinks >"$list.out" || exit
  echo | cat "$list" - "$list.out" | head -c "$bytes"
}
