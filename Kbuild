# SPDX-License-Identifier: GPL-2.0
#
# scenic.ko is four Rust crates and the C helpers that they call:
#
#   scenic_abi <------------------- scenic (the driver)
#   kext_bindings <---- kext <-----'
#
# scenic_coyote.ko and scenic_opennic.ko are each a driver on scenic_abi and a second build of kext,
# which leaves RDMA out.

obj-m := scenic.o scenic_coyote.o scenic_opennic.o

# An area has a header and an allowlist in rust/bindings/, and its wrappers in rust/helpers/.
areas := base net rdma

abi       := include/src/lib.o
bindings  := rust/bindings/lib.o
kext      := rust/lib.o
driver    := drivers/scenic/lib.o
version   := drivers/version.o
trace     := rust/helpers/trace.o
generated := rust/bindings/generated.rs

scenic-y := $(abi) $(bindings) $(kext) $(driver) $(version) $(areas:%=rust/helpers/%.o) $(trace)

CFLAGS_$(version) := -DSCENIC_VERSION='$(shell sed -n 's/^version = //p' $(src)/Cargo.toml)'
CFLAGS_$(trace)   := -I$(src)/rust/helpers

library = --crate-name $(1) --emit=metadata=$(obj)/lib$(1).rmeta

# Only kext is told the series of Linux, for rust/series.rs.
kext_flags := --extern kext_bindings --cfg linux_$(VERSION)_$(PATCHLEVEL)

rustflags-y += -L $(obj)
RUSTFLAGS_$(abi)      := $(call library,scenic_abi)
RUSTFLAGS_$(bindings) := $(call library,kext_bindings)
RUSTFLAGS_$(kext)     := $(call library,kext) $(kext_flags)
RUSTFLAGS_$(driver)   := --crate-name scenic --extern kext --extern scenic_abi

$(obj)/$(bindings): $(obj)/$(generated)
$(obj)/$(kext): $(obj)/$(bindings)
$(obj)/$(driver): $(obj)/$(kext) $(obj)/$(abi)

kext_net := rust/net_only/lib.o
coyote   := drivers/coyote/lib.o
opennic  := drivers/opennic/lib.o
net_only := $(abi) $(bindings) $(kext_net) $(version) rust/helpers/base.o rust/helpers/net.o

scenic_coyote-y  := $(net_only) $(coyote)
scenic_opennic-y := $(net_only) $(opennic)

net_driver = --crate-name $(1) --extern kext=$(obj)/libkext_net.rmeta --extern scenic_abi

RUSTFLAGS_$(kext_net) := $(call library,kext_net) $(kext_flags) --cfg kext_net_only
RUSTFLAGS_$(coyote)   := $(call net_driver,scenic_coyote)
RUSTFLAGS_$(opennic)  := $(call net_driver,scenic_opennic)

# Kbuild's command for Rust has room for the name of only one module.
$(obj)/$(abi) $(obj)/$(bindings) $(obj)/$(kext_net): private modfile = $(obj)/scenic

$(obj)/$(coyote) $(obj)/$(opennic): $(obj)/$(kext_net) $(obj)/$(abi)
$(obj)/$(kext_net): $(src)/rust/lib.rs $(obj)/$(bindings) FORCE
	+$(call if_changed_rule,rustc_o_rs)

# With KEXT_KUNIT=1, kext_kunit.ko is a third build of kext, and the only one with its KUnit suites.
ifeq ($(KEXT_KUNIT)$(CONFIG_KUNIT),1y)
kext_tests := rust/with_tests/lib.o

obj-m += kext_kunit.o
kext_kunit-y := $(bindings) $(kext_tests) rust/kunit.o $(areas:%=rust/helpers/%.o) $(trace)

RUSTFLAGS_$(kext_tests) := --crate-name kext $(kext_flags) --cfg kext_kunit

$(obj)/$(kext_tests): $(src)/rust/lib.rs $(obj)/$(bindings) FORCE
	+$(call if_changed_rule,rustc_o_rs)
endif

# Only Rust calls the helpers, and bindgen takes their prototypes from the definitions.
ccflags-y += -include $(src)/rust/helpers/helpers.h -Wno-missing-prototypes \
	     -Wno-missing-declarations

export KEXT_BINDINGS := $(abspath $(obj)/$(generated))

lines = $(shell grep -hEv '^($(pound)|$$)' $(1))

# libclang rejects many of GCC's options, so it gets only those that decide types and layouts.
bindgen_c_flags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) \
	-include $(srctree)/include/linux/compiler_types.h $(modname_flags) \
	$(filter -std=% -D% -funsigned-char -fshort-wchar,$(KBUILD_CFLAGS)) \
	--target=$(UTS_MACHINE)-linux-gnu -fms-extensions -fno-builtin -w -DMODULE -D__BINDGEN__

# Debian's headers lack this file, so DKMS keeps it beside the metadata that it rebuilds.
kernel_parameters = $(firstword $(wildcard $(objtree)/rust/bindgen_parameters) \
	$(srctree)/rust/bindgen_parameters)

# The kernel's parameters, less the attributes that need a feature which modules may not use.
bindgen_flags = \
	$(filter-out --with-attribute-custom-enum=%,$(call lines,$(kernel_parameters))) \
	$(call lines,$(src)/rust/bindings/parameters) \
	$(patsubst %,--allowlist-item '%',$(call lines,$(areas:%=$(src)/rust/bindings/%.list)))

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< $(bindgen_flags) -o $@ -- $(bindgen_c_flags); \
	sed -Ei -f $(src)/rust/bindings/rename.sed $@

targets += $(generated)
$(obj)/$(generated): $(src)/rust/bindings/all.h $(src)/rust/bindings/rename.sed FORCE
	$(call if_changed_dep,bindgen)
