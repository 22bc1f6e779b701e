# The functions around a pool's set-up command. DIR is the leaf's own directory. CACHES is an entry of
# the pod's stock, and stock.sh explains VOLUME_KIB and OTHERS.

# DIR CACHES FINGERPRINT. Gives the leaf's home a copy, which goes with the leaf.
setup_restore_caches() {
  stock_is_intact "$2" "$3" && cp -a "$2/." "$1/home/"
}

# DIR CACHES VOLUME_KIB OTHERS PATH..., with paths in the home. Prints the fingerprint.
setup_save_caches() {
  home=$1/home caches=$2 volume=$3 others=$4
  shift 4
  stock_save "$caches" "$volume" "$others" "$home" "$@"
}

# DIR. Notes what the checkout is like, with any patches that it starts with.
setup_before() {
  leaf_enter "$1" setup && notes=$1/run/setup || exit
  cp -p .git/index "$notes.index" && cp -p .git/index "$notes.tracked" &&
    git ls-files -z --deleted >"$notes.deleted" && GIT_INDEX_FILE=$notes.tracked git add --update
}

# DIR. Undoes the command's changes to tracked files, and prints their paths with a NUL after each.
setup_after() {
  leaf_enter "$1" setup && notes=$1/run/setup && cp -p "$notes.index" .git/index || exit
  export GIT_INDEX_FILE="$notes.tracked"
  xargs -0 -r rm -f -- <"$notes.deleted" &&
    git diff -z --name-only --no-renames --ignore-submodules >"$notes.changed" 2>/dev/null &&
    git checkout-index --force -z --stdin <"$notes.changed" && cat "$notes.changed"
}

# DIR, with lines for .git/info/exclude on stdin.
setup_hide() {
  mkdir -p "$1/work/.git/info" && cat >>"$1/work/.git/info/exclude" && : >"$1/run/setup.ended"
}

# DIR, with paths on stdin that start with ./ and end with a NUL. Prints some of the files at or below
# them that have changed since setup_hide.
setup_changed_products() {
  cd "$1/work" || exit
  xargs -0 sh -c 'find "$@" -type f -newer "$0" 2>/dev/null' "$1/run/setup.ended" | head -n 1000
}
