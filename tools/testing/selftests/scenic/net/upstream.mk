# SPDX-License-Identifier: MIT
#
# Sets up the kernel's own drivers/net selftests in $(UPSTREAM). They look for their helpers beside
# themselves and the kernel's source is read-only, so the folders that they use are copied.

UPSTREAM := $(OUTPUT)/net/upstream
KSELFTESTS := tools/testing/selftests

# ynl finds the top of the tree by MAINTAINERS.
UPSTREAM_PATHS := MAINTAINERS Documentation/netlink tools/net/ynl/pyynl \
	$(addprefix $(KSELFTESTS)/,net/lib drivers/net/lib drivers/net/*.py drivers/net/hw)
UPSTREAM_HELPERS := $(addprefix $(UPSTREAM)/$(KSELFTESTS)/,net/lib/csum net/lib/xdp_helper \
	net/lib/xdp_dummy.bpf.o net/lib/xdp_native.bpf.o drivers/net/napi_id_helper)

BPF_CC := clang -O2 -g --target=bpf -idirafter /usr/include/$(shell $(CC) -print-multiarch)

# libbpf comes with the packages for the tests, which a build for the demo goes without.
ifneq ($(wildcard /usr/include/bpf),)
all: $(UPSTREAM_HELPERS) $(OUTPUT)/net/reflect.bpf.o
endif

$(UPSTREAM)/.copied: $(KERNEL_SRC)/Makefile net/upstream.mk
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(KERNEL_SRC) && cp -r --parents $(UPSTREAM_PATHS) $(abspath $(@D))
	touch $@

$(UPSTREAM)/%.bpf.o: $(UPSTREAM)/.copied
	$(BPF_CC) -c -o $@ $(KERNEL_SRC)/$*.bpf.c

$(filter-out %.o,$(UPSTREAM_HELPERS)): $(UPSTREAM)/%: $(UPSTREAM)/.copied
	$(CC) -O1 -I$(KERNEL_SRC)/$(KSELFTESTS) -o $@ $(KERNEL_SRC)/$*.c

$(OUTPUT)/net/%.bpf.o: net/bpf/%.c
	@mkdir -p $(@D)
	$(BPF_CC) -Wall -Werror -c -o $@ $<
