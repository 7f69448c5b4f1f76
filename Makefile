PYTHON ?= python3
# For make test: the packages. e2e takes longest and often waits, so it starts first.
PACKAGES ?= ./e2e ./...
# For make bench: the races to run, all if empty, and how many turns each entrant gets.
RACES ?=
ROUNDS ?= 3
# For make gpu: what to check, of cuda, tensorrt and cpu, and more flags for e2e/bench/gpu/check.py.
DEVICES ?= cuda
GPU_FLAGS ?=
# For make soak: how long the mixed traffic lasts.
SOAK ?= 10m
# For make soak: how many small inputs are tried on each case of each kind, in search of a costly one.
SEARCH ?= 60
# For make fuzz: how many inputs each fuzzer tries. A time works too, but Go 1.26 may report its end as a failure (go.dev/issue/75804).
FUZZ ?= 30000x

GOLANGCI_VERSION := 2.12.2
GOLANGCI_HOME := .cache/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI := $(GOLANGCI_HOME)/bin/golangci-lint

# gotestsum runs go test, and ends with each skipped or failed test and its reason. It stays out of go.mod, which users inherit.
GOTESTSUM_VERSION := 1.13.0
GOTESTSUM := .cache/gotestsum-$(GOTESTSUM_VERSION)/gotestsum
GO_TEST := $(GOTESTSUM) --format pkgname --format-icons text --format-hide-empty-pkg --

# A module of its own, which ./... leaves out.
GENERATOR := backends/internal/kernels/generator

SERVER_RACES := online bulk single light cached redis footprint transformer
ALL_RACES := $(SERVER_RACES) int8 models kafka tokenizers scheduler cascade telemetry client federation repository generate images embedders static
chosen = $(filter $(1),$(or $(RACES),$(ALL_RACES)))

# The folders of Python source. What only tests run lies under testdata.
PYTHON_FOLDERS = $(shell find */ -name testdata -prune -o -name '*.py' -exec dirname {} \; | sort -u)

# Python's ONNX Runtime, in the tests and the peers, would otherwise report its use to Microsoft.
export ORT_DISABLE_TELEMETRY ?= 1
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: build run test test-setup test-frameworks soak fuzz lint lint-go lint-python bench gpu gpu-pack pin generate docs dist

build:
	go build -o bin/tutti ./cmd/tutti

run: build
	bin/tutti serve

test-setup:
	@if $(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
		$(MAKE) --no-print-directory --silent .venv/test.installed .venv/tokenizers-1.installed; \
	else \
		echo "No Python 3.11 or later with venv: the tests that compare with Python's libraries will skip."; \
	fi
	@PYTHON=$(PYTHON) internal/testenv/install-triton
	@internal/testenv/install-kafka
	@internal/testenv/install-s3

test: test-setup $(GOTESTSUM)
	@# Go would reuse the results of e2e, whose binary it does not know to have changed.
	@# Since e2e often waits, one more package runs than there are cores.
	$(GO_TEST) -race -count=1 -timeout 25m -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) $(PACKAGES)

# On the real TensorFlow and Deeplearning4j, which take about 2 GB. It needs Linux, a JDK and Maven.
test-frameworks: build .venv/test.installed .cache/frameworks/python.installed .cache/frameworks/jars.installed $(GOTESTSUM)
	$(GO_TEST) -tags frameworks -count=1 -timeout 25m ./e2e/frameworks

# The second run builds the server with the race detector, which fails it at its exit.
soak: test-setup
	go test -tags soak -count=1 -v -timeout 0 -run Soak ./e2e -soak $(SOAK)
	GOFLAGS=-race go test -tags soak -count=1 -v -timeout 0 -run SoakMixed ./e2e -soak 0s
	@# The search measures the whole process, so its tests run one at a time.
	TUTTI_SEARCH=$(SEARCH) go test -count=1 -timeout 0 -p 1 -parallel 1 ./preprocess/... ./postprocess/... \
		./backends/onnx ./backends/transformer ./backends/generate ./backends/triton ./backends/worker

fuzz:
	@git grep -o '^func Fuzz[A-Za-z0-9]*' | while IFS=': ' read -r file _ name; do \
		echo "$$file $$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ) -fuzzminimizetime 1x ./$$(dirname $$file) | tail -n 20 | tee -a /dev/stderr | grep -q '^ok' || exit 1; \
	done

lint: lint-go lint-python

lint-go: $(GOLANGCI)
	@unformatted=$$(gofmt -l */) && test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags soak,frameworks ./...
	$(GOLANGCI) run ./...
	cd $(GENERATOR) && go vet ./... && $(CURDIR)/$(GOLANGCI) run ./...

lint-python: .venv/lint.installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	@# A folder at a time: these are scripts, and every Triton model is a model.py.
	@status=0; for folder in $(PYTHON_FOLDERS); do \
		echo mypy $$folder; .venv/bin/mypy --no-error-summary $$folder/*.py || status=1; \
	done; exit $$status

bench:
	$(if $(filter-out $(ALL_RACES),$(RACES)),$(error RACES has $(filter-out $(ALL_RACES),$(RACES)); the races are $(ALL_RACES)))
ifneq ($(call chosen,$(SERVER_RACES) int8 models kafka tokenizers cascade telemetry federation repository),)
	@PYTHON=$(PYTHON) e2e/bench/setup
endif
ifneq ($(call chosen,client federation),)
	@PYTHON=$(PYTHON) internal/testenv/install-triton
endif
	go build -o bin/ ./cmd/tutti ./e2e/bench/load
ifneq ($(call chosen,$(SERVER_RACES)),)
	.venv-bench/bin/python e2e/bench/race.py --tutti bin/tutti --rounds $(ROUNDS) $(call chosen,$(SERVER_RACES))
endif
ifneq ($(call chosen,int8),)
	.venv-bench/bin/python e2e/bench/int8.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,models),)
	@$(MAKE) --no-print-directory --silent .venv/test.installed
	.venv/bin/python e2e/bench/models/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,kafka),)
	@internal/testenv/install-kafka
	go build -o bin/ ./e2e/bench/records
	.venv-bench/bin/python e2e/bench/kafka.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,tokenizers),)
	.venv-bench/bin/python e2e/bench/tokenizers/compare.py
endif
ifneq ($(call chosen,client),)
	.venv-triton/bin/python e2e/bench/client/compare.py --rounds $(ROUNDS)
endif
ifneq ($(call chosen,federation),)
	.venv-bench/bin/python e2e/bench/federation/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,repository),)
	.venv-bench/bin/python e2e/bench/repository/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,generate),)
	@PYTHON=$(PYTHON) e2e/bench/generate/setup
	.cache/generate-peers/bin/python e2e/bench/generate/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,embedders static),)
	@PYTHON=$(PYTHON) e2e/bench/embedders/setup
endif
ifneq ($(call chosen,embedders),)
	.cache/embedder-peers/bin/python e2e/bench/embedders/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,static),)
	.cache/embedder-peers/bin/python e2e/bench/static/compare.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,images),)
	@$(MAKE) --no-print-directory --silent .venv/test.installed
	.venv/bin/python e2e/bench/images/compare.py --rounds $(ROUNDS)
endif
ifneq ($(call chosen,cascade),)
	.venv-bench/bin/python e2e/bench/cascade.py --tutti bin/tutti --rounds $(ROUNDS)
endif
ifneq ($(call chosen,telemetry),)
	.venv-bench/bin/python e2e/bench/telemetry.py --tutti bin/tutti
endif
ifneq ($(call chosen,scheduler),)
	go test -run '^$$' -bench . ./dag/
endif

# A host without Go takes the parts that make gpu-pack has left in $(DIST)/gpu elsewhere.
gpu: $(if $(shell command -v go),gpu-pack)
	python=$$(PYTHON=$(PYTHON) e2e/bench/gpu/peer) && PYTHON=$$python sh "$(DIST)/gpu/run" --rounds $(ROUNDS) $(GPU_FLAGS) $(DEVICES)

gpu-pack: .venv/test.installed
	VERSION="$(VERSION)" e2e/bench/gpu/pack "$(DIST)/gpu"

# The archive for this system. GPU=1 puts the CUDA build of ONNX Runtime in it.
DIST ?= dist
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
dist: NAME = tutti-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)$(if $(filter 1,$(GPU)),-cuda)
dist:
	rm -rf "$(DIST)/$(NAME)"
	VERSION="$(VERSION)" GPU="$(GPU)" deploy/assemble "$(DIST)/$(NAME)"
	cp -R README.md CHANGELOG.md docs "$(DIST)/$(NAME)"
	tar -C "$(DIST)" -czf "$(DIST)/$(NAME).tar.gz" "$(NAME)"

pin:
	go test -count=1 ./cmd/tutti -run Released -pin

# The Go code of every .proto file, which needs protoc, and the assembly of the CPU's kernels.
generate:
	internal/codec/generate-protobuf
	go run -C $(GENERATOR) . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg kernels

docs: build
	bin/tutti kinds --markdown > docs/steps.md
	$(PYTHON) e2e/bench/chart.py

.venv/test.installed: requirements-test.txt
	@echo "Installing $< into .venv"
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@

# Release 1 of tokenizers is the reference for version 2.0 of tokenizer.json. It gives no offsets, so it stands beside the older one.
.venv/tokenizers-1.installed: .venv/test.installed
	.venv/bin/python -m pip install --quiet --no-deps --upgrade --target .venv/tokenizers-1 tokenizers==1.0.1
	touch $@

.venv/lint.installed: requirements-lint.txt .venv/test.installed
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@

.cache/frameworks/python.installed: requirements-frameworks.txt
	test -x $(@D)/python/bin/python || $(PYTHON) -m venv $(@D)/python
	$(@D)/python/bin/python -m pip install --quiet --requirement $<
	touch $@

.cache/frameworks/jars.installed: backends/worker/internal/java/pom.xml
	rm -rf $(@D)/jars
	mvn --batch-mode --quiet -f $< -Djavacpp.platform=linux-$$(uname -m | sed s/aarch64/arm64/) -DoutputDirectory=$(CURDIR)/$(@D)/jars
	touch $@

$(GOTESTSUM):
	GOBIN="$(abspath $(@D))" go install gotest.tools/gotestsum@v$(GOTESTSUM_VERSION)

# conda-forge's build saves minutes of compiling.
$(GOLANGCI):
	command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix $(CURDIR)/$(GOLANGCI_HOME) --channel conda-forge golangci-lint=$(GOLANGCI_VERSION) \
		|| GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
