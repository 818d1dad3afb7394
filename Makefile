# The front door; CMake does the building. `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
WERROR ?= 0
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
SYSTEMS = 11 13 unstable

export SONDE_BUILD = $(abspath $(BUILD))

# $(call build,FOLDER,OPTIONS,TARGETS) configures FOLDER if its options have changed, then builds in it.
define build
@mkdir -p $(1)
@options="-DSONDE_WERROR=$(WERROR) $(2)"; \
if [ "$$options" != "$$(cat $(1)/options 2>/dev/null)" ]; then \
    scripts/deps --check build && \
    cmake -S . -B $(1) -G Ninja --log-level=WARNING $$options >/dev/null && echo "$$options" >$(1)/options; \
fi
@cmake --build $(1) --parallel $(JOBS) --target $(3)
endef

SANITIZE = -DSONDE_SANITIZE=address,undefined
PYTEST = $(PYTHON) -m pytest -q -n $(JOBS)
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=ROOTS,MIRROR)
CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) $(if $(ONLY),-R '^test_$(ONLY)$$')

.PHONY: all demo install uninstall package test unit integration asan sanitized aarch64 lint tidy format fuzz soak \
        distros bench reference clean help
.NOTPARALLEL:

all: ## Build build/bin/sonde and build/lib/libsonde.so
	$(call build,$(BUILD),,all)

demo: deps-build deps-demo all ## Install what is missing, build, and profile an example
	$(CC) -O2 -g -o $(BUILD)/demo examples/demo.c
	$(BUILD)/bin/sonde run --leaks --leak-exit-code 0 --force -o demo.sonde -- $(BUILD)/demo

install: all ## Install under PREFIX (default /usr/local), inside DESTDIR if it is set
	@DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"
	@mv $(BUILD)/install_manifest.txt $(BUILD)/installed.txt

uninstall: ## Remove what the last `make install` put in place
	sed 's|^|$(DESTDIR)|' $(BUILD)/installed.txt | xargs -d '\n' rm -f

package: deps-package all ## Make a .deb and a tarball in build/packages
	@cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/packages

test: deps-build deps-core-test deps-test unit aarch64 integration sanitized ## Install what is missing, build, and run every test

unit: ## Run the unit tests, or only tests/unit/test_ONLY.c
	$(call build,$(BUILD),,$(if $(ONLY),test_$(ONLY),unit-tests))
	@cd $(BUILD) && $(CTEST)

integration: all web/node_modules ## Run the tests in tests/*.py, or only tests/test_ONLY.py, or what TESTS tells pytest
	$(PYTEST) $(if $(ONLY),tests/test_$(ONLY).py) $(TESTS)

asan:
	$(call build,$(BUILD)/asan,$(SANITIZE),all unit-tests)

sanitized: all asan ## Run the unit tests and the tests marked `sanitized` under ASan and UBSan
	@cd $(BUILD)/asan && $(CTEST)
	SONDE=$(BUILD)/asan/bin/sonde $(PYTEST) -m sanitized

aarch64: ## Cross-build the runtime into build/aarch64
	$(call build,$(BUILD)/aarch64,-DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake -DSONDE_RUNTIME_ONLY=ON,all)

# Every system is tried, even after one has failed.
distros: web/node_modules ## Run `make demo test` on other Debian releases; ONLY=13,unstable and TESTS narrow it
	@for system in $$(echo '$(or $(ONLY),$(SYSTEMS))' | tr , ' '); do \
	    echo "==== Debian $$system"; \
	    $(AS_ROOT) scripts/bare-root $$system make WERROR=1 JOBS=$(JOBS) TESTS="$$TESTS" \
	        $(if $(TESTS),deps-build deps-core-test deps-test integration,demo test) || failed="$$failed $$system"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed on Debian:$$failed" >&2; exit 1; }

lint: deps-lint web/node_modules all ## Check format, lints and types
	@scripts/lint

tidy: ## Run clang-tidy on FILES, or on every source
	@scripts/lint tidy $(FILES)

format: ## Format the C sources in place
	@scripts/lint reformat

fuzz: deps-build deps-core-test deps-test ## Run each fuzzer, or only tests/fuzz/fuzz_ONLY.c, for SECONDS (default 30)
	$(call build,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang -DSONDE_FUZZ=ON $(SANITIZE),$(if $(ONLY),fuzz_$(ONLY),fuzzers))
	@scripts/fuzz $(or $(SECONDS),30) $(ONLY)

soak: deps-build deps-core-test deps-test deps-soak all ## Run the long tests in tests/soak
	$(PYTHON) -m pytest -v tests/soak

bench: deps-build deps-bench all ## Measure Sonde beside its peers; ONLY=CASE,... and RUNS=N narrow it
	@$(PYTHON) -m bench $(if $(ONLY),--only $(ONLY)) $(if $(RUNS),--runs $(RUNS)) $(if $(SCALE),--scale $(SCALE)) \
		$(if $(PROGRAMS),--programs $(PROGRAMS))

reference: all ## Write docs/commands.md from the table of commands
	$(BUILD)/bin/sonde manual >docs/commands.md

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile | expand -t 14

deps-%:
	@scripts/deps $*

web/node_modules: web/package-lock.json
	npm ci --prefix web --no-audit --no-fund
	@touch $@
