# Checks the lockfile and the manifest on every change, and pushes the bundle from main.
# The lockfile must come from `promote build --scope project --oci ghcr.io/OWNER/billing`, so that
# CI gets the same digest and knows the repository. The job needs no access to the cluster.
name: promote
on:
  pull_request:
  push: { branches: [main] }
permissions:
  contents: read
  packages: write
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
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          printf %s "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          npx --no promote push --locked --no-apply
