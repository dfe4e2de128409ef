# SPDX-License-Identifier: MIT
#
# What the tests of the fabric need besides their own programs.

TOOLS := ../../..
POLICIES := aimd $(basename $(notdir $(wildcard fabric/policies/*.c)))

all: $(POLICIES:%=$(OUTPUT)/fabric/%.bpf.o)

$(OUTPUT)/fabric/flow: $(OUTPUT)/verbs/lib.o

vpath %.c fabric/policies $(TOOLS)/examples/policy

$(OUTPUT)/fabric/%.bpf.o: %.c $(TOOLS)/examples/policy/scenic_policy.h
	@mkdir -p $(@D)
	clang -target bpf -mcpu=v2 -O2 -Wall -Werror -I$(TOOLS)/examples/policy -c -o $@ $<
