.DEFAULT_GOAL := help
.PHONY: help build image dist unit test alerts compatibility e2e drill conformance traefik bench bench-gateway soak chaos fuzz demo demo-down generate verify lint

# RACE=1 turns the race detector on, in the tests and in the controller they run.
RACE ?=
# Further flags for go test, bench or chaos, such as TESTFLAGS='-v -run Certificate'.
TESTFLAGS ?=
FUZZTIME ?= 2m
VERSION ?= $(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
IMAGE ?= pilotfish:$(VERSION)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# docker, podman or buildah
BUILDER ?= docker

# One setting for every build, so that they share their compiled packages.
export CGO_ENABLED := 0
GO_TEST := $(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race,go test)
MODULES := . $(dir $(wildcard test/*/go.mod))
WHICH := go run ./test/internal/programs/which
TOOLS := CONTROLLER_GEN=$$($(WHICH) controller-gen) && HELM=$$($(WHICH) helm) && export CONTROLLER_GEN HELM

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/pilotfish and bin/kubectl-pilotfish
	go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

image: ## Build the container image; IMAGE names it
	$(BUILDER) build --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

dist: ## Write the programs for PLATFORMS, the images, the chart and install.yaml to dist/
	@helm=$$($(WHICH) helm) && go run ./hack/dist -helm "$$helm" -version '$(VERSION)' -platforms '$(PLATFORMS)'

# Of the packages that start clusters, only test/integration has no build tag to keep it out.
unit: ## Run the tests that need no API server; RACE=1 adds the race detector
	packages=$$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...) && \
	$(GO_TEST) $(TESTFLAGS) $$(echo "$$packages" | grep -v '/test/integration$$')

# The programs are fetched first, because go test would hold back their progress.
# It cannot see that the controller is an input of the tests either, hence -count.
test: ## Run the unit and integration tests; RACE=1 adds the race detector, PILOTFISH_KUBERNETES is 1.34 or 1.37
	@$(WHICH) etcd kube-apiserver kube-controller-manager kubectl helm cert-manager >/dev/null
	$(GO_TEST) -count=1 -timeout=45m -parallel=8 $(TESTFLAGS) ./...

alerts: ## Evaluate the chart's alerts with Prometheus's rule engine
	go -C test/alerts test -count=1 $(TESTFLAGS) ./...

# With no package named, go test shows the progress as it comes.
compatibility: ## Upgrade from each release, and compare its interfaces with today's; needs git history
	cd test/compatibility && go test -tags compatibility -timeout=30m $(TESTFLAGS)

e2e: ## Send real requests between clusters with real pods; needs Linux and root
	@[ "$$(uname)" = Linux ] || { echo 'make e2e needs Linux: run it in a virtual machine' >&2; exit 1; }
	cd test/e2e && go test -tags e2e -timeout=45m -parallel=8 -skip '^TestDrill$$' $(TESTFLAGS)

drill: ## Send real requests through planned events and faults; needs Linux and root, and TESTFLAGS takes -seed and -rounds
	@[ "$$(uname)" = Linux ] || { echo 'make drill needs Linux: run it in a virtual machine' >&2; exit 1; }
	cd test/e2e && go test -tags e2e -timeout=0 -v -run '^TestDrill$$' $(TESTFLAGS)

conformance: ## Run the Multi-Cluster Services API's conformance suite; needs Linux and root
	@[ "$$(uname)" = Linux ] || { echo 'make conformance needs Linux: run it in a virtual machine' >&2; exit 1; }
	cd test/conformance && go test -tags e2e -timeout=30m $(TESTFLAGS)

traefik: ## Send requests through a real Traefik to a merged Service; needs Linux, root and micromamba
	@[ "$$(uname)" = Linux ] || { echo 'make traefik needs Linux: run it in a virtual machine' >&2; exit 1; }
	cd test/traefik && go test -tags e2e -timeout=10m $(TESTFLAGS)

# The gateway's part runs even if a limit was missed before it. It is left out if TESTFLAGS chooses among the others.
bench: ## Measure speed and memory beside their floors, and then run bench-gateway; needs Linux
	go run ./test/bench $(TESTFLAGS); status=$$?; $(if $(TESTFLAGS),,$(MAKE) bench-gateway &&) exit $$status

bench-gateway: ## Measure the gateway beside HAProxy; needs Linux, root and haproxy
	go run ./test/bench/gateway $(TESTFLAGS)

soak: ## Look for leaks in the gateway, over 100,000 connections; RACE=1 adds the race detector, and is slow
	$(GO_TEST) -count=1 -timeout=60m ./internal/gateway/proxy -connections 100000 $(TESTFLAGS)

chaos: ## Check the controller against a model, under random edits and faults
	go run ./test/chaos $(TESTFLAGS)

fuzz: ## Run each fuzz target for FUZZTIME
	@hack/fuzz.sh -fuzztime $(FUZZTIME) $(TESTFLAGS)

demo: ## Start three clusters on loopback and show Pilotfish at work; PEERS=1 runs it in all three, meshed
	@go run ./test/playground up $(if $(filter 1,$(PEERS)),--peers)

demo-down: ## Stop the demo's clusters and remove their files
	@go run ./test/playground down

generate: ## Write the deep-copy code, the CRDs and install.yaml
	@$(TOOLS) && manifests/generate.sh

verify: ## Fail if what generate writes is stale; changes nothing
	@$(TOOLS) && copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
	cp -R go.mod go.sum api manifests "$$copy" && (cd "$$copy" && manifests/generate.sh) && \
	{ diff -ru api "$$copy/api" && diff -ru manifests "$$copy/manifests" || { echo 'Stale: run make generate' >&2; exit 1; }; }

# golangci-lint has go vet's checks too, so the modules under test/ are not vetted twice.
# The linter's cache replays findings under the paths of whichever checkout filled it, so each has its own.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint: ## Run golangci-lint, go vet and helm lint
	linter=$$($(WHICH) golangci-lint) && for module in $(MODULES); do (cd $$module && "$$linter" run) || exit; done
	go vet -tags e2e,compatibility ./...
	helm=$$($(WHICH) helm) && "$$helm" lint --strict --quiet manifests/chart
