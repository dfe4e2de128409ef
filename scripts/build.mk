# SPDX-License-Identifier: MIT
#
# How each product is built. Runs in the build root, from the top of the checkout.

MAKEFLAGS += --no-print-directory
JOBS := $(shell nproc)

# Kbuild takes seconds to find that it has nothing to do, so it is called only after a change.
# Folders are listed too, since their time stamps show that a file was removed.
MODULE_SOURCES := $(shell find $(wildcard Kbuild Cargo.toml include rust drivers))

STOCK_TREE := $(KERNEL_DIR)/kobj
DEBUG_TREE := $(KERNEL_DIR)/kobj-debug
STOCK_KERNEL := -C $(STOCK_TREE) KERNELRELEASE=$(KERNEL_RELEASE) CC=$(KERNEL_CC)
DEBUG_KERNEL := -C $(DEBUG_TREE) LLVM=1
KERNEL_CRATES := rust/bindings/lib.rs rust/lib.rs $(wildcard drivers/*/lib.rs)

PLATFORM := tools/testing/selftests/scenic/core/platform
CONSUMER := tools/testing/selftests/scenic/rdma/consumer
COMPILE_FAIL := $(wildcard tools/testing/selftests/scenic/kext/compile_fail/*.rs)

# $(call kbuild,ARGUMENTS[,/FOLDER]) builds modules in the target's folder. The stamp bears the
# time of the start, so that an edit during the build is not missed.
define kbuild
	@mkdir -p $(@D) && touch $@.new
	@$(MAKE) -j$(JOBS) $(1) M=$(CURDIR)$(2) MO=$(CURDIR)/$(@D) modules
	@mv $@.new $@
endef

include fpga/rtl.mk

.PHONY: module module-debug module-clippy programs guest-tools bench-tools selftests format
.PHONY: simulator rtl-bench wheel docs

module module-debug module-clippy: %: build/%/.built
	@:

build/module/.built: $(MODULE_SOURCES) $(STOCK_TREE)/rust/libkernel.rmeta
	$(call kbuild,$(STOCK_KERNEL))

build/module-debug/.built: $(MODULE_SOURCES) $(DEBUG_TREE)/Module.symvers
	$(call kbuild,$(DEBUG_KERNEL) KEXT_KUNIT=1)

build/module-clippy/.built: $(MODULE_SOURCES) $(STOCK_TREE)/rust/libkernel.rmeta
	$(call kbuild,$(STOCK_KERNEL) CLIPPY=1 KRUSTFLAGS=-Dwarnings)

.PHONY: kext-doc kext-examples kext-compile-fail
kext-doc kext-examples kext-compile-fail: kext-%: build/module-clippy/.built
	@python3 -m kext_check $(<D) $*

# What stands in for the chipset and the firmware in the tests of cache hints.
selftests: build/module-platform/.built
module-debug: build/module-debug-platform/.built build/module-debug-platform/tph.aml

build/module-platform/.built: $(wildcard $(PLATFORM)/*) $(STOCK_TREE)/rust/libkernel.rmeta
	$(call kbuild,$(STOCK_KERNEL),/$(PLATFORM))

build/module-debug-platform/.built: $(wildcard $(PLATFORM)/*) $(DEBUG_TREE)/Module.symvers
	$(call kbuild,$(DEBUG_KERNEL),/$(PLATFORM))

build/module-debug-platform/tph.aml: $(PLATFORM)/tph.asl
	@mkdir -p $(@D)
	iasl -vs -p $(basename $@) $<

# A consumer of the kernel's verbs.
selftests: build/module-consumer/.built
module-debug: build/module-debug-consumer/.built

build/module-consumer/.built: $(wildcard $(CONSUMER)/*) $(STOCK_TREE)/rust/libkernel.rmeta
	$(call kbuild,$(STOCK_KERNEL),/$(CONSUMER))

build/module-debug-consumer/.built: $(wildcard $(CONSUMER)/*) $(DEBUG_TREE)/Module.symvers
	$(call kbuild,$(DEBUG_KERNEL),/$(CONSUMER))

OPERATORS := $(wildcard qemu/card/src/compute/operators/*.rs)

# Guests find the SCU images and the Python package in build/.
programs:
	@cargo build --release --workspace
	@mkdir -p build/firmware build/python/scenic
	@$(foreach name,$(basename $(notdir $(OPERATORS))), \
		build/cargo/release/scenicctl scu pack $(name) 1 build/firmware/$(name).scu &&) true
	@ln -sfr tools/python/scenic/* build/python/scenic/
	@ln -sfr build/cargo/release/libscenic_python.so build/python/scenic/_native.abi3.so

wheel:
	@cd tools/python && maturin build --release --locked --out ../../build/wheel

# Sphinx warns only about the pages that it reads, so it reads them all each time.
docs:
	@python3 -m sphinx --quiet --fail-on-warning --fresh-env Documentation build/docs

simulator:
	@cargo build --release --workspace --bin scenic-simulator

rtl-bench:
	@cargo build --release --workspace --bin scenic-rtl-bench

guest-tools: build/guest/peer-link build/guest/tsc-khz
	@:

build/guest/%: scripts/guest/%.c
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -o $@ $<

.PHONY: gloo
gloo: build/guest/gloo
	@:

build/guest/gloo: tools/testing/selftests/scenic/apps/gloo.cc
	@mkdir -p $(@D)
	$(CXX) -Wall -Werror -o $@ $< -lgloo -libverbs

VERBS_TESTS := tools/testing/selftests/scenic/verbs

bench-tools: build/bench/register build/bench/waiting
	@:

build/bench/waiting: scripts/bench/programs/waiting.c $(wildcard $(VERBS_TESTS)/lib*.c)
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Wno-unused-parameter -Werror -D_GNU_SOURCE= -I$(VERBS_TESTS) \
		-Itools/provider -o $@ $^ -libverbs -lrdmacm

build/bench/register: scripts/bench/programs/register.c
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -o $@ $< -libverbs

build/mock-verbs/libscenic.so.1: tools/testing/selftests/scenic/host/mock-verbs/verbs.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Werror -fwrapv -fno-strict-aliasing -shared -fPIC -Itools/provider -o $@ $<

selftests:
	@$(MAKE) -j$(JOBS) -C tools/testing/selftests/scenic OUTPUT=$(CURDIR)/build/selftests

# With CHECK=--check nothing is changed, and a difference is a failure.
format:
	cargo fmt --all $(CHECK)
	cargo fmt --manifest-path tools/fuzz/Cargo.toml $(CHECK)
	rustfmt --edition 2021 $(CHECK) $(KERNEL_CRATES) $(OPERATORS) $(COMPILE_FAIL)
	ruff format --quiet $(CHECK)
