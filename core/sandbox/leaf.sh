# The functions that serve one leaf in a pod. They need only POSIX sh and BusyBox's tools.
# Each runs in a subshell. DIR is the leaf's own directory.

# DIR BUNDLE [private], with a tar of the private files on stdin. BUNDLE may be empty.
# Prints a NUL after any warnings, and then the pool's environment.
leaf_create() {
  (leaf_lay_out "$@") && printf '\0' && exec cat /proc/self/environ
}

leaf_lay_out() {
  mkdir -p "$1/work" "$1/home/.claude" "$1/tmp" "$1/config" "$1/run" && cd "$1" || exit
  leaf_number "$1" && echo "$number" >run/number
  [ -n "$2" ] || exit 0
  ln -s "$2/skills" "$2/agents" home/.claude/ && ln -s "$2/prompts" home/.claude/commands || exit
  [ -n "$3" ] || exit 0
  tar -xof - -C config && leaf_seal_private "$1"
}

# DIR, with a .tar.gz of more private files on stdin.
leaf_add_private() {
  cd "$1" && chmod -R u+w config && tar -xzof - -C config && leaf_seal_private "$1"
}

# DIR, which must be the current folder. Makes the private files read-only, and shows the user's in the home.
leaf_seal_private() {
  chmod -R a-w config || return
  [ ! -d config/context/user ] || ln -s "$1"/config/context/user/* home/.claude/ 2>/dev/null || :
}

# DIR. Sets `number` to a hash of it, below a prime near 2^48. No program has to start for that.
leaf_number() {
  rest=$1 number=0 alphabet=0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ
  while [ -n "$rest" ]; do
    before=${alphabet%%"${rest%"${rest#?}"}"*} rest=${rest#?}
    number=$(((number * 67 + ${#before} + 1) % 281474976710597))
  done
}

# DIR CALL. Whatever starts from here on carries two marks by which leaf_kill finds it. A daemon may
# clear its environment, but it keeps its limit on file locks, which Linux stores and never applies.
leaf_enter() {
  # dash calls that limit -w.
  { read -r number <"$1/run/number" && { ulimit -x "$number" || ulimit -w "$number"; }; } 2>/dev/null
  export HOME="$1/home" TMPDIR="$1/tmp" CLAUDE_PROJECT_DIR="$1/work" PROMOTE_CALL="${1##*/}.$2."
  export GIT_TERMINAL_PROMPT=0
  cd "$1/work"
}

# DIR CALL BYTES SCRIPT [ARG...]. Prints the last BYTES of the script's output, which is kept in a file.
# The script writes to a pipe, because opening /dev/stderr would empty a file and start it again.
leaf_run() {
  file=$1/run/$2 bytes=$3 variables=$1/run/variables
  leaf_enter "$1" "$2" && printf '%s\n' "$4" >"$file.sh" && leaf_take_pipe "$1" "$2" || exit
  shift 4
  shell=sh
  command -v bash >/dev/null && shell=bash
  set -- "$shell" "$file.sh" "$@"
  # This puts `env NAME=VALUE...` in front, so that no variable of the bundle reaches these functions.
  [ ! -f "$variables" ] || . "$variables"
  PROMOTE_CALL= cat <"$pipe" >"$file.log" 2>&1 &
  copier=$!
  { LANG=${LANG:-C.UTF-8} setsid "$@" >"$pipe" 2>&1; } 2>/dev/null
  code=$?
  # A time-out kills what carries this mark, and has to spare what gives the output.
  unset PROMOTE_CALL
  leaf_await_copier "$copier" && echo "$pipe" >"$spare"
  call_tail "$bytes" "$file.log"
  exit $code
}

# DIR CALL. Sets `pipe` to one that nobody has open. The file `spare` names the one that this channel's
# last call is done with, which spares a program. A channel makes one call at a time.
leaf_take_pipe() {
  spare=$1/run/spare-pipe-$$
  { read -r pipe <"$spare" && [ -p "$pipe" ] && printf '' >"$spare"; } 2>/dev/null && return
  pipe=$1/run/$2.pipe
  mkfifo "$pipe"
}

# PID. Waits until the `cat` of leaf_run has copied all that the script wrote. It then ends, unless
# a process in the background holds the pipe open. In that case it sleeps on the empty pipe, or, if
# that process never stops printing, is given up on. Succeeds if it came to the pipe's end.
leaf_await_copier() {
  looks=0 asleep=0
  # A zombie has no working directory.
  while [ -e "/proc/$1/cwd" ]; do
    # It is usually gone once it has had the processor, for which a subshell is cheaper than `sleep`.
    [ "$((looks += 1))" -gt 8 ] || { (:) && continue; }
    { read -r _ _ state _ <"/proc/$1/stat"; } 2>/dev/null || break
    if [ "$state" = S ]; then asleep=$((asleep + 1)); else asleep=0; fi
    [ "$asleep" -lt 3 ] && [ "$looks" -lt 508 ] || return 1
    sleep 0.001 2>/dev/null
  done
  wait "$1" 2>/dev/null
}

# FOLDERS NAME... Prints each program that is neither in FOLDERS, a list like PATH, nor on the PATH.
leaf_missing_programs() {
  PATH=${1:+$1:}$PATH
  shift
  for name; do
    case $name in
      */*) [ -f "$name" ] && [ -x "$name" ] ;;
      *) command -v -- "$name" >/dev/null ;;
    esac || printf '%s\n' "$name"
  done
}

# FILE
leaf_size() {
  wc -c <"$1"
}

# A BusyBox grep that has -z sees nothing past a NUL without it.
grep_nul=$(echo x | grep -qz x 2>/dev/null && echo -z)

# MARK [DIR]. Kills the processes that carry the mark, and their groups. With DIR, also those that
# have the leaf's number or work in its directory.
leaf_kill() {
  dead=' '
  [ -z "$2" ] || leaf_number "$2"
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    found=$(
      exec grep -lsF $grep_nul -e "PROMOTE_CALL=$1" ${2:+-e " $number "} /proc/[0-9]*/environ ${2:+/proc/[0-9]*/limits}
    )
    for cwd in ${2:+/proc/[0-9]*/cwd}; do
      [ ! "$cwd" -ef "$2/work" ] || found="$found $cwd"
    done
    before=$dead
    for path in $found; do
      pid=${path#/proc/} && pid=${pid%/*}
      kill -9 "-$pid" "$pid" 2>/dev/null
      # A zombie keeps its limits, for ever if process 1 does not reap.
      case $dead in *" $pid "*) ;; *) dead="$dead$pid " ;; esac
    done
    [ "$dead" != "$before" ] || return 0
  done
  return 1
}

# DIR
leaf_remove() {
  leaf_kill "${1##*/}." "$1"
  killed=$?
  chmod -R u+w "$1/config" 2>/dev/null
  rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; } || exit
  exit $killed
}

# FILE BYTES. Exits with 2 if there is no such file. A pipe or a device would never end.
leaf_read() {
  [ -e "$1" ] || exit 2
  [ -f "$1" ] || { echo "$1 is not a regular file." && exit 1; }
  head -c "$2" "$1"
}

# FILE, with its content on stdin.
leaf_write() {
  [ ! -e "$1" ] || [ -f "$1" ] || { echo "$1 is not a regular file." && exit 1; }
  mkdir -p "${1%/*}/" && cat >"$1" || exit 1
}
