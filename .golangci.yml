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
    - gocritic
    - godox
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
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
