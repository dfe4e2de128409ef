# SPDX-License-Identifier: MIT
#
# The project's commands. Each sets up the build root if need be, and does its work in there by the
# rules in scripts/build.mk.

MAKEFLAGS += --no-print-directory
BUILD := make -f scripts/build.mk
RUNNER = python3 -m runner $(if $(V),--verbose) $(if $(PATIENCE),--patience $(PATIENCE))

ifdef LINUX
export SCENIC_LINUX := $(LINUX)
endif
ifdef DEBIAN
export SCENIC_DEBIAN := $(DEBIAN)
endif

.PHONY: help demo demo-rtl module all check format test test-full test-debug fuzz bench shell clean
.PHONY: bench-fabric bench-rtl synth bitstream wheel docs deb native install uninstall test-install
.PHONY: test-matrix

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-13s %s\n", $$1, $$2 }'
	@echo
	@echo "The tests take T=TEXT (only those with it in their name), V=1 (show their output)"
	@echo "and PATIENCE=FACTOR (stretch their deadlines)."
	@echo "LINUX=SERIES builds and tests for another series of Linux than the newest."
	@echo "DEBIAN=testing does so on Debian testing, with its compilers, kernel and rdma-core."
	@echo
	@echo "scripts/vm --help       tells how to run your own commands in guests"
	@echo "scripts/in-root --help  tells how to run your own commands in the build root"

demo: ## Boot two guests with the card, and show ping, iperf3 and RDMA between them
	@scripts/vm --timeout 600 scripts/guest/demo

demo-rtl: ## Do the same with a simulation of the RTL as the card in guest A
	@scripts/vm --card rtl --timeout 900 scripts/guest/demo

module: ## Build build/module/scenic.ko, or with KDIR=TREE build/module-kdir/scenic.ko
ifdef KDIR
	@scripts/module-for-tree "$(KDIR)"
else
	@scripts/in-root $(BUILD) module
endif

all: ## Build the module, the provider, the model and the tests
	@scripts/in-root $(BUILD) module programs guest-tools selftests

deb: ## Build the Debian packages in build/deb/
	@scripts/in-root --with deb scripts/install/build-packages

native: ## Build what `make install` needs, with this machine's tools and without root
	@$(MAKE) -f scripts/install/files.mk programs

install: ## Install the modules, the provider and the programs here; takes DESTDIR and PREFIX
	@scripts/install/from-source install

uninstall: ## Remove what `make install` installed
	@scripts/install/from-source uninstall

check: ## Run the lints and the host tests, without a guest
	@scripts/in-root --with test --with rtl $(RUNNER) 'host/$(T)'

format: ## Format the Rust and Python code
	@scripts/in-root --with test $(BUILD) format

test: ## Run `make check` and the quick selftests in guests
	@scripts/in-root --with test --with rtl $(RUNNER) '$(T)'

test-full: ## Run `make test` and the slow selftests
	@scripts/in-root --with test --with deb --with torch --with gloo --with cocotb --with net \
		$(RUNNER) --full '$(T)'

test-matrix: ## Run the quick guest tests on each series of Linux, and on Debian testing
	@scripts/test-matrix $(if $(T),'T=$(T)')

test-install: ## Install on a clean Debian system, boot it and remove all
	@scripts/in-root --with deb --with clean $(RUNNER) --full \
		--manifest tools/testing/selftests/scenic/install/tests.list '$(T)'

test-debug: ## Run the selftests for the debug kernel, which takes 45 CPU-minutes to build
	@scripts/in-root --with test --with debug $(RUNNER) --full --debug '$(T)'

fuzz: ## Fuzz each parser for 10 minutes; takes T=TARGET and SECONDS=N
	@scripts/in-root --with fuzz scripts/fuzz $(or $(SECONDS),600) $(T)

bench: ## Measure the card beside virtio-net, igb and Gloo; takes T=REGEX and ROUNDS=N
	@scripts/in-root --with test --with torch \
		python3 -m bench $(if $(ROUNDS),--rounds $(ROUNDS)) '$(T)'

bench-fabric: ## Simulate congested fabrics; takes FILE=SCENARIO or T=TEXT, SEEDS=N and SET='NAME=N...'
	@scripts/bench-fabric $(if $(FILE),--file "$(FILE)") $(if $(T),--only '$(T)') \
		$(if $(SEEDS),--seeds '$(SEEDS)') $(addprefix --set=,$(SET))

bench-rtl: ## Measure the RTL in virtual time; takes T=REGEX, SET='OPTION...', TRACE=1 and WAVES=1
	@scripts/in-root --with test --with rtl python3 -m bench.rtl --only='$(T)' --set='$(SET)' \
		$(if $(TRACE),--trace) $(if $(WAVES),--waves)

synth: ## Estimate the RTL's size and logic depth with Yosys; takes TOP=MODULE and PATHS=N
	@scripts/in-root --with yosys $(BUILD) rtl-synth $(if $(TOP),'TOP=$(TOP)') \
		$(if $(PATHS),'PATHS=$(PATHS)')

bitstream: ## Build the card for an Alveo board with Vivado; takes BOARD=u55c|u250 and OUT=FOLDER
	@fpga/boards/bitstream "$(BOARD)" "$(OUT)"

wheel: ## Build the Python package, in build/wheel/
	@scripts/in-root --with test $(BUILD) wheel

docs: ## Build the manual as HTML, in build/docs/
	@scripts/in-root --with test $(BUILD) docs

shell: ## Start a shell in the build root
	@scripts/in-root

clean: ## Remove build/; the cache stays
	rm -rf build
