/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KEXT_HELPERS_H
#define KEXT_HELPERS_H

/*
 * Marks a wrapper of an inline function or macro. A wrapper holds no logic, and
 * kext_helper_foo() is bindings::foo() in Rust.
 */
#define __kext_helper

#endif
