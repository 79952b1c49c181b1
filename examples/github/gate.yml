# Fails a pull request that makes dsort more than 5% slower, or that cannot be judged, and posts the comparison on it.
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
        id: build
        run: make -C old build && make -C new build
      # The two builds take turns, so that the runner's neighbours slow both alike.
      - name: Measure
        run: |
          status=0
          new/bin/dsort bench --against old/bin/dsort --threshold 5 --time-limit 15m --size 200MB \
            --json result.json || status=$?
          case $status in
            0) ;;
            1) echo "::error::The change is slower, or one of its trials failed. See the summary." ;;
            *) echo "::error::The change could not be judged, which is not a slowdown. The error above says why." ;;
          esac
          exit $status
      # These steps also run after the gate has failed, so that an earlier comment does not go on saying "Passed".
      # The step above has set the check's result, so this one only needs to leave a page.
      - name: Write the page
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: new/bin/dsort compare result.json --threshold 5 --format markdown >comparison.md || test -s comparison.md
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
