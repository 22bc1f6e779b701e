name: CI
on:
  push: { branches: [main] }
  pull_request:
permissions:
  contents: read
jobs:
  test:
    # The runner has Docker, kind, kubectl and helm, so the cluster tests run on kind.
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: "20.19" }
      - run: echo "PROMOTE_OLD_NODE=$(dirname "$(command -v node)")" >>"$GITHUB_ENV"
      - uses: actions/setup-node@v4
        with: { node-version: 24, cache: npm }
      - run: sudo apt-get update && sudo apt-get install -y redis-server busybox-static
      - run: bash .ci/run
