# A mirror is a pod's copy of a repository's history, which spares later leaves the download. It only
# lends objects: every checkout takes its refs from the remote, and gets objects of its own.
#
# Leaves run as the user that owns the mirrors, so MIRROR.seal vouches for MIRROR. It is a hash of when
# each file last changed, which no user can set, and of KEY, which leaves are not told.

# MIRROR KEY
mirror_fingerprint() {
  { find "$1" -exec stat -c '%n %i %z' {} + 2>&1; printf %s "$2"; } | sha256sum
}

# MIRROR KEY
mirror_is_sealed() {
  [ -f "$1.seal" ] && [ ! -L "$1.seal" ] && [ -d "$1" ] &&
    mirror_fingerprint "$1" "$2" | cmp -s - "$1.seal"
}

# MIRROR KEY MAX_COUNT MAX_KIB, in a fresh clone and with the lock on MIRROR.seal.
mirror_save() {
  size=$(mirror_size .git/objects)
  mirror_delete "$1"
  # A shallow clone would claim history that it lacks.
  [ "$size" -le "$4" ] && [ ! -e .git/shallow ] || return 0
  mirrors_trim "${1%/*}" $(($3 - 1)) $(($4 - size))
  mkdir "$1" && cp -R .git/HEAD .git/config .git/refs .git/packed-refs .git/objects "$1" &&
    mirror_fingerprint "$1" "$2" >"$1.seal"
}

# The same arguments, in a fresh clone that borrows from MIRROR. Gives the clone objects of its own.
mirror_detach() {
  if mirror_has_dropped_commits "$1"; then
    # A force push is how a leaked secret is removed. This takes only what the remote still has.
    git repack -adq && rm .git/objects/info/alternates || return
    mirror_save "$@"
  else
    downloaded=$(mirror_size .git/objects)
    # Git touches the files that it borrows, which would break the seal.
    cp -Rf "$1/objects" .git && rm .git/objects/info/alternates && touch "$1.seal" || return
    # Up to 1 MiB is cheaper to download again than the whole mirror is to write.
    [ "$downloaded" -le 1024 ] || mirror_save "$@"
  fi
  # A mirror that could not be saved costs only a download.
  return 0
}

# MIRROR, in a fresh clone. Whether a branch or tag of MIRROR has commits that the clone has on none.
mirror_has_dropped_commits() {
  [ -n "$(git "--git-dir=$1" rev-parse --remotes --tags | git rev-list -n 1 --stdin --not --all)" ]
}

# MIRRORS MAX_COUNT MAX_KIB. Keeps those that were used last, and any that a checkout is reading.
mirrors_trim() (
  cd "$1" || exit
  count=$2 room=$3
  for seal in $(ls -t -- *.seal); do
    [ -d "${seal%.seal}" ] || continue
    count=$((count - 1)) room=$((room - $(mirror_size "./${seal%.seal}")))
    [ $count -ge 0 ] && [ $room -ge 0 ] || { flock -n 8 && mirror_delete "./${seal%.seal}"; } 8>>"$seal"
  done
)

# MIRRORS KEY, while no leaf runs. Leaves only sealed mirrors and their seals.
mirrors_verify() {
  [ -d "$1" ] && [ ! -L "$1" ] && [ -r "$1" ] && [ -w "$1" ] && [ -x "$1" ] || { mirror_delete "$1"; return; }
  sealed=
  for path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    [ -e "$path" ] || [ -L "$path" ] || continue
    if [ "$path" = "$sealed.seal" ]; then continue
    elif mirror_is_sealed "$path" "$2"; then sealed=$path
    else mirror_delete "$path" || return
    fi
  done
}

# FOLDER. Prints KiB.
mirror_size() {
  set -- $(du -sk "$1" 2>/dev/null) 0
  echo "$1"
}

# PATH
mirror_delete() {
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }
}
