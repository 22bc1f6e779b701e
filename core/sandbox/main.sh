# Process 1 of a sandbox container. It reaps orphans, and on SIGTERM it ends as soon as no leaf is in
# the pod. A harness touches the `run` folder of each of its leaves every 10 seconds, so one that
# has not changed for 3 minutes is that of a harness that has died.
finish() {
  while [ -n "$(find /workspace/leaves/*/run -prune -mmin -3 2>/dev/null)" ]; do sleep 1; done
  exit 0
}
trap finish TERM
while :; do sleep 86400 & wait; done
