# The image of the chart's pools. The context is the repository's root.
ARG BASE=node:24-bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

# Debian's gh asks GitHub for fields that it has removed, so that `gh pr view` fails. micromamba
# checks a package against conda-forge's index, and on x86-64 the program is checked against this too.
FROM ${MICROMAMBA} AS gh
ARG GH_VERSION=2.102.0
ARG GH_SHA256_X86_64=1df795085193209cabb66104ba1cbb85d45e5d26b9b2bbe146e7617080756d0e
RUN micromamba create -y -q -p /tmp/gh --override-channels -c conda-forge "gh==${GH_VERSION}" \
 && { [ "$(uname -m)" != x86_64 ] || echo "${GH_SHA256_X86_64}  /tmp/gh/bin/gh" | sha256sum -c; }

FROM ${BASE}
# isal has igzip, which unpacks a bundle in half the time of gzip.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      bash ca-certificates curl git isal jq procps python-is-python3 python3 ripgrep \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10003 --user-group --no-create-home --home-dir /workspace sandbox \
 && install -d -o sandbox -g sandbox /workspace
COPY --from=gh --chown=0:0 /tmp/gh/bin/gh /usr/local/bin/
ENV GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=false
# The image declares the programs that preflight counts on, and does not build if one is missing.
# Some Node bases keep npx off the PATH.
COPY images/sandbox.inventory.json /etc/promote/
RUN { command -v npx || ln -s "$(dirname "$(realpath "$(command -v node)")")/npx" /usr/local/bin/; } \
 && gh --version \
 && jq -r '.binaries[]' /etc/promote/sandbox.inventory.json >/etc/promote/inventory \
 && rm /etc/promote/sandbox.inventory.json \
 && xargs -n 1 sh -c 'command -v "$0" >/dev/null || { echo "missing: $0"; exit 1; }' </etc/promote/inventory
USER 10003:10003
WORKDIR /workspace
CMD ["sleep", "infinity"]
