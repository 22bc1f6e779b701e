# Sourced by the scripts that install tools. What they download stays under $CACHE.
CACHE=${PROMOTE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/promote}
export PROMOTE_CACHE=$CACHE

say() { echo "$*" >&2; }
die() { say "$*" && exit 1; }
has() { command -v "$1" >/dev/null; }

conda_tool() { command -v micromamba || command -v mamba || command -v conda; }

# PREFIX PACKAGE...
conda_install() {
  local tool
  tool=$(conda_tool) || return
  say "Installing from conda-forge into $1"
  "$tool" create -y -q --override-channels -c conda-forge -p "$@" >/dev/null
}

can_apt() { has apt-get && ((EUID == 0)); }

# PACKAGE...
apt_install() {
  dpkg -s "$@" &>/dev/null && return
  can_apt || return
  say "Installing $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# FOLDER PACKAGE: for a server, which installing would also start.
apt_unpack() {
  has apt-get || return
  say "Unpacking $2 into $1"
  if can_apt; then apt-get update -qq || return; fi
  mkdir -p "$1" && (cd "$1" && apt-get download -qq -o APT::Sandbox::User=root "$2" && dpkg-deb -x "$2"_*.deb .)
}

# The oldest Redis that docs/install.md allows. Without conda, its tests use the usual one.
need_old_redis() {
  local prefix=$CACHE/redis-6.2
  [[ -x $prefix/bin/redis-server ]] || conda_install "$prefix" redis-server=6.2 || return 0
  export PROMOTE_OLD_REDIS=$prefix/bin/redis-server
}

need_redis() {
  export PATH=$PATH:$CACHE/redis/bin
  has redis-server || conda_install "$CACHE/redis" redis-server || apt_install redis-server ||
    die "Install redis-server (or micromamba), then run this again."
}

# A real registry, and the clients that must be able to read and sign what promote pushes.
need_registry_tools() {
  local prefix=$CACHE/registry-tools
  export PATH=$prefix/bin:$CACHE/docker-registry/usr/bin:$PATH
  { has oras && has crane && has cosign; } || conda_install "$prefix" oras=1 crane cosign=3 || return
  has docker-registry || apt_unpack "$CACHE/docker-registry" docker-registry
}
