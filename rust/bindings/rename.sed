# SPDX-License-Identifier: GPL-2.0
# Give constants and helpers the names of the macros and inline functions that they stand for.
s/pub const KEXT_CONST_/pub const /
s/pub fn kext_helper_(\w+)/#[link_name = "kext_helper_\1"]\n    pub fn \1/
