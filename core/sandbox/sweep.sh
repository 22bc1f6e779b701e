# Makes a pod fit to serve another bundle. It kills and deletes without asking whose a thing is, so
# it must only ever run in a sandbox container.

scratch="/tmp /var/tmp /dev/shm /dev/mqueue"

# LEAVES_ROOT [NAME=FINGERPRINT...]. Of the pod's stock, the named entries stay if they are intact.
pod_sweep() {
  sweep_processes && sweep_files "" "$@"
}

# LEAVES_ROOT MIRROR FINGERPRINT [NAME=FINGERPRINT...], in a new shell, after a leaf with a checkout.
# A sweep that returns once the processes are dead. In the background it then deletes the files and, if
# MIRROR is not empty, builds a spare tree. Each of the two holds a lock on a folder until it is done.
pod_restock() {
  root=$1 spare=$1/.spare mirror=$2 fingerprint=$3
  shift 3
  sweep_processes && stock_delete "$spare" && mkdir "$spare" || exit
  {
    flock 9 || exit
    (
      sweep_trees_at_once "$root"
      sweep_files .spare "$root" "$@" && : >"$spare/swept"
    ) </dev/null >/dev/null 2>&1 &
  } 9<"$root" || exit
  [ -z "$mirror" ] || {
    flock 9 || exit
    spare_build "$spare" "$root/$mirror" "$fingerprint" </dev/null >/dev/null 2>&1 &
  } 9<"$spare"
}

# LEAVES_ROOT. Gives a sweep a head start, and may miss anything. Deleting a file that has reached the disk
# is mostly waiting, so several programs share the folders two levels into each checkout.
sweep_trees_at_once() {
  find "$1" -maxdepth 4 -path "$1/.*" -prune -o -type d -path "$1/*/work/*/*" -print0 |
    xargs -0 -r -n 8 -P 4 rm -rf
}

# LEAVES_ROOT, in place of a sweep if no leaf has been in the pod since pod_restock.
pod_resume() {
  flock 9 9<"$1" && [ -f "$1/.spare/swept" ]
}

# LEAVES_ROOT [NAME=FINGERPRINT...], after a sweep. Deletes the other entries of the stock.
pod_narrow() {
  root=$1 named=
  shift
  for entry; do named="$named ! -name ${entry%=*}"; done
  sweep_folder "$root" ! -name .spare ! -name .found $named
}

# LEAVES_ROOT BUNDLE, before a leaf. Fails if the pod does not hold BUNDLE. In the chart's pods the
# folder around LEAVES_ROOT is read-only. Elsewhere, what it holds now is not a leaf's and must stay.
pod_receive() {
  [ -d "$2" ] || exit
  [ -w "${1%/*}" ] && [ ! -e "$1/.found" ] || exit 0
  mkdir -p "$1" && find "${1%/*}/" -mindepth 1 -maxdepth 1 >"$1/.found.$$" &&
    mv "$1/.found.$$" "$1/.found"
}

# DIR LEAVES_ROOT [NAME=FINGERPRINT...], after a leaf that had the pod to itself. Only intact entries stay.
pod_leave() {
  (leaf_remove "$1") && shift && sweep_workspace "$1" || exit
  # Most leaves leave nothing, in a pod that has no stock.
  if [ $# -gt 1 ] || ! are_empty "$1" $scratch; then
    sweep_folder "$1" $(stock_except_intact "$@") && sweep_scratch
  else
    sweep_kernel
  fi
}

# FOLDER...
are_empty() {
  for folder; do
    for entry in "$folder"/* "$folder"/.[!.]* "$folder"/..?*; do
      [ ! -e "$entry" ] && [ ! -L "$entry" ] || return
    done
  done
}

# SPARED LEAVES_ROOT [NAME=FINGERPRINT...]. SPARED is empty, or a further name that stays.
sweep_files() {
  spared=${1:+! -name $1}
  shift
  sweep_workspace "$1" && sweep_folder "$1" $spared $(stock_except_intact "$@") && sweep_scratch
}

# LEAVES_ROOT. Deletes what has appeared beside it since pod_receive.
sweep_workspace() {
  [ -f "$1/.found" ] && [ -s "$1/.found" ] || return 0
  sweep_folder "${1%/*}/" ! -path "$1" ! -name .sh-config \
    -exec sh -c 'grep -qxF -- "$0" "$1"; [ $? = 1 ]' {} "$1/.found" \;
}

sweep_scratch() {
  for folder in $scratch; do
    sweep_folder "$folder" || return
  done
  sweep_kernel
}

# What a leaf can store outside any folder. Each list in /proc/sysvipc starts with a heading.
sweep_kernel() {
  [ ! -w /dev/termination-log ] || : >/dev/termination-log
  for list in /proc/sysvipc/*; do
    { read -r _ && read -r _ && ipcrm -a; } 2>/dev/null <"$list"
  done
  return 0
}

# Spares this shell, and the session of process 1, which nothing that came by exec can join.
sweep_processes() {
  read -r self _ </proc/self/stat
  session_of 1 || return
  spared=$session
  # One call stops them all, so that none can fork its way out of the loop.
  kill -STOP -1 2>/dev/null
  for path in /proc/[0-9]*; do
    pid=${path#/proc/}
    [ "$pid" != $$ ] && [ "$pid" != "$self" ] || continue
    session_of "$pid" && [ "$session" = "$spared" ] || kill -9 "$pid" 2>/dev/null
  done
  kill -CONT -1 2>/dev/null
  return 0
}

# PID. Sets `session`. A process's name may hold spaces, brackets and line breaks.
session_of() {
  stat=
  { while read -r line; do stat=$line; done <"/proc/$1/stat"; } 2>/dev/null
  set -- ${stat##*) }
  session=$4
  [ -n "$session" ]
}

# FOLDER [TEST...], with tests as `find` takes them. What another user owns was not made by a leaf.
sweep_folder() {
  [ -w "$1" ] || return 0
  swept=$1
  shift
  set -- "$swept" -mindepth 1 -maxdepth 1 -user "$(id -u)" "$@"
  find "$@" -exec rm -rf {} + 2>/dev/null && return
  find "$@" ! -type l -exec chmod -R u+rwx {} + 2>/dev/null
  find "$@" -exec rm -rf {} +
}
