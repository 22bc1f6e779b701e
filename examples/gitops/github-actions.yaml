# Checks the lockfile and the manifest on every change, and uploads the blob from main.
# The lockfile must come from `promote build --scope project`, so that CI gets the same digest.
name: promote
on:
  pull_request:
  push: { branches: [main] }
permissions:
  contents: read
jobs:
  promote:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      # promote is a devDependency of this repository.
      - run: npm ci
      - run: npx --no promote build --check
      - run: npx --no promote manifest | diff deploy/promote/billing.yaml -
      - if: github.ref == 'refs/heads/main'
        env:
          # A kubeconfig for an account that is bound to the Role promote-pusher.
          CLUSTER_ACCESS: ${{ secrets.PROMOTE_KUBECONFIG }}
        run: |
          printf %s "$CLUSTER_ACCESS" >"$RUNNER_TEMP/kubeconfig"
          npx --no promote push --locked --no-apply --kubeconfig "$RUNNER_TEMP/kubeconfig" -n agents
