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
	PATH="$$PATH:/usr/sbin:/sbin" $(GO) test -tags cluster -count 1 -p 1 -parallel 4 -timeout 15m $(TESTFLAGS) ./test/testhosts ./test/cluster

lint:
	$(GO) vet -tags cluster ./...
	$(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION) run --build-tags cluster ./...

# One package at a time, so that no benchmark disturbs another.
bench:
	$(GO) test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' $(BENCHFLAGS) $(or $(PKGS),./...)

.PHONY: soak

# Kills and stops workers at random moments until FAULTS have landed. SEED picks other jobs and moments.
soak:
	cd test/faults && $(GO) test -c -o ../../bin/faults.test && \
		../../bin/faults.test -test.run TestSoak -test.timeout 2h -faults $(or $(FAULTS),200) -seed $(or $(SEED),1)

.PHONY: results bench-compare

# Measures dsort against its peers and targets, and rewrites RESULTS.md. ONLY=a,b picks sections,
# DIR a disk. SCALE=0.05 is a quick trial, which writes bin/RESULTS-trial.md instead.
results:
	$(GO) run ./tools/results $(if $(ONLY),--only '$(ONLY)') $(if $(ROUNDS),--rounds '$(ROUNDS)') \
		$(if $(DIR),--dir '$(DIR)') $(if $(SCALE),--scale '$(SCALE)')

# Fails if the working tree is significantly slower than the revision BASE. BENCH=. runs every benchmark.
bench-compare:
	$(GO) run ./tools/regress $(if $(BENCH),--bench '$(value BENCH)') $(if $(COUNT),--count '$(COUNT)') \
		$(if $(THRESHOLD),--threshold '$(THRESHOLD)') '$(BASE)' $(PKGS)
