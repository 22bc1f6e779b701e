# The functions that serve one leaf in a pod. They need only POSIX sh and BusyBox's tools.
# Each runs in a subshell. DIR is the leaf's own directory.

# DIR BUNDLE [private], with a tar of the private files on stdin. BUNDLE may be empty.
leaf_create() {
  mkdir -p "$1/work" "$1/home/.claude" "$1/tmp" "$1/config" "$1/run" && cd "$1" || exit
  leaf_number "$1" >run/number
  [ -n "$2" ] || exit 0
  ln -s "$2/skills" "$2/agents" home/.claude/ && ln -s "$2/prompts" home/.claude/commands || exit
  [ -n "$3" ] || exit 0
  tar -xof - -C config && chmod -R a-w config || exit
  [ ! -d config/context/user ] || ln -s "$1"/config/context/user/* home/.claude/ 2>/dev/null || :
}

# DIR SKILL_DIR... Lets a project's skills be found where the project has them.
leaf_link_skills() {
  cd "$1/work" || exit
  shift
  # A checkout may have a link here, which leads out of the leaf's directory.
  [ ! -L .claude ] && [ ! -L .claude/skills ] && mkdir -p .claude/skills || exit 0
  for skill; do
    link=.claude/skills/${skill##*/}
    [ ! -e "$link" ] && ln -s "$skill" "$link" || continue
    [ ! -d .git ] || printf '/%s\n' "$link" | sed 's/[][*? ]/\\&/g' >>.git/info/exclude
  done
}

# DIR
leaf_number() {
  printf '%d\n' "0x$(printf %.12s "$(echo "$1" | sha256sum)")"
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

# DIR CALL BYTES SCRIPT [ARG...]. Prints the last BYTES of the script's output. That goes to a file,
# because a process left in the background would hold a pipe open.
leaf_run() {
  file=$1/run/$2 bytes=$3
  leaf_enter "$1" "$2" && printf '%s\n' "$4" >"$file.sh" || exit
  shift 4
  shell=sh
  command -v bash >/dev/null && shell=bash
  { setsid "$shell" "$file.sh" "$@" >"$file.log" 2>&1; } 2>/dev/null
  code=$?
  tail -c "$bytes" "$file.log"
  exit $code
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
  number=${2:+$(leaf_number "$2")} dead=' '
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    found=$(
      grep -lsF $grep_nul "PROMOTE_CALL=$1" /proc/[0-9]*/environ
      [ -z "$number" ] || grep -ls "^Max file locks .* $number  *locks" /proc/[0-9]*/limits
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
