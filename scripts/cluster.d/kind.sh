# The cluster as a kind node in Docker.
KIND_NAME=promote
REDIS_IMAGE=redis:8
BUSYBOX_IMAGE=busybox:1.37

has_tools() { has kind && has kubectl && has helm; }

check() {
  has_tools || conda_tool >/dev/null || die "Install kind, kubectl and helm, or micromamba."
}

is_running() { [[ -s $KUBECONFIG ]] && kind get clusters 2>/dev/null | grep -qx "$KIND_NAME"; }

start() {
  has_tools || conda_install "$TOOLS" kubernetes-kind kubernetes-client kubernetes-helm
  mkdir -p "$STATE"
  echo kind >"$STATE/driver"
  kind create cluster --name "$KIND_NAME" --kubeconfig "$KUBECONFIG" --wait 2m
  kubectl config set-context --current --namespace promote >/dev/null
}

enter() { exec "$@"; }

is_loaded() { docker exec "$KIND_NAME-control-plane" crictl inspecti "$1" &>/dev/null; }

build_image() {
  docker build -q -t "$1" -f "$2" . && kind load docker-image --name "$KIND_NAME" "$1"
}

down() {
  [[ -s $STATE/driver ]] || return 0
  kind delete cluster --name "$KIND_NAME" --kubeconfig "$KUBECONFIG"
  rm -rf "$STATE"
}
