# Run `npm run build` first. The context is the repository's root.
# It runs detached and scheduled workflows, and serves as `promote` in a CI job.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}
COPY dist/cli/ /app/
RUN printf '#!/bin/sh\nexec node /app/main.cjs "$@"\n' >/usr/local/bin/promote && chmod 755 /usr/local/bin/promote
ENV HOME=/tmp
WORKDIR /tmp
USER 10005:10005
CMD ["promote", "--help"]
