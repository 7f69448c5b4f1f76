version: "2"

run:
  timeout: 10m
  build-tags: [soak, frameworks]
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - godox
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      # A struct tag cannot be wrapped, and the doc tag holds a config key's whole description.
      - {linters: [lll], source: '`key:".*"`'}
  settings:
    gocognit:
      min-complexity: 20
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the list of docs/architecture.md. Tests, and dag/dagtest which serves them, may look up.
    depguard:
      rules:
        gin:
          files: ["!$test", "!${config-path}/gateway/*/**", "!${config-path}/cmd/**"]
          deny:
            - {pkg: github.com/gin-gonic/gin, desc: gin stops at the doors}
        cgo:
          files: ["!$test", "!${config-path}/backends/internal/engine/**"]
          deny:
            - {pkg: github.com/yalue/onnxruntime_go, desc: backends/internal/engine is the only cgo}
        service:
          files: ["!$test", "${config-path}/gateway/*.go"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/gateway/rest, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/kserve, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/konduit, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/kafka, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/mqtt, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/console, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/admin, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/compat, desc: doors import the service}
            - {pkg: github.com/tutti-gateway/tutti/gateway/openapi, desc: doors import the service}
        no-formats-in-doors:
          files: ["!$test", "${config-path}/gateway/**", "!${config-path}/gateway/{kserve,konduit}/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/configs/repository, desc: use the endpoint}
            - {pkg: github.com/tutti-gateway/tutti/configs/konduitfile, desc: use the endpoint}
            - {pkg: github.com/tutti-gateway/tutti/configs/tuttifile, desc: use the endpoint}
            - {pkg: github.com/tutti-gateway/tutti/internal/codec/record, desc: use the endpoint}
        no-records-in-dag:
          files: ["!$test", "${config-path}/{dag,configs/endpoint,internal/codec/rowjson}/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/internal/codec/record, desc: only Konduit's packages know its records}
        families:
          files: ["!$test", "${config-path}/backends/internal/models/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/backends/internal/onnxir, desc: a family composes the layers of nn}
            - {pkg: github.com/tutti-gateway/tutti/backends/internal/engine, desc: a family knows no device}
        any-protocol:
          files: ["!$test", "${config-path}/backends/internal/pool/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/kserve, desc: the pool serves any protocol}
        below-backend-kinds:
          files: ["!$test", "${config-path}/backends/internal/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/backends/onnx, desc: imports point down}
            - {pkg: github.com/tutti-gateway/tutti/backends/transformer, desc: imports point down}
            - {pkg: github.com/tutti-gateway/tutti/backends/generate, desc: imports point down}
            - {pkg: github.com/tutti-gateway/tutti/backends/worker, desc: imports point down}
            - {pkg: github.com/tutti-gateway/tutti/backends/triton, desc: imports point down}
        below-gateway:
          files: ["!$test", "${config-path}/{configs,backends,preprocess,postprocess,dag,kserve,tensor,internal}/**", "!${config-path}/dag/dagtest/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/gateway, desc: imports point down}
        below-configs:
          files: ["!$test", "${config-path}/{backends,preprocess,postprocess,dag,kserve,tensor,internal}/**", "!${config-path}/dag/dagtest/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/configs, desc: imports point down}
        below-backends:
          files: ["!$test", "${config-path}/{preprocess,postprocess,dag,kserve,tensor,internal}/**", "!${config-path}/dag/dagtest/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/backends, desc: imports point down}
        below-kinds:
          files: ["!$test", "${config-path}/{dag,kserve,tensor}/**", "!${config-path}/dag/dagtest/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/preprocess, desc: imports point down}
            - {pkg: github.com/tutti-gateway/tutti/postprocess, desc: imports point down}
        below-dag:
          files: ["!$test", "${config-path}/{kserve,internal/codec/v2codec,tensor}/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/dag, desc: imports point down}
        below-kserve:
          files: ["!$test", "${config-path}/tensor/**"]
          deny:
            - {pkg: github.com/tutti-gateway/tutti/kserve, desc: imports point down}
