# The PR gate, for .github/workflows/. Set the repository variable FARM_SOURCE to what pip should
# install: git+URL of farm's repository, with @ and a commit.
name: farm check

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

# A newer push replaces the older check.
concurrency:
  group: farm-check-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    # A PR's runtime is native code that runs on this machine and its phones, so not a fork's.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux]
    timeout-minutes: 90
    steps:
      - name: Check out the PR, merged into its target
        uses: actions/checkout@v4
        with:
          fetch-depth: 2
          lfs: true

      - name: Check out the target as it was merged
        run: |
          git worktree prune
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1

      - name: Install farm
        env:
          FARM_SOURCE: ${{ vars.FARM_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet "$FARM_SOURCE"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

      # This also writes the job's summary. Any exit code but 0 fails the job.
      - name: Compare
        run: |
          farm check "$RUNNER_TEMP/base/farm.toml" farm.toml \
            --out farm-report --markdown farm-report/comment.md --junit farm-report/junit.xml

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: farm-report
          path: farm-report

      - name: Comment, or update the earlier comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PR: ${{ github.event.pull_request.number }}
        run: |
          body=farm-report/comment.md
          if [ ! -s "$body" ]; then
            # An earlier push's verdict must not stay up as if it were this one's.
            mkdir -p farm-report
            printf '<!-- farm -->\n## farm: no verdict\n\nThe check did not finish.\n' > "$body"
          fi
          printf '\n[Log and HTML report](%s)\n' \
            "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" >> "$body"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- farm -->"))) | .id'
          earlier=$(gh api --paginate "$issues/$PR/comments" --jq "$ours" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$issues/comments/$earlier" --field "body=@$body"
          else
            gh api --silent "$issues/$PR/comments" --field "body=@$body"
          fi
