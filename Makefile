SHELL := /bin/bash

# One set of flags serves every target and every program that a test builds, so each dependency is compiled once.
# Without cgo, one binary runs on every Linux of its architecture.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

AGENT_ARCHITECTURES := amd64 arm64

# Flags for go test, such as TESTFLAGS='-v -run NAME'.
TESTFLAGS ?=

CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0

.PHONY: build dist bin/dist image demo test race race-build lab e2e e2e-changed bench generate catalogue
.PHONY: lint lint-compile lint-go lint-workflow lint-generated

build:
	go build -o bin/outfit ./cmd/outfit
	go build -o bin/outfit-operator ./cmd/outfit-operator
	for arch in $(AGENT_ARCHITECTURES); do \
		GOOS=linux GOARCH=$$arch go build -ldflags='-s -w' -o bin/outfit-agent-linux-$$arch ./cmd/outfit-agent || exit; \
	done

# `make dist PLATFORMS=linux/amd64 DIST=/tmp/dist` picks platforms, and where they go.
dist:
	scripts/dist.sh

# `make image PUBLISH=registry.example.com/outfit` also pushes it. deploy/image.sh lists the other variables.
image:
	go build -o bin/outfit ./cmd/outfit
	deploy/image.sh

demo:
	@examples/demo/run.sh

test:
	go test -timeout=25m $(TESTFLAGS) ./...

# The race detector compiles all that it links again, so it gets only the packages with goroutines or locks.
# The operator's would add all of Kubernetes' client.
CONCURRENT_FILES = $(shell grep -rlE --include='*.go' '^\s*go [a-z]|\.Go\b|parallel\.[A-Z]|sync\.(RW)?Mutex' internal)
CONCURRENT = $(filter-out internal/kube/operator/% internal/testutil/%,$(sort $(dir $(CONCURRENT_FILES))))

# It also slows each start of the program, so of the command line's tests it gets those that do many things at once.
RACE_TESTS = \
	TestEachBlobIsFetchedOnceAndTheRestAreMounts \
	TestAMatrixReadsEachInputOnceAndRebuildsOnlyWhatMoved \
	TestATokenThatExpiresMidTransferIsRenewed \
	TestABrokenDownloadResumes \
	TestABadImageFailsAloneAndDamagesNothing \
	TestDeliveriesRefusedAsIncompleteAreRetriedInTurn \
	TestTheOperatorsTenantsRetryDeliveriesInTurn \
	TestServeShowsTheMirrorAndNeverACandidate \
	TestABundleBringsEveryPlatformAndSignatureAndIsJudgedAgain \
	TestApplyAloneResolvesFetchesAndInstalls \
	TestWatchPlansAgainWhenAWatchedFileChanges \
	TestAFleetThatIsTooLargeToHoldIsAppliedAndRevertedAllTheSame \
	TestNoMoreNodesChangeAtOnceThanTheBatch

# It needs a C compiler.
race:
	CGO_ENABLED=1 go test -race -timeout=25m $(TESTFLAGS) $(addprefix ./,$(CONCURRENT))
	CGO_ENABLED=1 go test -race -timeout=25m -run "^($$(echo $(RACE_TESTS) | tr ' ' '|'))$$" $(TESTFLAGS) ./test/gate ./test/modules ./test/rollout

race-build:
	CGO_ENABLED=1 go build -race ./internal/cli

lab:
	test/lab/lab.sh prepare

# `make e2e SUITES='main operator'` picks suites. test/suites/suites.go defines them.
e2e: lab build
	go run ./test/suites -only '$(SUITES)' -- $(TESTFLAGS)

e2e-changed: lab build
	go run ./test/suites -changed

# What the suite packaging installs.
bin/dist:
	PLATFORMS=linux/$$(go env GOARCH) DIST=$@ scripts/dist.sh

# `make bench BENCHFLAGS='-run copy -rounds 3'` picks benchmarks, and how often each program runs.
bench: lab build
	go build -o bin/bench ./test/bench
	test/lab/lab.sh with bin/bench $(BENCHFLAGS)

lint: lint-compile lint-go lint-workflow lint-generated

lint-compile:
	go build ./...
	go vet -tags e2e ./...

lint-go:
	scripts/tool.sh golangci-lint run ./...
	for module in examples/demo/app examples/demo/app/greeting examples/runner; do \
		(cd $$module && '$(CURDIR)/scripts/tool.sh' golangci-lint run ./...) || exit; \
	done

lint-workflow:
	scripts/tool.sh actionlint examples/ci/outfit.yml

lint-generated:
	go mod tidy -diff
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && go run ./internal/cli/gendoc "$$fresh" && \
	for file in $$(cd "$$fresh" && find . -type f); do \
		diff -u "$$file" "$$fresh/$$file" || { echo "$$file is out of date; run: make generate"; exit 1; }; \
	done
	$(CONTROLLER_GEN) object paths=./api/... output:stdout | diff -u api/v1alpha1/zz_generated.deepcopy.go -
	$(CONTROLLER_GEN) crd paths=./api/... output:stdout | diff -u <(cat deploy/crds/*.yaml) -
	diff -ru deploy/crds deploy/chart/crds

catalogue:
	go run ./internal/module/builtin/record

generate:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=deploy/crds
	cp deploy/crds/*.yaml deploy/chart/crds/
	go mod tidy
	go run ./internal/cli/gendoc .
