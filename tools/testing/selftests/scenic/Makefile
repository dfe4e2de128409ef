# SPDX-License-Identifier: MIT
#
# Builds the selftests that are written in C, each into $(OUTPUT) under its own path. AREA/NAME.c
# is a program, except that AREA/lib*.c is linked into all programs of its area.

OUTPUT ?= $(CURDIR)/../../../../build/selftests

CFLAGS := -O1 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE= -MMD -MP \
	-isystem $(KERNEL_SRC)/tools/testing/selftests -I$(CURDIR)/../../../provider $(EXTRA_CFLAGS)
LDLIBS := -Wl,--as-needed -libverbs -lrdmacm

PROGRAMS := $(patsubst %.c,$(OUTPUT)/%,$(filter-out $(wildcard */lib*.c),$(wildcard */*.c)))
library_of = $(patsubst %.c,$(OUTPUT)/%.o,$(wildcard $(dir $(1))lib*.c))

.PHONY: all
all: $(PROGRAMS)
	@:

$(OUTPUT)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

.SECONDEXPANSION:
$(PROGRAMS): $(OUTPUT)/%: $(OUTPUT)/%.o $$(call library_of,$$*)
	$(CC) -o $@ $^ $(LDLIBS)

include net/upstream.mk fabric/fabric.mk

-include $(wildcard $(OUTPUT)/*/*.d)
