# Lets a call outlive the connection that made it. Each attempt at a call has a file, RECORD, in the
# leaf's DIR/run. Whoever creates that file first decides whether the attempt runs: the attempt
# itself, or the harness asking what became of it. So it runs at most once, even if it arrives late.
# Its first line is the attempt's process id, its second the exit code; the output is in RECORD.out.
# These functions start no program that they can avoid, since every tool call goes through them.

call_record=

# DIR. Once its directory has been removed the pod may be someone else's, and a leaf must keep out.
call_check() {
  [ -e "$1/run/number" ] || { printf 'promote: no leaf directory' && exit 125; }
}

# DIR COMMAND..., for a command that changes nothing, or may arrive twice and late.
call_plain() {
  call_check "$1"
  shift
  "$@"
}

# DIR RECORD COMMAND...
call_recorded() {
  call_check "$1"
  call_record=$2
  shift 2
  read -r call_pid _ </proc/self/stat
  # The file stays open, so that a call that is killed by teardown does not create it again.
  set -C && exec 8>"$call_record" && set +C || exit
  echo "$call_pid" >&8
  ("$@") >"$call_record.out" 2>&1 8>&-
  call_code=$?
  echo "$call_code" >&8
  call_output "$call_record"
  exit $call_code
}

# BYTES FILE. Ends a call's output with the end of a file. A record only names the file, which spares a program.
call_tail() {
  if [ -n "$call_record" ]; then printf '%s %s\n' "$1" "$2" >"$call_record.tail"; else tail -c "$1" "$2"; fi
}

# RECORD
call_output() {
  [ ! -s "$1.out" ] || cat "$1.out"
  [ ! -f "$1.tail" ] || { read -r bytes file <"$1.tail" && [ -s "$file" ] && tail -c "$bytes" "$file"; }
}

# DIR RECORD [abandon]. Waits for the attempt to end, or with `abandon` ends it. Prints a line with
# its exit code and then its output; or the line `unstarted`, or `killed`.
call_settle() {
  call_check "$1"
  (set -C && echo unstarted >"$2") 2>/dev/null
  # An attempt that was killed before it could write its process id leaves the file empty.
  [ -s "$2" ] || sleep 1
  read -r pid <"$2"
  [ "$pid" != unstarted ] || { echo unstarted && exit; }
  while :; do
    # A zombie has no working directory. This is asked first, as a process writes and then ends.
    alive=$([ -n "$pid" ] && [ -e "/proc/$pid/cwd" ] && echo yes)
    { read -r _ && read -r code; } <"$2" && break
    [ -n "$alive" ] || { echo killed && exit; }
    [ -z "$3" ] || kill -9 "$pid" 2>/dev/null
    sleep 0.1 2>/dev/null || sleep 1
  done
  echo "$code"
  call_output "$2"
}
