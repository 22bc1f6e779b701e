# Runs Claude Code for one leaf. Its stdin and stdout are named pipes in DIR/run/claude, and no
# connection holds either, so it outlives any. The harness calls these through `call_recorded`
# (reattach.sh), so each message is written once, and each piece of output is received once.

# DIR TOKEN HOST WORD... The words are those of `env`, and end with the program and its arguments. It
# gets the token for the gateway at HOST on descriptor 3. Exits with 127 if there is no Claude Code.
claude_start() {
  dir=$1 token=$2 pipes=$1/run/claude
  if [ -n "$HTTP_PROXY$http_proxy$HTTPS_PROXY$https_proxy" ]; then
    direct=${no_proxy:-$NO_PROXY}
    [ "$direct" = '*' ] || export no_proxy="${direct:+$direct,}$3" NO_PROXY="${direct:+$direct,}$3"
  fi
  shift 3
  command -v claude >/dev/null || exit 127
  mkdir "$pipes" && mkfifo "$pipes/in" "$pipes/out" "$pipes/close" || exit
  set -- env "$@"
  [ ! -f "$dir/run/variables" ] || . "$dir/run/variables"

  # Opening one end of a pipe waits for the other, unless it is open for both, as 3 is here.
  exec 3<>"$pipes/out" 6<"$pipes/out" 3<&-
  # The watcher inherits 6, which keeps what Claude Code printed last until it has been read.
  (exec >/dev/null 2>&1 && claude_watch "$dir") &

  leaf_enter "$dir" claude || exit
  exec 3<>"$pipes/in" 4<"$pipes/in" 5>"$pipes/in" 3<>"$pipes/close"
  # This holds 5, and so keeps Claude Code's stdin open, until claude_close_input.
  (exec >/dev/null 2>&1 4<&- && read -r _ <&3) &

  exec 3<&- 5>&- 7>"$pipes/out"
  (
    exec >/dev/null 2>&1
    printf %s "$token" |
      LANG=${LANG:-C.UTF-8} setsid "$@" 3<&0 <&4 >&7 2>"$pipes/stderr" 4<&- 6<&- 7>&-
    echo $? >"$pipes/exit"
  ) &
}

# DIR. Ends the leaf's processes once no harness has touched its `run` folder for 3 minutes, which
# is longer than any outage that a leaf waits out. leaf_remove finds this by its working directory.
claude_watch() {
  cd "$1/work"
  while [ -n "$(find "$1/run" -prune -mmin -3)" ]; do sleep 2; done
  cd / && leaf_kill "${1##*/}." "$1"
}

# DIR TEXT. Fails if Claude Code has ended.
claude_send() {
  exec 3<>"$1/run/claude/in" 4>"$1/run/claude/in" 3<&-
  printf %s "$2" >&4
}

# DIR
claude_close_input() {
  echo 1<>"$1/run/claude/close"
}

# DIR. Waits for output, and prints up to 64 KiB of it. Prints nothing once Claude Code has ended.
claude_read() {
  # The harness has what the last read gave, so its record need not take up the pod's disk.
  if [ -n "$call_record" ]; then
    { read -r last <"$1/run/claude/last-read" && true >"$last" && true >"$last.out"; } 2>/dev/null
    printf '%s\n' "$call_record" >"$1/run/claude/last-read"
  fi
  exec 3<>"$1/run/claude/out" 4<"$1/run/claude/out" 3<&-
  exec dd bs=65536 count=1 <&4 2>/dev/null
}

# DIR. Prints a line with the exit code, if there is one, and then the end of its stderr.
claude_exit() {
  read -r code 2>/dev/null <"$1/run/claude/exit"
  echo "$code"
  tail -c 8192 "$1/run/claude/stderr"
}

# DIR FOLDER
claude_server_log() {
  cat "${XDG_CACHE_HOME:-$1/home/.cache}"/claude-cli-nodejs/*/"$2"/*.jsonl 2>/dev/null | tail -c 65536
}

# DIR ID BYTES. Prints the start of Claude Code's record of a conversation.
claude_history() {
  cat "$1"/home/.claude/projects/*/"$2.jsonl" 2>/dev/null | head -c "$3"
}
