GO ?= go
LINT_VERSION := v2.15.0
# Property tests draw the same cases every time. Give another seed to explore.
export RAPID_SEED ?= 1

.PHONY: build test test-cluster lint bench

build:
	$(GO) build -o bin/dsort ./cmd/dsort

test:
	$(GO) test $(TESTFLAGS) ./...

# Needs root, and the packages that docs/clusters.md lists. The tests mostly wait on slow links, so several run at once.
test-cluster:
	$(GO) test -tags cluster -count 1 -p 1 -parallel 4 -timeout 15m $(TESTFLAGS) ./internal/testhosts ./test/cluster

lint:
	$(GO) vet -tags cluster ./...
	$(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION) run --build-tags cluster ./...

# One package at a time, so that no benchmark disturbs another.
bench:
	$(GO) test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' $(BENCHFLAGS) $(or $(PKGS),./...)
