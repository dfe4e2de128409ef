# SPDX-License-Identifier: MIT
#
# Which file goes where, for `make install` and for debian/rules. Runs from the top of the checkout
# with this machine's own tools, since the provider must match its libibverbs.

PREFIX ?= /usr/local
LIBDIR ?= /usr/lib/x86_64-linux-gnu
export CARGO_TARGET_DIR ?= $(CURDIR)/build/native

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MODULES := $(basename $(shell sed -n 's/^obj-m := //p' Kbuild))
BUILT := $(CARGO_TARGET_DIR)/release
DKMS_FILES := Kbuild Cargo.toml drivers include/src rust scripts/buildroot/versions.sh scripts/dkms
EXAMPLES := tools/examples/policy/aimd.c tools/examples/policy/scenic_policy.h \
	$(wildcard tools/examples/python/*.py)
OPERATORS := $(basename $(notdir $(wildcard qemu/card/src/compute/operators/*.rs)))

# libibverbs loads only providers that bear the version of its private interface.
PROVIDER_ABI = $(shell grep -aoE 'IBVERBS_PRIVATE_[0-9]+' $(BUILT)/libscenic.so | sed 's/.*_//;q')

# DKMS, libibverbs, the firmware loader, udev and systemd look in fixed places, so PREFIX moves only
# the rest.
source := $(DESTDIR)/usr/src/scenic-$(VERSION)
drivers := $(DESTDIR)/etc/libibverbs.d
firmware := $(DESTDIR)/usr/lib/firmware/scenic
rule := $(DESTDIR)/usr/lib/udev/rules.d/80-scenicctl.rules
unit := $(DESTDIR)/usr/lib/systemd/system/scenicctl-restore@.service
lib := $(DESTDIR)$(LIBDIR)
bin := $(DESTDIR)$(PREFIX)/bin
include := $(DESTDIR)$(PREFIX)/include/infiniband
man := $(DESTDIR)$(PREFIX)/share/man
doc := $(DESTDIR)$(PREFIX)/share/doc/scenic

# $(call with_bindir,NAME,FILE) installs a file of scenicctl's that says where the program is.
with_bindir = sed 's|@BINDIR@|$(PREFIX)/bin|' tools/scenicctl/$(1) | install -D -m 644 /dev/stdin "$(2)"

.PHONY: programs install uninstall

programs: $(BUILT)/.built
	@:

# Once this is there, `sudo make install` runs no cargo as root.
$(BUILT)/.built: Cargo.toml Cargo.lock $(shell find include qemu tools/input tools/provider) \
		$(shell find tools/scenicctl) $(wildcard $(LIBDIR)/libibverbs.so)
	@scripts/install/build-programs
	@touch $@

install: programs
	rm -rf "$(source)"
	mkdir -p "$(source)" "$(drivers)" "$(lib)/libibverbs" "$(bin)" "$(include)" "$(man)/man7" \
		"$(man)/man1" "$(man)/man3" "$(man)/man8" "$(doc)/examples" "$(firmware)"
	tar -c --mode=u+w,go=rX --exclude=dkms.conf $(DKMS_FILES) | \
		tar -x --no-same-owner --same-permissions -C "$(source)"
	sed 's/@VERSION@/$(VERSION)/; s/@MODULES@/$(MODULES)/' scripts/dkms/dkms.conf \
		>"$(source)/dkms.conf"
	install -m 644 $(BUILT)/libscenic.so "$(lib)/libscenic.so.1"
	ln -sf libscenic.so.1 "$(lib)/libscenic.so"
	ln -sf ../libscenic.so.1 "$(lib)/libibverbs/libscenic-rdmav$(PROVIDER_ABI).so"
	echo 'driver scenic' >"$(drivers)/scenic.driver"
	install $(BUILT)/scenicctl $(BUILT)/scenic-model "$(bin)"
	$(call with_bindir,80-scenicctl.rules,$(rule))
	$(call with_bindir,scenicctl-restore@.service,$(unit))
	install -m 644 tools/provider/scenicdv.h "$(include)"
	install -m 644 tools/provider/scenic.7 tools/provider/man/*.7 "$(man)/man7"
	install -m 644 tools/provider/man/*.3 "$(man)/man3"
	$(foreach name,$(OPERATORS),$(BUILT)/scenicctl scu pack $(name) 1 "$(firmware)/$(name).scu" &&) true
	install -m 644 tools/scenicctl/scenicctl.8 "$(man)/man8"
	install -m 644 qemu/server/scenic-model.1 "$(man)/man1"
	install -m 644 $(EXAMPLES) "$(doc)/examples"

# The checkout may have moved on to another version since the installation.
uninstall:
	rm -rf "$(DESTDIR)"/usr/src/scenic-[0-9]* "$(doc)"
	rm -f "$(lib)/libscenic.so" "$(lib)/libscenic.so.1" "$(lib)"/libibverbs/libscenic-rdmav*.so \
		"$(drivers)/scenic.driver" "$(bin)/scenicctl" "$(include)/scenicdv.h" \
		"$(man)/man7/scenic.7" "$(man)/man7/scenicdv.7" "$(man)"/man3/scenicdv_*.3 \
		"$(bin)/scenic-model" "$(man)/man1/scenic-model.1" \
		"$(man)/man8/scenicctl.8" "$(rule)" "$(unit)" $(OPERATORS:%="$(firmware)/%.scu")
	@rmdir "$(drivers)" "$(lib)/libibverbs" "$(include)" "$(man)/man7" "$(man)/man8" \
		"$(man)/man1" "$(man)/man3" "$(firmware)" "$(dir $(firmware))" "$(dir $(doc))" \
		2>/dev/null || true
