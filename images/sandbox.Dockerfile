# The image of the chart's pools. The context is the repository's root.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}
# isal has igzip, which unpacks a bundle in half the time of gzip.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      bash ca-certificates curl gh git isal jq procps python-is-python3 python3 ripgrep \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10003 --user-group --no-create-home --home-dir /workspace sandbox \
 && install -d -o sandbox -g sandbox /workspace
# The image declares the programs that preflight counts on, and does not build if one is missing.
# Some Node bases keep npx off the PATH.
COPY images/sandbox.inventory.json /etc/promote/
RUN { command -v npx || ln -s "$(dirname "$(realpath "$(command -v node)")")/npx" /usr/local/bin/; } \
 && jq -r '.binaries[]' /etc/promote/sandbox.inventory.json >/etc/promote/inventory \
 && rm /etc/promote/sandbox.inventory.json \
 && xargs -n 1 sh -c 'command -v "$0" >/dev/null || { echo "missing: $0"; exit 1; }' </etc/promote/inventory
USER 10003:10003
WORKDIR /workspace
CMD ["sleep", "infinity"]
