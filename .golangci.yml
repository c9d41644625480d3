version: "2"

run:
  build-tags: [e2e, compatibility]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - forcetypeassert
    - gocognit
    - gocritic
    - godox
    - intrange
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    depguard:
      rules:
        product:
          files: ["!$test", "!${config-path}/test/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/test, desc: the product does not depend on its harness}
        everywhere:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: controllers are tested on real API servers}
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: controllers are tested on real API servers}
        api:
          files: ["${config-path}/api/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: api is what the rest builds on}
            - {pkg: sigs.k8s.io/controller-runtime, desc: importing the types must cost their users little}
        kube:
          files: ["${config-path}/internal/kube/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal/kube]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: facts about objects build only on api}
        plan:
          files: ["${config-path}/internal/plan/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal/kube, pilotfish.dev/pilotfish/internal/plan]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: decisions build only on facts}
            - {pkg: context, desc: a decision has no context}
            - {pkg: k8s.io/client-go, desc: a decision has no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: a decision has no client or logger}
        remote:
          files: ["${config-path}/internal/remote/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal/kube]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: reaching a cluster takes no decision}
        uninstall:
          files: ["${config-path}/internal/uninstall/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal/kube, pilotfish.dev/pilotfish/internal/plan, pilotfish.dev/pilotfish/internal/remote]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: the hook uses it without the plugin}
        plugin:
          files: ["${config-path}/internal/plugin/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: the plugin shares only internal/ with the controller}
        gateway:
          files: ["${config-path}/internal/gateway/**", "${config-path}/internal/pathprobe/**", "${config-path}/internal/pki/**"]
          list-mode: lax
          allow: [pilotfish.dev/pilotfish/api, pilotfish.dev/pilotfish/internal/kube, pilotfish.dev/pilotfish/internal/plan, pilotfish.dev/pilotfish/internal/gateway, pilotfish.dev/pilotfish/internal/pathprobe, pilotfish.dev/pilotfish/internal/pki]
          deny:
            - {pkg: pilotfish.dev/pilotfish, desc: the gateway shares only facts and decisions with the controller}
        webhook:
          files: ["${config-path}/webhook/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/reconcile, desc: only cmd joins the three parts}
            - {pkg: pilotfish.dev/pilotfish/certs, desc: only cmd joins the three parts}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: admission reads nothing from the cluster}
        reconcile:
          files: ["${config-path}/reconcile/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/webhook, desc: only cmd joins the three parts}
            - {pkg: pilotfish.dev/pilotfish/certs, desc: only cmd joins the three parts}
        certs:
          files: ["${config-path}/certs/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/webhook, desc: only cmd joins the three parts}
            - {pkg: pilotfish.dev/pilotfish/reconcile, desc: only cmd joins the three parts}
        controllers:
          files: ["${config-path}/reconcile/internal/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/reconcile/internal/controller, desc: only package reconcile imports a controller}
        reporting:
          files: ["${config-path}/reconcile/internal/status/**", "${config-path}/reconcile/internal/metrics/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/reconcile/internal/apply, desc: the writers report; reporting does not use them}
        runtime:
          files: ["${config-path}/reconcile/internal/runtime/**"]
          deny:
            - {pkg: pilotfish.dev/pilotfish/reconcile/internal/apply, desc: the runtime is the lowest layer of reconcile}
            - {pkg: pilotfish.dev/pilotfish/reconcile/internal/status, desc: the runtime is the lowest layer of reconcile}
            - {pkg: pilotfish.dev/pilotfish/reconcile/internal/metrics, desc: the runtime is the lowest layer of reconcile}
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until)$', msg: a decision is given the time}
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      # A table's functions are the test itself, and failures should point into them.
      test: {begin: false}

  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: ^internal/plan/}
      - {linters: [forbidigo], path: _test\.go$}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [pilotfish.dev/pilotfish]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
