name: Release
on:
  push: { tags: ["v*"] }
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      # The repository variable RELEASE_REGISTRY, such as HOST/OWNER. The token must be able to push there.
      REGISTRY: ${{ vars.RELEASE_REGISTRY }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24, cache: npm }
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Check that the tag, the package and the chart agree
        run: |
          version=${GITHUB_REF_NAME#v}
          test -n "$REGISTRY"
          test "$version" = "$(jq -r .version package.json)"
          test "$version" = "$(yq .version charts/promote/Chart.yaml)"
          test "$version" = "$(yq .appVersion charts/promote/Chart.yaml)"
          echo "VERSION=$version" >>"$GITHUB_ENV"
      - run: npm ci && npm pack
      - name: Build and push the images, and point the chart at them
        run: |
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          # Claude Code may not be redistributed, so the published sandbox goes without it.
          scripts/images "$REGISTRY" --tag "$VERSION" --platform linux/amd64,linux/arm64 --pi-only
          yq -i '. *= load("images.yaml")' charts/promote/values.yaml
      - name: Package and push the chart
        run: |
          helm package charts/promote --destination chart
          helm push "chart/promote-$VERSION.tgz" "oci://$REGISTRY/charts"
      - run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md "promote-$VERSION.tgz" crds/*.yaml
