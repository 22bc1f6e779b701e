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
USER 10003:10003
WORKDIR /workspace
CMD ["sleep", "infinity"]
