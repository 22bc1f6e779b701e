# The functions that manage a pod's cache. They need only POSIX sh and BusyBox's tools. Each runs
# in a subshell, and takes the cache's root as its first argument.
#
# A copy appears and disappears by one rename, so that it is always complete or absent. Names that
# start with a dot are work in progress.

umask 022
export LC_ALL=C
# GNU tar then reads and writes 64 KiB at a time, not 10. BusyBox ignores it.
export TAR_OPTIONS=--blocking-factor=128

cache_list() {
  [ ! -d "$1" ] || ls -A "$1"
}

# ROOT. Prints its size in KiB. A folder that cannot be read is left out.
cache_measure() {
  [ -d "$1" ] || { echo 0 && return; }
  size=$(du -sk "$1/." 2>/dev/null)
  [ -n "$size" ] || du -sk "$1/." || return
  echo "$size"
}

# ROOT NAME. Prints a hash of every file's path, content and mode, and of anything that is not a
# file. Empty folders do not count. copy.ts computes the same from a bundle.
cache_fingerprint() {
  cd "$1/$2" || exit
  {
    find . -type f -exec sha256sum {} +
    find . -type f -perm -100
    find . ! -type d ! \( -type f -perm -444 \) -exec echo odd {} +
    find . -type d ! -perm -555 -exec echo odd {} +
  } 2>&1 | sort | sha256sum
}

# ROOT NAME STAGE SCOPE COUNT FINGERPRINT BASE [STALE...], with a .tar.gz on stdin.
# Hard-links the copy BASE, if given, without its STALE paths, and unpacks the archive over that.
# Exits with 3 unless SCOPE then has COUNT untouched files, and the whole FINGERPRINT, if given.
# A node runs this for all its pods at once, so every process that it starts shows in a push's time.
cache_install() {
  root=$1 name=$2 work=$3 stage=$1/$3 scope=$4 count=$5 fingerprint=$6 base=$7
  shift 7
  trap '[ ! -e "$stage" ] || rm -rf "$stage"' EXIT
  if [ -n "$base" ]; then
    cache_link "$@" || exit 3
  else
    mkdir -p "$stage" && cd "$stage" || exit
  fi
  cache_unpack || exit
  cache_is_untouched "$scope" "$count" || exit 3
  [ -z "$fingerprint" ] || [ "$(cache_fingerprint "$root" "$work")" = "$fingerprint  -" ] || exit 3

  cd "$root" || exit
  [ ! -e ".spare/$name" ] || rm -rf .spare
  if [ -e "$name" ] || [ -L "$name" ]; then mv "$name" "$work-old" || exit; fi
  mv "$work" "$name" || exit
  # If an equal copy got there first, ours has landed inside it. Older BusyBoxes lack `mv -T`.
  [ ! -e "$name/$work" ] && [ ! -e "$work-old" ] && [ ! -L "$work-old" ] ||
    rm -rf "${name:?}/$work" "$work-old" || :
}

# SCOPE COUNT. SCOPE has a path on each line. A bundle's files date from 1970, so a later time
# means that something wrote to one.
cache_is_untouched() {
  set -f
  IFS='
'
  found=
  [ -z "$1" ] || found=$(find $1 -type f -mtime +3650 -print -o ! -type d -exec echo // \;) || found=//
  set -- "$2" $found
  set +f
  unset IFS
  case $found in *//*) return 1 ;; esac
  [ $(($# - 1)) -eq "$1" ]
}

cache_link() {
  if [ -d "$root/.spare/$base" ]; then
    mv "$root/.spare/$base" "$stage"
  else
    # A narrower scope counts on a spare that was checked.
    [ "$scope" = . ] && cp -al "$root/$base" "$stage"
  fi && cd "$stage" || return
  if [ $# -gt 100 ]; then
    # They may be more than one program can be given.
    printf '%s\0' "$@" | xargs -0 rm -rf --
  else
    [ $# -eq 0 ] || rm -rf -- "$@"
  fi || return
  pruned=
  for stale; do
    case $stale in */*) ;; *) continue ;; esac
    [ "${stale%/*}" = "$pruned" ] || cache_prune "${stale%/*}"
    pruned=${stale%/*}
  done
}

# DIR. Removes it and its parents while they are empty, without a process for the common case.
cache_prune() {
  for entry in "$1"/*; do [ ! -e "$entry" ] || return 0; done
  rmdir -p "$1" 2>/dev/null || :
}

cache_unpack() {
  if command -v igzip >/dev/null; then
    { igzip -dc || touch failed; } | tar -xof - || return
    [ ! -e failed ] || return 3
  else
    tar -xzof -
  fi
}

# ROOT NAME COUNT. Links a copy and checks the links ahead of time, which is most of the work of
# installing its next revision. There is one spare, and only the cache's owner can look into it.
cache_prepare() {
  cd "$1" || exit
  [ -d ".spare/$2" ] ||
    { rm -rf .spare && mkdir -m 700 .spare && cp -al "$2" .spare/partial && mv .spare/partial ".spare/$2"; } || exit
  cd ".spare/$2" && cache_is_untouched . "$3"
}

# ROOT NAME TRASH
cache_remove() {
  cd "$1" || exit
  # All that stays is a whole spare of another copy.
  set -- "$@" .spare/sha256-*
  [ ! -e .spare ] || { [ -e "$4" ] && [ "$4" != ".spare/$2" ]; } || rm -rf .spare
  [ -e "$2" ] || [ -L "$2" ] || exit 0
  mv "./$2" "$3" || exit
  rm -rf "$3" 2>/dev/null || { chmod -R u+rwx "$3" && rm -rf "$3"; }
}
