version: "2"
run:
  build-tags: [e2e, robustness]
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - gocritic
  - misspell
  - nolintlint
  - revive
  - unconvert
  - usestdlibvars
  settings:
    depguard:
      rules:
        # Imports point one way: docs/design/architecture.md has the picture.
        library:
          files: ["**/client/**", "**/internal/engine/**", "**/internal/lease/**", "**/internal/sessions/**", "!**/test/**", "!$test"]
          deny:
          - {pkg: sigs.k8s.io/controller-runtime, desc: apps link the client library and should not pay for this}
          - {pkg: github.com/spf13/cobra, desc: apps link the client library and should not pay for this}
          - {pkg: github.com/appstate-dev/appstate/internal/projection, desc: apps link the client library and should not pay for this}
        format:
          files: ["**/internal/format/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/lsm, desc: format knows only bytes}
          - {pkg: github.com/appstate-dev/appstate/internal/locks, desc: format knows only bytes}
          - {pkg: github.com/appstate-dev/appstate/internal/state, desc: format knows only bytes}
          - {pkg: github.com/appstate-dev/appstate/internal/outcome, desc: format knows only bytes}
        lsm:
          files: ["**/internal/lsm/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/locks, desc: state joins packed keys and sessions}
          - {pkg: github.com/appstate-dev/appstate/internal/state, desc: state joins packed keys and sessions}
        locks:
          files: ["**/internal/locks/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/lsm, desc: state joins packed keys and sessions}
          - {pkg: github.com/appstate-dev/appstate/internal/state, desc: state joins packed keys and sessions}
        replica:
          files: ["**/internal/engine/replica/*"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/engine/commit, desc: the writer and the packer are built on the replica}
          - {pkg: github.com/appstate-dev/appstate/internal/engine/pack, desc: the writer and the packer are built on the replica}
        writer:
          files: ["**/internal/engine/commit/*"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/engine/pack, desc: the packer is built on the writer}
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/sessions, desc: sessions are built on the engine}
        beneath-the-library:
          files: ["**/internal/**", "**/controller/**", "!**/internal/plugin/**", "!**/internal/testing/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/client/, desc: the public packages are built from these parts}
        beneath-the-engine:
          files: ["**/internal/format/**", "**/internal/lsm/**", "**/internal/locks/**", "**/internal/state/**", "**/internal/exportfile/**", "**/internal/kube/**", "**/internal/segment/**", "**/internal/lease/**", "**/internal/projection/**", "**/internal/revision/**", "**/controller/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/engine, desc: what the engine and the controller share lies beneath both}
        no-requests:
          files: ["**/internal/valuetype/**", "**/internal/field/**", "**/internal/format/**", "**/internal/lsm/**", "**/internal/locks/**", "**/internal/state/**", "**/internal/exportfile/**", "**/internal/projection/**", "**/internal/revision/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/kube, desc: this code makes no requests}
          - {pkg: k8s.io/client-go, desc: this code makes no requests}
          - {pkg: net/http, desc: this code makes no requests}
        programs:
          files: ["**/apis/**", "**/client/**", "**/internal/**", "!**/internal/plugin/**", "!**/controller/**", "!**/test/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/plugin, desc: nothing is built on the plugin}
          - {pkg: github.com/appstate-dev/appstate/controller, desc: nothing is built on the controller}
        flags-and-output:
          files: ["**/internal/plugin/**", "**/controller/**", "!**/internal/plugin/cli/*", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/plugin/cli, desc: the command line is built on the rest}
          - {pkg: github.com/spf13/cobra, desc: flags belong in internal/plugin/cli}
        product:
          files: ["**/apis/**", "**/client/**", "**/controller/**", "**/internal/**", "!**/internal/testing/**", "!**/test/**", "!$test"]
          deny:
          - {pkg: github.com/appstate-dev/appstate/internal/testing, desc: only tests import these}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/appstate-dev/appstate]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
