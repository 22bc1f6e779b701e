# The image of the chart's pools. The context is the repository's root.
#
# The default target has Claude Code, whose licence grants no right to redistribute it: build that
# one for yourself. The target `pi-only` leaves it out, and is the one that a release publishes.
ARG BASE=node:24-bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2
ARG NPM=${BASE}

# Debian has no uv, and its gh asks GitHub for fields that it has removed, so that `gh pr view` fails.
# micromamba checks a package against conda-forge's index. On x86-64 the programs are checked here too.
FROM ${MICROMAMBA} AS conda
ARG GH_VERSION=2.102.0
ARG GH_SHA256_X86_64=1df795085193209cabb66104ba1cbb85d45e5d26b9b2bbe146e7617080756d0e
ARG UV_VERSION=0.12.21
ARG UV_SHA256_X86_64=55a992ecabd77c860c548f17079a1bef29403236f0b23817897c2514f58a4e38
RUN micromamba create -y -q -p /tmp/tools --override-channels -c conda-forge \
      "gh==${GH_VERSION}" "uv==${UV_VERSION}" \
 && cd /tmp/tools/bin \
 && { [ "$(uname -m)" != x86_64 ] \
      || printf '%s  gh\n%s  uv\n' "${GH_SHA256_X86_64}" "${UV_SHA256_X86_64}" | sha256sum -c; }

FROM ${NPM} AS pnpm
ARG PNPM_VERSION=12.31.0
RUN npm install --global --prefix /opt/pnpm --allow-scripts=pnpm "pnpm@${PNPM_VERSION}"

FROM ${NPM} AS claude-code
ARG CLAUDE_CODE_VERSION=2.1.358
# The package for this platform holds the program. The other would only link to it.
RUN npm install --prefix /tmp/npm --ignore-scripts "@anthropic-ai/claude-code@${CLAUDE_CODE_VERSION}" \
 && mv /tmp/npm/node_modules/@anthropic-ai/claude-code-linux-* /opt/claude-code

FROM ${BASE} AS pi-only
# isal has igzip, which unpacks a bundle in half the time of gzip.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      bash ca-certificates curl git isal jq procps python-is-python3 python3 ripgrep \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10003 --user-group --no-create-home --home-dir /workspace sandbox \
 && install -d -o sandbox -g sandbox /workspace
COPY --from=conda --chown=0:0 /tmp/tools/bin/gh /tmp/tools/bin/uv /tmp/tools/bin/uvx /usr/local/bin/
COPY --from=pnpm /opt/pnpm /opt/pnpm
ENV GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=false
# The image declares the programs that preflight counts on, and does not build if one is missing.
# Some Node bases keep npx off the PATH.
COPY images/sandbox.inventory.json /etc/promote/
RUN { command -v npx || ln -s "$(dirname "$(realpath "$(command -v node)")")/npx" /usr/local/bin/; } \
 && ln -s /opt/pnpm/bin/pnpm /opt/pnpm/bin/pnpx /usr/local/bin/ \
 && gh --version && uvx --version && pnpm --version \
 && jq -r '.binaries[]' /etc/promote/sandbox.inventory.json >/etc/promote/inventory \
 && rm /etc/promote/sandbox.inventory.json \
 && xargs -n 1 sh -c 'command -v "$0" >/dev/null || { echo "missing: $0"; exit 1; }' </etc/promote/inventory
USER 10003:10003
WORKDIR /workspace
CMD ["sleep", "infinity"]

FROM pi-only
COPY --from=claude-code /opt/claude-code/claude /usr/local/bin/
COPY --from=claude-code /opt/claude-code/LICENSE.md /usr/local/share/doc/claude-code/
