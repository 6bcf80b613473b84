MODULES  := . bench e2e
FUZZTIME ?= 10s

export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: test test-e2e test-api-clients test-python test-slow lint bench fuzz soak dist check-release tools

# The test cache cannot see that a program was installed since a test skipped, hence -count=1. Vet is left to lint.
TESTFLAGS := -race -vet=off -count=1

# The chart's tests are slow, so they start first. No part after the root module fills two cores, so two run at a time.
test: tools
	go test $(TESTFLAGS) ./packaging/... ./...
	@$(MAKE) --no-print-directory -j2 test-e2e test-python test-api-clients

test-e2e:
	go -C e2e test $(TESTFLAGS) ./...

test-api-clients:
	go -C bench test $(TESTFLAGS) ./clients

test-python:
	@if [ -x .tools/bin/weir-python ] || [ "$$CI" = true ]; then \
		cd clients/python && GOFLAGS="$$GOFLAGS -race" ../../.tools/bin/weir-python -m pytest -q; \
	else \
		echo "SKIPPING TESTS: weir-python is not installed. Install it with: scripts/tools.sh weir-python"; \
	fi

# These would take CI past its fifteen minutes. The flood is too slow with -race.
test-slow: tools
	go test -vet=off -run TestTenMillionKeys ./internal/count/memory
	go -C bench test $(TESTFLAGS) ./...

# With -race, the packages that the tests compiled are found in the cache. The linter's own cache names files by
# their full paths, so each checkout has one: a shared one reports findings from another checkout's files.
lint: export GOFLAGS += -race
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint:
	@scripts/tools.sh golangci-lint node-packages weir-python
	for module in $(MODULES); do (cd $$module && go vet ./... && golangci-lint run ./...) || exit; done
	e2e/node/node_modules/.bin/eslint --config e2e/node/eslint.config.js --max-warnings 0 bench e2e examples internal
	npm --prefix clients/node run --silent lint
	.tools/bin/weir-python -m ruff check
	.tools/bin/weir-python -m ruff format --check
	cd clients/python && ../../.tools/bin/weir-python -m mypy

# For example: make bench ARGS='-run Redis -rounds 9'
bench: tools
	@go -C bench run . $(ARGS)

# Go fuzzes one target at a time. Each gets FUZZTIME.
fuzz: tools
	@go list -f '{{.Dir}}' ./... | while read -r dir; do \
		for target in $$(cat "$$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[^(]*\)(.*testing\.F).*/\1/p'); do \
			echo "$$target"; \
			go -C "$$dir" test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) || exit; \
		done; \
	done

# For example: make soak ARGS='-time 1h -rate 2000'
soak:
	@scripts/tools.sh redis-server
	@go -C bench run ./soak $(ARGS)

# Builds every archive and package into dist/, and publishes nothing.
dist:
	@scripts/tools.sh goreleaser
	goreleaser release --snapshot --clean

check-release:
	@scripts/tools.sh goreleaser curl
	@scripts/check-release.sh

tools:
	@scripts/tools.sh
