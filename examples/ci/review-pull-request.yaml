# Has the bundle's /review command read each pull request in the cluster, and posts its answer.
# Save it as .github/workflows/review.yaml. docs/unattended.md has the rest of the set-up.
name: review
on: pull_request
permissions:
  pull-requests: write
concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  review:
    # GitHub gives no secrets to a pull request from a fork.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    container:
      # The image promote-cli, with its tag, as in the chart's runs.image.
      image: ${{ vars.PROMOTE_IMAGE }}
      # The runner's folders belong to another user than the image's.
      options: --user root
    steps:
      - name: Review
        # Whoever opens a pull request writes its title, so it reaches the shell only as a variable.
        env:
          # A kubeconfig for an account that is bound to the Role promote-runner.
          CLUSTER_ACCESS: ${{ secrets.PROMOTE_KUBECONFIG }}
          REPOSITORY: ${{ github.event.repository.clone_url }}
          NUMBER: ${{ github.event.pull_request.number }}
          TITLE: ${{ github.event.pull_request.title }}
        run: |
          printf %s "$CLUSTER_ACCESS" >"$RUNNER_TEMP/kubeconfig"
          exec promote run --kubeconfig "$RUNNER_TEMP/kubeconfig" --bundle billing \
            --repo "$REPOSITORY" --ref "refs/pull/$NUMBER/head" \
            --max-cost 2 --timeout 20m --label "pull-request=$NUMBER" \
            -- review "$TITLE" >review.md
      - name: Comment
        uses: actions/github-script@v7
        with:
          script: |
            const body = require("node:fs").readFileSync("review.md", "utf8");
            await github.rest.issues.createComment({ ...context.repo, issue_number: context.issue.number, body });
