finish() {
  while [ -n "$(find /workspace/leaves/*/run -prune -mmin -3 2>/dev/null)" ]; do sleep 1; done
  exit 0
}
trap finish TERM
while :; do sleep 86400 & wait; done
