# Fails a pull request that makes dsort more than 5% slower, and posts the comparison on it.
# Copy it to .github/workflows/. A machine of your own gives steadier times than a hosted runner.
name: Speed

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
      - uses: actions/setup-go@v5
        with:
          go-version-file: new/go.mod
          cache-dependency-path: new/go.sum
      - name: Build
        run: make -C old build && make -C new build
      - name: Measure
        run: |
          old/bin/dsort bench --no-probe --size 1GB --trials 10 --json old.json
          new/bin/dsort bench --no-probe --size 1GB --trials 10 --json new.json
      - name: Compare
        run: new/bin/dsort compare old.json new.json --threshold 5 --format markdown >comparison.md
      # A pull request from a fork may not comment, so the run's summary has the table too.
      - name: Post
        if: ${{ !cancelled() && hashFiles('comparison.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          IS_FORK: ${{ github.event.pull_request.head.repo.fork }}
        run: |
          cat comparison.md >>"$GITHUB_STEP_SUMMARY"
          if [ "$IS_FORK" != true ]; then
            gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file comparison.md --edit-last --create-if-none
          fi
