# The nodes of the native cluster. The first, localhost, has the control plane and keeps its state in
# $STATE. Node N is node-N, with $STATE/node-N, and reaches the first through a port of its bridge.

# DIR. Prints the pid of the node's process 1, if it runs.
init_pid() {
  local parent
  parent=$(cat "$1/pid" 2>/dev/null) && [[ /proc/$parent/cwd -ef $1 ]] && pgrep -P "$parent"
}

# Prints the folder of each node that runs.
node_dirs() {
  local dir
  for dir in "$STATE" "$STATE"/node-*; do ! init_pid "$dir" >/dev/null || echo "$dir"; done
}

# NUMBER DIR
boot_node() {
  mkdir -p "$2/log/pods"
  cd "$2"
  setsid unshare --fork --kill-child --pid --mount-proc --net --cgroup --uts --ipc \
    "$ROOT/scripts/cluster.d/native-node" "$1" </dev/null >log/init.log 2>&1 &
  echo $! >pid
  retry ctr --address "$2/containerd.sock" version
}

# DIR
stop_node() {
  local pid
  pid=$(init_pid "$1") || return 0
  kill -KILL "$pid"
  retry test ! -e "/proc/$pid"
}

# NUMBER
join_node() {
  local dir=$STATE/node-$1 address=10.244.255.$1
  remove_node "node-$1"
  boot_node "$1" "$dir"
  (enter ip -batch -) <<IP
link add node-$1 master cni0 up type veth peer name eth0 netns $(init_pid "$dir")
route replace 10.245.$1.0/24 via $address
neighbour flush to $address
IP
}

# NAME
remove_node() {
  [[ -d $STATE/$1 ]] || return 0
  stop_node "$STATE/$1"
  (enter ip link delete "$1" 2>/dev/null) || true
  (enter kubectl delete node "$1" --ignore-not-found >/dev/null)
  rm -rf --one-file-system "${STATE:?}/$1"
}

# COUNT. A node that was killed is replaced.
nodes() {
  local dir number image
  for dir in "$STATE"/node-*; do
    [[ ! -d $dir ]] || ((${dir##*-} <= $1)) || remove_node "${dir##*/}"
  done
  for ((number = 2; number <= $1; number++)); do
    init_pid "$STATE/node-$number" >/dev/null || join_node "$number"
  done
  for image in "$BUSYBOX_IMAGE" $(grep -so 'localhost/[^"]*' "$ROOT/.cluster/values.yaml"); do
    is_loaded "$image" || load "$image"
  done
  for ((number = 2; number <= $1; number++)); do
    retry enter kubectl wait "node/node-$number" --for condition=Ready --timeout 1s
  done
}

# NAME
kill_node() {
  [[ $1 == node-* && -d $STATE/$1 ]] || die "There is no node $1 that can be killed."
  stop_node "$STATE/$1"
}

# SECONDS. native-node starts it again once the file is gone.
restart_api() {
  touch "$STATE/api-paused"
  kill -KILL "$(pgrep -x kube-apiserver --ns "$(init_pid "$STATE")" --nslist pid)"
  sleep "$1"
  rm "$STATE/api-paused"
  retry enter kubectl get --raw /readyz
}

# IMAGE NAME
tag_image() {
  local dir
  for dir in $(node_dirs); do
    ctr --address "$dir/containerd.sock" images tag --force "$1" "$2" >/dev/null
  done
}
