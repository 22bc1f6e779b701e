# Makes a pod fit to serve another bundle. It kills and deletes without asking whose a thing is, so
# it must only ever run in a sandbox container.

scratch="/tmp /var/tmp /dev/shm /dev/mqueue"

# LEAVES_ROOT
pod_sweep() {
  sweep_processes && sweep_workspace "$1" && sweep_folder "$1" && sweep_scratch
}

# LEAVES_ROOT BUNDLE, before a leaf. Fails if the pod does not hold BUNDLE. In the chart's pods the
# folder around LEAVES_ROOT is read-only. Elsewhere, what it holds now is not a leaf's and must stay.
pod_receive() {
  [ -d "$2" ] || exit
  [ -w "${1%/*}" ] && [ ! -e "$1/.found" ] || exit 0
  mkdir -p "$1" && find "${1%/*}/" -mindepth 1 -maxdepth 1 >"$1/.found.$$" &&
    mv "$1/.found.$$" "$1/.found"
}

# LEAVES_ROOT KEY, after a leaf that had the pod to itself. Only sealed mirrors stay.
pod_clear() {
  sweep_workspace "$1" || exit
  [ ! -e "$1/.mirrors" ] && [ ! -L "$1/.mirrors" ] || mirrors_verify "$1/.mirrors" "$2" || exit
  # Most leaves leave nothing, which one `find` shows.
  if [ -n "$(find "$1" $scratch -mindepth 1 -maxdepth 1 ! -path "$1/.mirrors" 2>/dev/null)" ]; then
    sweep_folder "$1" ! -name .mirrors && sweep_scratch
  else
    sweep_kernel
  fi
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
