version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - errorlint
    - exhaustive
    - gocognit
    - gosec
    - misspell
    - nilerr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    gosec:
      excludes:
        - G104 # errcheck does this
        - G204 # running the commands that a user declares is the product's job
        - G304 # and so is reading the files that a user names
        - G702 # this is G204 again, found by tracing values
        - G703 # and this is G304
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A deferred Close is for what was only read. Writers check theirs.
      - linters: [errcheck]
        source: '^\s*defer [\w.]+\.Close\(\)$'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/outfit/outfit]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
