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
	net/lib/gro net/lib/xdp_dummy.bpf.o net/lib/xdp_native.bpf.o net/lib/xdp_metadata.bpf.o \
	drivers/net/napi_id_helper)

BPF_CC := clang -O2 -g --target=bpf -idirafter /usr/include/$(shell $(CC) -print-multiarch)

# libbpf comes with the packages for the tests, which a build for the demo goes without.
ifneq ($(wildcard /usr/include/bpf),)
all: $(UPSTREAM_HELPERS) $(patsubst net/bpf/%.c,$(OUTPUT)/net/%.bpf.o,$(wildcard net/bpf/*.c))
endif

# This one takes long to build, so it waits for the tools of the slow tests.
NCDEVMEM := $(UPSTREAM)/$(KSELFTESTS)/drivers/net/hw/ncdevmem
ifneq ($(wildcard /cache/ethtool),)
all: $(NCDEVMEM)
endif

$(UPSTREAM)/.copied: $(KERNEL_SRC)/Makefile net/upstream.mk
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(KERNEL_SRC) && cp -r --parents $(UPSTREAM_PATHS) $(abspath $(@D))
	touch $@

$(UPSTREAM)/%.bpf.o: $(UPSTREAM)/.copied
	$(BPF_CC) -c -o $@ $(KERNEL_SRC)/$*.bpf.c

$(filter-out %.o,$(UPSTREAM_HELPERS)): $(UPSTREAM)/%: $(UPSTREAM)/.copied
	$(CC) -O1 -I$(KERNEL_SRC)/$(KSELFTESTS) -o $@ $(KERNEL_SRC)/$*.c

YNL := $(KERNEL_SRC)/tools/net/ynl

# It needs the kernel's own headers, and C code for two families of netlink.
$(NCDEVMEM): $(UPSTREAM)/.copied
	$(MAKE) -s -C $(KERNEL_SRC) O=$(abspath $(UPSTREAM))/kernel headers
	cd $(UPSTREAM) && for family in ethtool netdev; do \
		for part in header:h source:c; do \
			python3 -B $(YNL)/pyynl/ynl_gen_c.py --mode user --$${part%:*} \
				--exclude-op stats-get --spec Documentation/netlink/specs/$$family.yaml \
				-o $$family-user.$${part#*:} || exit; \
		done; \
	done
	$(CC) -D_GNU_SOURCE= -isystem $(UPSTREAM)/kernel/usr/include -I$(UPSTREAM) -I$(YNL)/lib \
		-o $@ $@.c $(UPSTREAM)/*-user.c $(YNL)/lib/ynl.c

$(OUTPUT)/net/%.bpf.o: net/bpf/%.c
	@mkdir -p $(@D)
	$(BPF_CC) -Wall -Werror -c -o $@ $<
