version: "2"

linters:
  default: standard
  disable:
    - govet # make lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    lll:
      line-length: 120
    misspell:
      locale: UK
      # Names that protocols and other programs spell the American way.
      ignore-rules:
        [authorization, unauthorized, canceled, color, center, dialog, license, catalog, humanize, organization]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gci
    - gofumpt
  settings:
    gci:
      sections: [standard, default, prefix(github.com/weir/weir)]
    gofumpt:
      module-path: github.com/weir/weir

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
