GO ?= go
LINT_VERSION := v2.15.0
# Property tests draw the same cases every time. Give another seed to explore.
export RAPID_SEED ?= 1
# tools/install.sh puts programs there.
TOOLS = PATH="$(CURDIR)/bin/tools/bin:$$PATH:/usr/sbin:/sbin"
# A tagged commit's version is its tag. Any other sorts after the tag before it.
VERSION = $(or $(shell git describe --tags --match 'v*' 2>/dev/null | sed -E 's/-([0-9]+)-g/+\1./'),$(UNTAGGED))
UNTAGGED = $(shell git log -1 --format=0.0.0+%ct.%h)
MEASURE = tools/install.sh results && $(TOOLS) $(GO) run ./tools/results \
	$(if $(ROUNDS),--rounds '$(ROUNDS)') $(if $(DIR),--dir '$(DIR)') $(if $(SCALE),--scale '$(SCALE)')
# These packages have assembly, or lie right above it.
KERNELS := ./extsort ./gensort ./internal/mem ./internal/jobs/mrjob/... ./internal/data/record ./internal/jobs/sortjob ./netshuffle/...

.PHONY: build release test test-long test-noasm test-arm64 test-cluster test-guest lint api reference bench soak results targets bench-compare

# The binary is copied to every host, and symbols would be over a quarter of it.
build:
	CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=auto -ldflags '-s -w' -o bin/dsort ./cmd/dsort

# Fills dist/ with binaries, packages, images and their checksums.
release:
	tools/install.sh release
	$(TOOLS) VERSION=$(VERSION:v%=%) goreleaser release --snapshot --clean

# Many tests wait, so more packages run at once than a small machine has cores.
test:
	$(GO) test -short -p 3 $(TESTFLAGS) $(or $(PKGS),./...)

# Adds the largest inputs, and five times the random cases.
test-long:
	$(GO) test $(TESTFLAGS) $(or $(PKGS),./...)

test-noasm:
	$(GO) test -tags noasm $(TESTFLAGS) $(or $(PKGS),$(KERNELS))

# The emulator gives no address for a bus error, and no count of a socket's drops.
test-arm64:
	tools/install.sh arm64
	CGO_ENABLED=0 GOARCH=arm64 $(GO) test -trimpath -short -exec qemu-aarch64 \
		-skip 'TestSortOfTruncatedMappingIsAnError|TestASocketThatOverflowsSaysSo' $(TESTFLAGS) $(or $(PKGS),$(KERNELS))

# Needs root on Debian, and installs its servers. The tests mostly wait on slow links, so several run at once.
test-cluster: release
	tools/install.sh cluster
	$(TOOLS) $(GO) test -tags cluster -count 1 -p 1 -parallel 4 -timeout 25m $(TESTFLAGS) ./internal/launch/kube ./test/testhosts ./test/cluster

# Needs root on Debian to install qemu. TESTFLAGS='-run PowerCut -cuts 20 -seed 2' cuts the power at other moments.
test-guest:
	tools/install.sh guest
	$(GO) test -tags guest -count 1 -timeout 25m ./test/guest $(TESTFLAGS)

lint:
	$(GO) vet -tags cluster,guest,man ./...
	$(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION) run --build-tags cluster,guest,man ./...

# Fails if a public package would break a program that was written against cf02df0, unless CHANGELOG.md lists the name.
api:
	$(GO) test -run '^TestAPI' ./test/promises

# Generates docs/reference.md from the help and from the result file's types.
reference:
	$(GO) test -count 1 -run TestTheReferenceIs ./cmd/dsort -write-reference

# One package at a time, so that no benchmark disturbs another.
bench:
	$(GO) test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' $(BENCHFLAGS) $(or $(PKGS),./...)

# Brings faults on real jobs until FAULTS have landed. SEED picks other jobs and moments. Disks stall only where bindfs
# is installed, and fill only for root.
soak:
	cd test/faults && $(GO) test -c -o ../../bin/faults.test && \
		../../bin/faults.test -test.run TestSoak -test.timeout 2h -faults $(or $(FAULTS),200) -seed $(or $(SEED),1)

# Measures the speeds that RESULTS.md shows, and rewrites them. ONLY=a,b picks sections, DIR a disk, and ROUNDS how
# often each contestant runs. SCALE=0.05 is a quick trial, which only prints.
results:
	$(MEASURE) --only '$(or $(ONLY),speed)'

# Prints how dsort stands against the speed targets that RESULTS.md does not show. It takes the same settings.
targets:
	$(MEASURE) --only '$(or $(ONLY),target)'

# The long proofs: prove-soak, -simulation, -accept, -probe, -forecast, -gate and -verdict.
prove-%:
	$(MEASURE) --only $*

# Fails if the working tree is significantly slower than the revision BASE. BENCH=. runs every benchmark.
bench-compare:
	$(GO) run ./tools/regress $(if $(BENCH),--bench '$(value BENCH)') $(if $(COUNT),--count '$(COUNT)') \
		$(if $(THRESHOLD),--threshold '$(THRESHOLD)') '$(BASE)' $(PKGS)
