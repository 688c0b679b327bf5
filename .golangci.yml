version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, unconvert]
  settings:
    misspell:
      ignore-rules: [cancelled]
    # The layout of docs/architecture.md: a package imports only from the rows below its own.
    depguard:
      rules:
        api:
          list-mode: lax
          files: ["${base-path}/api/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
        foundations:
          list-mode: lax
          files: ["${base-path}/eventlog/**", "${base-path}/internal/audit/**", "${base-path}/internal/auth/**", "${base-path}/internal/backup/**", "${base-path}/internal/kafkaconf/**", "${base-path}/internal/remotelog/**", "${base-path}/internal/cluster/**", "${base-path}/internal/config/**", "${base-path}/internal/explain/**", "${base-path}/internal/hadoop/conf/**", "${base-path}/internal/rpc/**", "${base-path}/internal/testlog/**", "${base-path}/internal/testpeer/**", "${base-path}/internal/text/**", "${base-path}/internal/version/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/audit
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
        views:
          list-mode: lax
          files: ["${base-path}/projections/**", "${base-path}/client/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
            - github.com/clew/clew/projections
            - github.com/clew/clew/client
        telemetry:
          list-mode: lax
          files: ["${base-path}/telemetry/**", "${base-path}/grafana/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
            - github.com/clew/clew/projections
            - github.com/clew/clew/client
            - github.com/clew/clew/telemetry
            - github.com/clew/clew/grafana
        am:
          list-mode: lax
          files: ["${base-path}/am/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
            - github.com/clew/clew/client
            - github.com/clew/clew/am
        nm:
          list-mode: lax
          files: ["${base-path}/nm/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
            - github.com/clew/clew/client
            - github.com/clew/clew/nm
        rm:
          list-mode: lax
          files: ["${base-path}/rm/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is not in a row below this package}]
          allow:
            - github.com/clew/clew/api
            - github.com/clew/clew/eventlog
            - github.com/clew/clew/internal/audit
            - github.com/clew/clew/internal/backup
            - github.com/clew/clew/internal/kafkaconf
            - github.com/clew/clew/internal/auth
            - github.com/clew/clew/internal/cluster
            - github.com/clew/clew/internal/config
            - github.com/clew/clew/internal/explain
            - github.com/clew/clew/internal/hadoop/conf
            - github.com/clew/clew/internal/rpc
            - github.com/clew/clew/internal/testlog
            - github.com/clew/clew/internal/testpeer
            - github.com/clew/clew/internal/text
            - github.com/clew/clew/internal/version
            - github.com/clew/clew/projections
            - github.com/clew/clew/telemetry
            - github.com/clew/clew/client
            - github.com/clew/clew/rm
        pure-decisions:
          files: ["${base-path}/rm/internal/core/**", "${base-path}/rm/internal/scheduler/**", "${base-path}/internal/cluster/**", "!$test"]
          deny:
            - {pkg: os, desc: decisions and Apply do no I/O}
            - {pkg: net/http, desc: decisions and Apply do no I/O}
            - {pkg: math/rand, desc: decisions and Apply are deterministic}
            - {pkg: sync, desc: one goroutine owns the state}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
