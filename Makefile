.DEFAULT_GOAL := help
SHELL := bash

##@ Try it

.PHONY: demo
demo: build ## Show an election, a fenced write, a lock and a rollback on a throw-away API server
	go build -o bin/counter ./examples/counter
	go run ./hack/demo

.PHONY: dev
dev: build ## Run that API server and the controller until Ctrl-C
	go run ./hack/demo -stay

##@ Build

.PHONY: build
build: ## Write bin/appstate-controller and bin/kubectl-appstate
	go build -o bin/ ./cmd/...

.PHONY: image
image: ## Build the image with Docker; IMAGE=name:tag names it, and EXAMPLES adds programs
	docker build --build-arg VERSION --build-arg EXAMPLES --tag "$${IMAGE:-appstate}" .

.PHONY: dist
dist: ## Write install.yaml, the chart, the plugin and its krew manifest to dist/; set VERSION and IMAGE
	rm -rf dist
	hack/dist.sh dist

.PHONY: generate
generate: ## Write the generated code and manifests, and tidy the modules
	hack/generate.sh
	hack/tidy.sh

##@ Check

# The tests often wait for an API server or a lease, so it takes three packages at a time to keep two cores busy.
TEST_JOBS ?= 3

.PHONY: quick
quick: ## Run the tests that need no API server, without the race detector
	go test -short ./... ./examples/... ./test/model ./test/robustness/...

.PHONY: test
test: ## Run every test that needs no root, with the race detector, on a real API server; TEST_JOBS=n
	assets=$$(hack/assets.sh) && KUBEBUILDER_ASSETS=$$assets go test -race -p $(TEST_JOBS) -timeout 20m work

.PHONY: e2e
e2e: ## Test the image, the manifests, the chart and the examples with real pods
	hack/e2e.sh -test.v

.PHONY: robustness robustness-long
robustness: ## Check two rounds of traffic under faults, and that broken clients fail; SEED=n
	go build -o bin/ ./cmd/appstate-controller
	go run -tags robustness ./test/robustness -seed "$${SEED:-1}" $(ROBUSTNESS_FLAGS)

robustness-long: ROBUSTNESS_FLAGS = -operations 1000000 -faults 2000
robustness-long: robustness ## The same, until 1,000,000 operations and 2,000 faults

.PHONY: verify
verify: ## Fail if generated files or go.mod are stale, or the Go API has an unlisted break
	hack/generate.sh --verify
	hack/tidy.sh --verify
	hack/apidiff.sh

# golangci-lint's cache holds paths, so one that checkouts share reports the files of another.
.PHONY: lint
lint: ## Run go vet and golangci-lint on all code, and go vet on the oldest dependencies too
	go vet -tags e2e,robustness work
	GOWORK=off go vet ./...
	lint=$$(hack/tool.sh golangci-lint) && GOLANGCI_LINT_CACHE="$$PWD/.run/lint" "$$lint" run ./... ./examples/... ./test/...

# make would take a $ of the regexp for one of its own variables.
override ROWS := $(value ROWS)
export ROWS

.PHONY: bench
bench: build ## Compare speed with ConfigMaps and client-go's election; ROWS=regexp picks rows
	go run ./test/bench -rows "$$ROWS" -charts docs/reference

.PHONY: e2e-bench
e2e-bench: ## Time, in real pods, how soon a change reaches files and a restarted container leads
	E2E_PROGRAMS=./test/e2e/candidate hack/e2e.sh -test.run '^$$' -test.bench . -test.benchtime 1x

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
