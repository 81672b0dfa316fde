SHELL := /bin/bash

# Programs are built without cgo, so that one binary runs on every Linux of its architecture.
BUILD := CGO_ENABLED=0 go build -trimpath
AGENT_ARCHITECTURES := amd64 arm64

# `make test TESTFLAGS=-race` adds the race detector, which needs a C compiler.
TESTFLAGS ?=

CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0

.PHONY: build dist image demo test e2e bench lint generate

build:
	$(BUILD) -o bin/outfit ./cmd/outfit
	$(BUILD) -o bin/outfit-operator ./cmd/outfit-operator
	for arch in $(AGENT_ARCHITECTURES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) -ldflags='-s -w' -o bin/outfit-agent-linux-$$arch ./cmd/outfit-agent || exit; \
	done

# `make dist PLATFORMS=linux/amd64 DIST=/tmp/dist` picks platforms, and where they go.
dist:
	scripts/dist.sh

# `make image PUBLISH=registry.example.com/outfit` also pushes it. deploy/image.sh lists the other variables.
image:
	$(BUILD) -o bin/outfit ./cmd/outfit
	deploy/image.sh

demo:
	@examples/demo/run.sh

test:
	go test -timeout=25m $(TESTFLAGS) ./...

e2e:
	test/lab/lab.sh prepare
	$(MAKE) build
	$(MAKE) dist PLATFORMS=linux/$$(go env GOARCH) DIST=bin/dist
	go test -tags e2e -count=1 -p 1 -parallel 4 -timeout=40m -v -exec '$(CURDIR)/test/lab/lab.sh with' $(TESTFLAGS) ./test/e2e ./test/kube ./test/gate ./test/modules ./test/frozen

# `make bench BENCHFLAGS='-run copy -rounds 3'` picks benchmarks, and how often each program runs.
bench:
	test/lab/lab.sh prepare
	$(MAKE) build
	$(BUILD) -o bin/bench ./test/bench
	test/lab/lab.sh with bin/bench $(BENCHFLAGS)

lint:
	go build ./...
	go vet -tags e2e ./...
	scripts/tool.sh golangci-lint run ./...
	for module in examples/demo/app examples/demo/app/greeting examples/runner; do \
		(cd $$module && '$(CURDIR)/scripts/tool.sh' golangci-lint run ./...) || exit; \
	done
	scripts/tool.sh actionlint examples/ci/outfit.yml
	go mod tidy -diff
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && go run ./internal/cli/gendoc "$$fresh" && \
	for file in $$(cd "$$fresh" && find . -type f); do \
		diff -u "$$file" "$$fresh/$$file" || { echo "$$file is out of date; run: make generate"; exit 1; }; \
	done
	$(CONTROLLER_GEN) object paths=./api/... output:stdout | diff -u api/v1alpha1/zz_generated.deepcopy.go -
	$(CONTROLLER_GEN) crd paths=./api/... output:stdout | diff -u <(cat deploy/crds/*.yaml) -
	diff -ru deploy/crds deploy/chart/crds

generate:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=deploy/crds
	cp deploy/crds/*.yaml deploy/chart/crds/
	go mod tidy
	go run ./internal/cli/gendoc .
