# The functions that manage a pod's cache. They need only POSIX sh and BusyBox's tools. Each runs
# in a subshell, and takes the cache's root as its first argument.
#
# A copy appears and disappears by one rename, so that it is always complete or absent. Names that
# start with a dot are work in progress.

umask 022
export LC_ALL=C
# GNU tar then reads and writes 64 KiB at a time, not 10. BusyBox ignores it.
export TAR_OPTIONS=--blocking-factor=128
newline='
'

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

# ROOT NAME... Prints a line for each copy: a hash of every file's path, content and mode, and of
# anything that is not a file. Empty folders do not count. copy.ts computes the same from a bundle.
cache_fingerprints() {
  cache=$1 sums= previous=
  shift
  set -f
  IFS=$newline
  for copy; do
    cd "$cache/$copy" 2>/dev/null || { echo absent && continue; }
    sums=$(cache_sums 2>&1) previous=$cache/$copy
    {
      [ -z "$sums" ] || printf '%s\n' "$sums"
      find . \( -name "*$newline*" -o ! -type d ! \( -type f -perm -444 \) -o -type d ! -perm -555 \) \
        -exec echo odd {} + -o -type f -perm -100 -print
    } 2>&1 | sort | sha256sum
  done
}

# Prints what sha256sum says of each file here. `sums` has the same for the copy at `previous`, and
# a file that is a hard link to the one there is not read again.
cache_sums() {
  linked=$(for sum in $sums; do
    file=${sum#*  }
    [ ! "$file" -ef "$previous/$file" ] || printf '%s\n' "$sum"
  done)
  if [ -z "$linked" ]; then
    find . -type f -exec sha256sum {} +
  else
    printf '%s\n' "$linked"
    { find . -type f && printf '%s\n' "$linked" | cut -c 67-; } |
      sort | uniq -u | tr '\n' '\0' | xargs -0r sha256sum
  fi
}

# ROOT NAME STAGE SCOPE COUNT FINGERPRINT BASE SPARE [STALE...], with a .tar.gz on stdin.
# Hard-links the copy BASE, if given, or takes its SPARE, if given. Deletes the STALE paths from that,
# and unpacks the archive over it.
# Exits with 3 unless SCOPE then has COUNT untouched files, and the whole FINGERPRINT, if given.
# A node runs this for all its pods at once, so every process that it starts shows in a push's time.
cache_install() {
  root=$1 name=$2 work=$3 stage=$1/$3 scope=$4 count=$5 fingerprint=$6 base=$7 spare=$8
  shift 8
  trap '[ ! -e "$stage" ] || rm -rf "$stage"' EXIT
  if [ -n "$base" ]; then
    cache_link && cd "$stage" && cache_delete "$@" || exit 3
  else
    mkdir -p "$stage" && cd "$stage" || exit
  fi
  cache_unpack || exit
  cache_is_untouched "$scope" "$count" || exit 3
  [ -z "$fingerprint" ] || [ "$(cache_fingerprints "$root" "$work")" = "$fingerprint  -" ] || exit 3

  cd "$root" || exit
  if [ -e "$name" ] || [ -L "$name" ]; then mv "$name" "$work-old" || exit; fi
  mv "$work" "$name" || exit
  # If an equal copy got there first, ours has landed inside it. Older BusyBoxes lack `mv -T`.
  [ ! -e "$name/$work" ] && [ ! -e "$work-old" ] && [ ! -L "$work-old" ] ||
    rm -rf "${name:?}/$work" "$work-old" || :
}

# ROOT NAME BASE SPARE ARCHIVE SENT [DELETED...]. Installs a small edit with two processes, by turning
# the SPARE of BASE into the copy NAME. ARCHIVE is a format from which printf makes a tar, so the
# shell has all of it before anything runs. SENT has the path of one of its files on each line.
cache_patch() {
  root=$1 name=$2 base=$3 spare=$4 archive=$5 sent=$6
  shift 6
  [ ! -e "$root/$name" ] && [ ! -L "$root/$name" ] && cd "$root/.spare/$spare" || exit
  cache_delete "$@" || exit
  [ -z "$sent" ] || printf "$archive" | tar -xof - || exit
  # tar unlinks a file before it writes one of that name, which leaves the base as it was.
  set -f
  IFS=$newline
  for file in $sent; do [ -f "$file" ] && [ ! "$file" -ef "$root/$base/$file" ] || exit; done
  cd "$root" && mv ".spare/$spare" "$name" || exit
  # If an equal copy got there first, ours has landed inside it.
  [ ! -e "$name/$spare" ] || rm -rf "${name:?}/$spare"
}

# SCOPE COUNT. SCOPE has a path on each line. A bundle's files date from 1970, so a later time
# means that something wrote to one.
cache_is_untouched() {
  set -f
  IFS=$newline
  found=
  [ -z "$1" ] || found=$(find $1 -type f -mtime +3650 -print -o ! -type d -exec echo // \;) || found=//
  set -- "$2" $found
  set +f
  unset IFS
  case $found in *//*) return 1 ;; esac
  [ $(($# - 1)) -eq "$1" ]
}

cache_link() {
  if [ -n "$spare" ]; then mv "$root/.spare/$spare" "$stage"; else cp -al "$root/$base" "$stage"; fi
}

# PATH... Deletes them, and the folders that this leaves empty.
cache_delete() {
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

# ROOT NAME SPARE TRASH COUNT. Links a copy and checks the links ahead of time, which is most of the
# work of installing its next revision. There is one spare, and only the cache's owner can look into it.
cache_prepare() {
  cd "$1" || exit
  if [ ! -d ".spare/$3" ]; then
    for other in .spare/*; do [ ! -e "$other" ] || cache_discard .spare "$4" || exit; done
    { [ -d .spare ] || mkdir -m 700 .spare; } && cp -al "$2" ".spare/$3" || exit
  fi
  cd ".spare/$3" && cache_is_untouched . "$5"
}

# ROOT NAME TRASH
cache_remove() {
  cd "$1" || exit
  # All that stays is a spare of another copy.
  set -- "$@" .spare/sha256-*
  case $4 in ".spare/$2"* | *\*) cache_discard .spare "$3" || exit ;; esac
  cache_discard "$2" "$3"
}

# NAME TRASH. The rename comes first, so that nobody can take what is half deleted for whole.
cache_discard() {
  [ -e "$1" ] || [ -L "$1" ] || return 0
  mv "./$1" "$2" || return
  rm -rf "$2" 2>/dev/null || { chmod -R u+rwx "$2" && rm -rf "$2"; }
}
