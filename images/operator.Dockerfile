# Run `npm run build` first. The context is the repository's root.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}
COPY dist/operator/ /app/
USER 10001:10001
# @dot-i/k8s-operator loads a deprecated module, and the warning would be a log line that is not JSON.
CMD ["node", "--no-deprecation", "--max-semi-space-size=8", "/app/main.js"]
