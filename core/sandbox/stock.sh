# A pod's stock is what it keeps from one leaf to the next: mirrors of repositories, and the caches of
# their set-up. Each is an entry, a folder beside the leaves' own.
#
# Leaves run as the user that owns the entries, so nothing in the pod can vouch for them. The harness
# holds each one's fingerprint, taken before any leaf could reach it. An entry that no longer has its
# fingerprint is never used, and the next sweep deletes it.

# ENTRY. A hash of when each file last changed, which no user can set.
stock_fingerprint() {
  {
    find "$1" -exec stat -c '%n %i %z' {} +
    # On some file systems, such as tmpfs, a write through mmap leaves that time as it was.
    case $(stat -f -c %T "$1") in
      ext2/ext3 | xfs | btrfs) ;;
      *) find "$1" -type f -exec sha256sum {} + ;;
    esac
  } 2>&1 | sha256sum | cut -c -64
}

# ENTRY FINGERPRINT
stock_is_intact() {
  [ -n "$2" ] && [ -d "$1" ] && [ "$(stock_fingerprint "$1")" = "$2" ]
}

# ROOT [NAME=FINGERPRINT...]. Prints the tests with which `find` passes over the intact entries.
stock_except_intact() (
  root=$1
  shift
  for entry; do
    ! stock_is_intact "$root/${entry%=*}" "${entry#*=}" || echo "! -name ${entry%=*}"
  done
)

# ENTRY VOLUME_KIB OTHERS FOLDER PATH... Copies those of the PATHs in FOLDER that exist to ENTRY, and
# prints its fingerprint. The whole stock may fill a quarter of the volume. OTHERS names the entries
# that may stay, those that were used last first.
stock_save() (
  entry=$1 room=$(($2 / 4)) others=$3
  cd "$4" && shift 4 && stock_delete "$entry" || exit
  size=$(stock_size "$@")
  [ "$size" -le "$room" ] || exit
  stock_trim "${entry%/*}" $((room - size)) "$others"
  stock_copy "$entry" "$@" || { stock_delete "$entry" && exit 1; }
  stock_await_next_tick "$entry" && stock_fingerprint "$entry"
)

# ENTRY PATH...
stock_copy() (
  entry=$1
  shift
  mkdir "$entry" || exit
  for path; do
    [ -e "$path" ] || continue
    target=$entry/$path
    mkdir -p "${target%/*}" && cp -a "./$path" "${target%/*}/" || exit
  done
)

# ENTRY. The time of a change may be as coarse as a second, and one within the same tick would not show.
stock_await_next_tick() (
  clock=$1.lock
  touch "$clock" && copied=$(stat -c %z "$clock") || exit
  while touch "$clock" && now=$(stat -c %z "$clock") || exit; [ "$now" = "$copied" ]; do
    sleep 0.005 2>/dev/null || sleep 1
  done
)

# ROOT KIB NAMES. Keeps as many of the named entries as fit, and any that a checkout is reading.
stock_trim() (
  cd "$1" || exit
  room=$2 fitting=' '
  for name in $3; do
    room=$((room - $(stock_size "$name")))
    [ $room -lt 0 ] || fitting="$fitting$name "
  done
  for name in .mirror-* .caches-*; do
    case $fitting in *" $name "*) continue ;; esac
    [ ! -d "$name" ] || { flock -n 8 && stock_delete "$name"; } 8>>"$name.lock"
  done
)

# ROOT VOLUME_KIB. A pod that fills its volume is evicted, so the stock goes when room runs short.
stock_make_way() {
  [ "$(stock_size "$1")" -le $(($2 * 3 / 4)) ] || stock_trim "$1" 0 ""
}

# PATH... Prints KiB.
stock_size() {
  set -- $(du -skc -- "$@" 2>/dev/null | tail -n 1) 0
  echo "$1"
}

# PATH
stock_delete() {
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }
}
