# Copy this to .github/workflows/ in a project's repository. It fails if an image is no longer admitted, if the
# lock is out of date, or if a node differs from the project.
#
# A plan reads the nodes as root, so keep the key in an environment that only the main branch may use, and
# don't run this for pull requests. It needs no admin key.
name: outfit

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *" # new advisories arrive when nothing is pushed

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  plan:
    runs-on: ubuntu-latest
    environment: fleet
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true, cache: false}
      # This build reaches amd64 nodes. For arm64 ones too, install the .deb instead.
      - name: Install Outfit
        run: CGO_ENABLED=0 go install github.com/outfit/outfit/cmd/outfit@v0.1.0
      - name: Check the project
        run: outfit check
      - name: Judge its images
        run: outfit mirror --locked --sarif outfit.sarif
      - name: Show the findings in code scanning
        if: ${{ !cancelled() && hashFiles('outfit.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with: {sarif_file: outfit.sarif}
      - name: Set SSH up
        env:
          KEY: ${{ secrets.SSH_KEY }}
          KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
        run: |
          umask 077
          mkdir -p ~/.ssh
          printf '%s\n' "$KEY" > ~/.ssh/id_ed25519
          printf '%s\n' "$KNOWN_HOSTS" > ~/.ssh/known_hosts
      - name: Compare the nodes with the project
        run: outfit plan --check --locked
