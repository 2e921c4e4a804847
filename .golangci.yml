version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|println)$
          msg: only internal/view prints
    depguard:
      rules:
        core-knows-no-kind:
          files: ["**/internal/config/**", "**/internal/eval/**", "**/internal/run/**", "**/internal/ledger/**", "**/internal/view/**", "!$test"]
          deny:
            - pkg: github.com/corbel-iac/corbel/internal/engine/
              desc: only internal/cli names a kind
            - pkg: github.com/corbel-iac/corbel/internal/cli
              desc: imports point from cli to run to the leaves
        engines-know-no-graph:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - pkg: github.com/corbel-iac/corbel/internal/run
              desc: an engine knows nothing of the lifecycle
            - pkg: github.com/corbel-iac/corbel/internal/graph
              desc: an engine knows nothing of the graph
            - pkg: github.com/corbel-iac/corbel/internal/ledger
              desc: an engine knows nothing of the ledger
            - pkg: github.com/corbel-iac/corbel/internal/view
              desc: an engine knows nothing of the terminal
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^bench/
        linters: [forbidigo]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
