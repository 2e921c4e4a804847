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
        only-cli-names-a-kind:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/engine/**", "!**/internal/testenv/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/engine/, desc: only internal/cli names a kind }
        nothing-imports-cli:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/cli, desc: imports point from cli to the rest }
            - { pkg: github.com/corbel-iac/corbel/internal/view, desc: imports point from cli to the rest }
        lifecycle-knows-no-server:
          files: ["**/internal/run/**", "**/internal/ledger/**", "**/internal/event/**", "**/internal/eval/**", "**/internal/config/**", "**/internal/engine/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/api, desc: the server builds on the lifecycle }
            - { pkg: github.com/corbel-iac/corbel/internal/control, desc: the server builds on the lifecycle }
            - { pkg: github.com/corbel-iac/corbel/internal/job, desc: the server builds on the lifecycle }
            - { pkg: github.com/corbel-iac/corbel/internal/server, desc: the server builds on the lifecycle }
            - { pkg: github.com/corbel-iac/corbel/internal/store, desc: the server builds on the lifecycle }
            - { pkg: github.com/corbel-iac/corbel/internal/worker, desc: the server builds on the lifecycle }
        engines-know-no-graph:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/run, desc: an engine has only its session }
            - { pkg: github.com/corbel-iac/corbel/internal/graph, desc: an engine has only its session }
            - { pkg: github.com/corbel-iac/corbel/internal/ledger, desc: an engine has only its session }
            - { pkg: github.com/corbel-iac/corbel/internal/event, desc: an engine has only its session }
        evaluation-keeps-nothing:
          files: ["**/internal/config/**", "**/internal/eval/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/run, desc: evaluation comes before any run }
            - { pkg: github.com/corbel-iac/corbel/internal/ledger, desc: evaluation comes before any run }
            - { pkg: github.com/corbel-iac/corbel/internal/event, desc: evaluation comes before any run }
        jobs-have-no-database:
          files: ["**/internal/job/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/store, desc: a job asks its worker }
            - { pkg: github.com/corbel-iac/corbel/internal/worker, desc: a job asks its worker }
            - { pkg: github.com/corbel-iac/corbel/internal/control, desc: a job asks its worker }
            - { pkg: github.com/corbel-iac/corbel/internal/server, desc: a job asks its worker }
        routes-know-no-storage:
          files: ["**/internal/server/**", "**/internal/api/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/control, desc: routes reach storage through a Backend }
            - { pkg: github.com/corbel-iac/corbel/internal/ledger, desc: routes reach storage through a Backend }
            - { pkg: github.com/corbel-iac/corbel/internal/run, desc: routes reach storage through a Backend }
            - { pkg: github.com/corbel-iac/corbel/internal/store, desc: routes reach storage through a Backend }
            - { pkg: github.com/corbel-iac/corbel/internal/worker, desc: routes reach storage through a Backend }
        leaves-are-leaves:
          files: ["**/internal/{addr,compose,function,git,graph,inventory,jinja,kube,lock,plan,proc,pytext,remote,secret,source,suggest,textfile,value}/**", "!$test"]
          deny:
            - { pkg: github.com/corbel-iac/corbel/internal/api, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/config, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/control, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/engine, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/eval, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/event, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/job, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/ledger, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/run, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/server, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/store, desc: a leaf imports only leaves }
            - { pkg: github.com/corbel-iac/corbel/internal/worker, desc: a leaf imports only leaves }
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
