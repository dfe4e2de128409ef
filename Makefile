# SPDX-License-Identifier: MIT
#
# The project's commands. Each sets up the build root if need be, and does its work in there by the
# rules in scripts/build.mk.

MAKEFLAGS += --no-print-directory
BUILD := make -f scripts/build.mk

.PHONY: help demo module all check format test test-full shell clean

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-10s %s\n", $$1, $$2 }'
	@echo
	@echo "scripts/vm --help       tells how to run your own commands in guests"
	@echo "scripts/in-root --help  tells how to run your own commands in the build root"

module: ## Build build/module/scenic.ko, or with KDIR=TREE build/module-kdir/scenic.ko
ifdef KDIR
	@grep -qsx CONFIG_RUST=y "$(KDIR)/.config" && test -e "$(KDIR)/rust/libkernel.rmeta" || \
		{ echo "KDIR=$(KDIR) is not a built kernel tree with CONFIG_RUST=y" >&2; exit 1; }
	@mkdir -p build/module-kdir
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" MO="$(CURDIR)/build/module-kdir" modules
else
	@scripts/in-root $(BUILD) module
endif

all: ## Build the module, the provider, the model and the tests
	@scripts/in-root $(BUILD) module programs guest-tools selftests

shell: ## Start a shell in the build root
	@scripts/in-root

clean: ## Remove build/; the cache stays
	rm -rf build
