# The cluster as kind nodes in Docker.
KIND_NAME=promote
REDIS_IMAGE=redis:8
BUSYBOX_IMAGE=busybox:1.37
# kind cannot add a node to a running cluster, so one for tests has all that they need.
TEST_NODES=3

has_tools() { has kind && has kubectl && has helm; }

check() {
  has_tools || conda_tool >/dev/null || die "Install kind, kubectl and helm, or micromamba."
}

is_running() { [[ -s $KUBECONFIG ]] && kind get clusters 2>/dev/null | grep -qx "$KIND_NAME"; }

# COUNT
start() {
  local number
  has_tools || conda_install "$TOOLS" kubernetes-kind kubernetes-client kubernetes-helm
  mkdir -p "$STATE"
  echo kind >"$STATE/driver"
  {
    printf '%s\n' 'kind: Cluster' 'apiVersion: kind.x-k8s.io/v1alpha4' 'nodes:' '- role: control-plane'
    for ((number = 2; number <= $1; number++)); do echo '- role: worker'; done
  } | kind create cluster --name "$KIND_NAME" --kubeconfig "$KUBECONFIG" --wait 2m --config -
  # As in the native cluster, every node runs pods. kind itself does this for a single node.
  (($1 == 1)) || kubectl taint node "$KIND_NAME-control-plane" node-role.kubernetes.io/control-plane-
  kubectl config set-context --current --namespace promote >/dev/null
}

# COUNT. Starts the nodes that were killed, and leaves any beyond COUNT running.
nodes() {
  local names
  names=($(kind get nodes --name "$KIND_NAME"))
  ((${#names[@]} >= $1)) ||
    die "kind cannot add nodes. Run: scripts/cluster down && scripts/cluster up --nodes $1"
  docker start "${names[@]}" >/dev/null
  kubectl wait node --all --for condition=Ready --timeout 2m >/dev/null
}

# NAME
kill_node() {
  [[ $1 == "$KIND_NAME"-worker* ]] || die "There is no node $1 that can be killed."
  docker kill "$1" >/dev/null
}

# SECONDS. The kubelet runs the API server only while its manifest is in place.
restart_api() {
  local node=$KIND_NAME-control-plane manifests=/etc/kubernetes/manifests
  docker exec "$node" mv "$manifests/kube-apiserver.yaml" /root/
  while kubectl get --raw /readyz --request-timeout 2s &>/dev/null; do sleep 0.3; done
  sleep "$1"
  docker exec "$node" mv /root/kube-apiserver.yaml "$manifests/"
  retry kubectl get --raw /readyz
}

enter() { exec "$@"; }

is_loaded() { docker exec "$KIND_NAME-control-plane" crictl inspecti "$1" &>/dev/null; }

build_image() {
  docker build -q -t "$1" -f "$2" . && kind load docker-image --name "$KIND_NAME" "$1"
}

# IMAGE NAME. Redis's image is one that the nodes pull for themselves.
tag_image() {
  docker image inspect "$1" &>/dev/null || docker pull -q "$1"
  docker tag "$1" "$2" && kind load docker-image --name "$KIND_NAME" "$2"
}

down() {
  [[ -s $STATE/driver ]] || return 0
  kind delete cluster --name "$KIND_NAME" --kubeconfig "$KUBECONFIG"
  rm -rf "$STATE"
}
