# The functions that run git for a leaf. They are loaded together with those of leaf.sh.

# DIR URL REF MIRROR. Prints the commit last. The leaves of a pod share MIRROR, so that only the
# first downloads the repository's history.
leaf_checkout() {
  leaf_enter "$1" checkout && mkdir -p "${4%/*}" || exit
  ref=refs/leaves/${1##*/}
  export GIT_ALLOW_PROTOCOL=http:https
  {
    flock 9 || exit
    if [ ! -d "$4" ]; then
      git clone -q --bare -c gc.auto=0 -- "$2" "$TMPDIR/mirror" && mv "$TMPDIR/mirror" "$4" || exit
    fi
    git -C "$4" fetch -q --prune -- "$2" '+refs/heads/*:refs/heads/*' "+$3:$ref" || exit
    commit=$(git -C "$4" rev-parse --verify "$ref^{commit}") || exit
    git -C "$4" update-ref "refs/fetched/$commit" "$commit" && git -C "$4" update-ref -d "$ref" || exit
    GIT_ALLOW_PROTOCOL=file git clone -q --shared --no-checkout "$4" . || exit
  } 9>"$4.lock"
  git remote set-url origin "$2" && git checkout -q --detach "$commit" || exit
  printf '[user]\nname = promote\nemail = promote@localhost\n' >"$HOME/.gitconfig"
  echo "$commit"
}

# DIR COMMIT BYTES [binary] [CONTEXT]. Prints how the working tree differs from COMMIT, committed or not.
leaf_patch() {
  leaf_enter "$1" patch || exit
  export GIT_DIR="$1/work/.git"
  [ -z "$4" ] || echo '* -diff' >"$GIT_DIR/info/attributes"
  rm -f "$GIT_DIR/index.lock"
  problem=$(git add -A 2>&1 && git diff-index --cached --binary "-U${5:-3}" "$2" 2>&1 >"$1/run/patch") ||
    { echo "$problem" && exit 1; }
  head -c "$3" "$1/run/patch"
}

# DIR DIVIDER BYTES TEXT..., with the ids of blobs on stdin. For each blob it prints DIVIDER and then
# the texts that it holds, and DIVIDER once more if all went well. Without NULs, UTF-16 is found too.
leaf_scan() {
  leaf_enter "$1" patch || exit
  texts=$1/run/texts divider=$2 bytes=$3
  shift 3
  printf '%s\n' "$divider" "$@" >"$texts" || exit
  export LC_ALL=C
  { git --git-dir=.git cat-file "--batch=$divider" && echo "$divider"; } |
    tr -d '\000' | grep -aoF -f "$texts" | head -c "$bytes"
}
