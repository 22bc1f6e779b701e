# The cluster as processes on this machine: etcd, the control plane, a kubelet and containerd. It
# lives in its own network, mount, PID and cgroup namespaces, and has no route out. No image can be
# pulled, so the public base images are replaced by ones made from Debian and conda-forge packages.
export STATE NODE_IP=10.244.0.1
export CONTAINERD_NAMESPACE=k8s.io
REDIS_IMAGE=localhost/base:local
BUSYBOX_IMAGE=localhost/busybox:local
# The tests of node faults add the nodes that they need.
TEST_NODES=1
source "$ROOT/scripts/cluster.d/native-nodes.sh"

check() {
  [[ $(uname) == Linux ]] && can_apt ||
    die "A local cluster needs a running Docker engine, or root on Debian Linux."
  has micromamba || die "Without Docker, a local cluster needs micromamba. Install either."
  unshare --net --pid --fork true || die "Without Docker, a local cluster needs to create namespaces."
}

install_tools() {
  [[ -x $TOOLS/bin/coredns ]] || conda_install "$TOOLS" \
    kubernetes-{server,node,client}=1.34.3 kubernetes-helm etcd coredns runc
  apt_install containerd containernetworking-plugins busybox-static iptables iproute2 buildah \
    mmdebstrap openssl procps
}

write_credentials() {
  local token
  token=$(openssl rand -hex 24)
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=cluster \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:localhost" \
    -keyout tls.key -out tls.crt 2>/dev/null
  echo "$token,admin,admin,system:masters" >tokens.csv
  {
    kubectl config set-cluster local --server=https://127.0.0.1:6443 \
      --certificate-authority=tls.crt --embed-certs
    kubectl config set-credentials admin --token="$token"
    kubectl config set-context local --cluster=local --user=admin --namespace=promote
    kubectl config use-context local
  } >/dev/null
}

is_running() { init_pid "$STATE" >/dev/null; }

enter() { exec nsenter --target "$(init_pid "$STATE")" --net -- "$@"; }

buildah() {
  command buildah --root "$TOOLS/images" --runroot "$TOOLS/images-run" --storage-driver overlay "$@"
}

# Turns a directory into the local image NAME.
commit() {
  local name=$1 rootfs=$2 container
  container=$(buildah from scratch)
  buildah add -q "$container" "$rootfs" /
  buildah config --env PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \
    --cmd 'sleep 2147483647' "$container"
  buildah commit -q --rm "$container" "$name"
  rm -rf --one-file-system "$rootfs"
} >/dev/null

make_bases() {
  local rootfs=$TOOLS/rootfs sources=/etc/apt/sources.list.d/debian.sources
  buildah inspect --type image localhost/base:local &>/dev/null && return
  rm -rf --one-file-system "$rootfs"
  mkdir -p "$rootfs/bin" && mkdir -m 1777 "$rootfs/tmp" && cp /bin/busybox "$rootfs/bin/"
  chroot "$rootfs" /bin/busybox --install -s /bin
  commit localhost/busybox:local "$rootfs"
  say "Making the base image"
  [[ -f $sources ]] || sources=/etc/apt/sources.list
  mmdebstrap --quiet --variant=apt bookworm "$rootfs" "$sources"
  conda_install "$rootfs/opt/tools" --always-copy --relocate-prefix /opt/tools nodejs=24 redis-server
  ln -s /opt/tools/bin/{node,npm,redis-server,redis-cli} "$rootfs/usr/local/bin/"
  commit localhost/base:local "$rootfs"
}

# IMAGE. Prints the folder of each node that lacks it.
nodes_without() {
  local dir
  for dir in $(node_dirs); do
    [[ -n $(ctr --address "$dir/containerd.sock" images list -q "name==$1") ]] || echo "$dir"
  done
}

load() {
  local archive=$STATE/image-$BASHPID.tar
  buildah push -q "$1" "docker-archive:$archive:$1" || return
  nodes_without "$1" |
    xargs -P 0 -I {} ctr --address {}/containerd.sock images import "$archive" >/dev/null || return
  rm "$archive"
}

is_loaded() { [[ -z $(nodes_without "$1") ]]; }

# Stands in for the images that fetch packages, with this machine's micromamba and certificate authorities.
make_fetcher() {
  local container authorities=/etc/ssl/certs/ca-certificates.crt
  buildah inspect --type image localhost/fetcher:local &>/dev/null && return
  container=$(buildah from localhost/base:local)
  buildah add -q "$container" "$(realpath "$(command -v micromamba)")" /usr/local/bin/micromamba
  buildah add -q "$container" $authorities $authorities
  buildah config --env NODE_EXTRA_CA_CERTS=$authorities "$container"
  buildah commit -q --rm "$container" localhost/fetcher:local
} >/dev/null

build_image() {
  make_fetcher
  buildah inspect --type image "$1" &>/dev/null ||
    buildah build -q --layers --isolation chroot --pull-never --tag "$1" \
      --build-arg BASE=localhost/base:local --build-arg MICROMAMBA=localhost/fetcher:local \
      --build-arg NPM=localhost/fetcher:local -f "$2" . >"$STATE/log/build-$BASHPID.log" 2>&1 ||
    { cat "$STATE/log/build-$BASHPID.log" && return 1; }
  load "$1"
}

# There is no provisioner, so claims bind to volumes that are made in advance.
make_volumes() {
  local i
  for i in {1..64}; do
    mkdir -p "$STATE/volumes/$i" && chmod 777 "$STATE/volumes/$i"
    cat <<YAML
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: local-$i }
spec:
  capacity: { storage: 10Gi }
  accessModes: [ReadWriteOnce]
  hostPath: { path: "$STATE/volumes/$i" }
YAML
  done | (enter kubectl create -f - >/dev/null)
}

# COUNT. `nodes` adds all but the first.
start() {
  install_tools
  make_bases
  down
  say "Starting the cluster"
  [[ ! -d $STATE ]] || rmdir "$STATE" # refuses a folder that holds someone else's files
  mkdir -m 700 "$STATE"
  cd "$STATE"
  echo native >driver
  cp /proc/self/cgroup cgroups
  write_credentials
  boot_node 1 "$STATE"
  load "$BUSYBOX_IMAGE"
  load "$REDIS_IMAGE"
  retry enter kubectl wait node/localhost --for condition=Ready --timeout 1s
  retry enter kubectl get serviceaccount default --namespace default
  make_volumes
}

down() {
  local dir parent
  for dir in $(node_dirs); do stop_node "$dir"; done
  [[ -e $STATE/cgroups ]] || return 0
  cut -d: -f3 "$STATE/cgroups" | sort -u | while read -r parent; do
    find /sys/fs/cgroup/{,*}"$parent/k8s.io" -depth -type d -delete 2>/dev/null || true
  done
  rm -rf --one-file-system "$STATE"
}
