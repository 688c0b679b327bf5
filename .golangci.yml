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
        rm:
          files: ["${base-path}/rm/**"]
          deny:
            - &cli {pkg: github.com/clew/clew/internal/cli, desc: it is in a row above this package}
            - &nm {pkg: github.com/clew/clew/nm, desc: "only the command line joins rm, nm and am"}
            - &am {pkg: github.com/clew/clew/am, desc: "only the command line joins rm, nm and am"}
            - &web {pkg: github.com/clew/clew/internal/web, desc: the command line plugs adapters in}
            - &rest {pkg: github.com/clew/clew/internal/hadoop/rest, desc: the command line plugs adapters in}
            - &ipc {pkg: github.com/clew/clew/internal/hadoop/ipc, desc: the command line plugs adapters in}
        nm:
          files: ["${base-path}/nm/**"]
          deny:
            - *cli
            - &rm {pkg: github.com/clew/clew/rm, desc: "only the command line joins rm, nm and am"}
            - *am
            - *web
            - *rest
            - *ipc
        am:
          files: ["${base-path}/am/**"]
          deny:
            - *cli
            - *rm
            - *nm
            - &telemetry {pkg: github.com/clew/clew/telemetry, desc: it is not for this package}
            - &projections {pkg: github.com/clew/clew/projections, desc: it is not for this package}
        telemetry:
          files: ["${base-path}/telemetry/**", "${base-path}/grafana/**"]
          deny: [*cli, *rm, *nm, *am]
        views:
          files: ["${base-path}/projections/**", "${base-path}/client/**"]
          deny:
            - *cli
            - *rm
            - *nm
            - *am
            - *telemetry
            - &grafana {pkg: github.com/clew/clew/grafana, desc: it is in a row above this package}
        foundations:
          files: ["${base-path}/eventlog/**", "${base-path}/internal/**", "!${base-path}/internal/cli/**", "!${base-path}/internal/web/**"]
          deny:
            - *cli
            - *rm
            - *nm
            - *am
            - *telemetry
            - *grafana
            - *projections
            - &client {pkg: github.com/clew/clew/client, desc: it is in a row above this package}
        web:
          list-mode: lax
          files: ["${base-path}/internal/web/**"]
          deny: [*cli, *rm, *nm, *am, *projections]
          allow: [github.com/clew/clew/internal/cli/render, github.com/clew/clew/internal/cli/when]
        api:
          list-mode: lax
          files: ["${base-path}/api/**"]
          deny: [{pkg: github.com/clew/clew/, desc: it is in a row above this package}]
          allow: [github.com/clew/clew/api]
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
