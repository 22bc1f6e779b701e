# Run `npm run build` first. The context is the repository's root.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}
# Pi is in the bundle, at the version in package-lock.json.
COPY dist/harness/ /app/
ENV HOME=/tmp PI_OFFLINE=1
USER 10004:10004
CMD ["node", "/app/main.js"]
