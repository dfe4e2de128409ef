# SPDX-License-Identifier: MIT
#
# How the RTL is generated, linted and built for simulation. Part of scripts/build.mk.

ABI_PKG := build/fpga/abi_pkg.sv
FIRST_PACKAGES := $(ABI_PKG) fpga/core/roce_pkg.sv fpga/core/nic_pkg.sv
RTL_FOLDERS := $(addprefix fpga/,common core pcie port control transport)
RTL_FILES := $(sort $(wildcard $(addsuffix /*.sv,$(RTL_FOLDERS))))
RTL_PACKAGES := $(FIRST_PACKAGES) $(filter-out $(FIRST_PACKAGES),$(filter %_pkg.sv,$(RTL_FILES)))

# TOP=MODULE lints one module.
TOP := scenic_core
VERILATOR_SOURCES = fpga/lint.vlt $(RTL_PACKAGES) $(addprefix -y ,$(RTL_FOLDERS)) \
	$(filter %/$(TOP).sv,$(RTL_FILES)) --top-module $(TOP)

.PHONY: rtl-layouts rtl-lint

rtl-layouts: $(ABI_PKG)
	@:

# The package keeps its time stamp unless it changes, since all of the RTL depends on it.
$(ABI_PKG): build/fpga/.layouts
	@cmp -s $< $@ || cp $< $@

build/fpga/.layouts: $(shell find include/src fpga/layouts -type f)
	@mkdir -p $(@D)
	@cargo run --quiet --package scenic-layouts >$@.new
	@mv $@.new $@

rtl-lint: $(ABI_PKG)
	@verilator --lint-only --quiet -Wall --assert $(VERILATOR_SOURCES)
