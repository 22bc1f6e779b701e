# A mirror is a pod's copy of a repository's history, which spares later leaves the download. It only
# lends objects: every checkout takes its refs from the remote, and gets objects of its own.
# It is an entry of the pod's stock, and stock.sh explains VOLUME_KIB and OTHERS.

# MIRROR VOLUME_KIB OTHERS, in a fresh clone and with the lock on MIRROR. Prints the new fingerprint.
mirror_save() {
  # A shallow clone would claim history that it lacks.
  if [ ! -e .git/shallow ]; then
    spare_has_room "$2" || : >.git/no-spare
    saved=$(stock_save "$@" .git HEAD config refs packed-refs objects no-spare)
    rm -f .git/no-spare
  fi
  # A mirror that could not be saved costs only a download.
  echo "saved ${saved:-nothing}"
}

# SPARE MIRROR VOLUME_KIB OTHERS, in a fresh clone that borrows from MIRROR. Gives the clone objects
# of its own. SPARE is empty, or a finished spare tree, which has a copy of them.
mirror_detach() {
  copy=$1
  shift
  if mirror_has_dropped_commits "$1"; then
    # A force push is how a leaked secret is removed. This takes only what the remote still has.
    git repack -adq && rm .git/objects/info/alternates && mirror_save "$@"
    return
  fi
  downloaded=$(stock_size .git/objects)
  # Git touches the files that it borrows, which would change the fingerprint.
  if [ -n "$copy" ]; then cp -Rlf "$copy/tree/.git/objects" .git; else cp -Rf "$1/objects" .git; fi &&
    rm .git/objects/info/alternates || return
  # Up to 1 MiB is cheaper to download again than the whole mirror is to write.
  [ "$downloaded" -le 1024 ] || mirror_save "$@"
}

# MIRROR, in a fresh clone. Whether a branch or tag of MIRROR has commits that the clone has on none.
mirror_has_dropped_commits() {
  [ -n "$(git "--git-dir=$1" rev-parse --remotes --tags | git rev-list -n 1 --stdin --not --all)" ]
}
