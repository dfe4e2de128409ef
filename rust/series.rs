// SPDX-License-Identifier: GPL-2.0

//! All that differs between the supported series of Linux.
//!
//! Each series has a module in `series/`, and all of them offer the same items. Nothing else may
//! ask which series it is built for.

/// Marks code that depends on what no header promises, and lists the series in which that was
/// checked. The build for any other fails with `$check`, which says what to read in its source.
macro_rules! assert_linux_series {
    ([$(($major:literal, $minor:literal)),+], $check:literal) => {
        ::kernel::prelude::static_assert!(
            matches!(
                ($crate::bindings::LINUX_VERSION_MAJOR, $crate::bindings::LINUX_VERSION_PATCHLEVEL),
                $(($major, $minor))|+
            ),
            $check
        );
    };
}

#[cfg_attr(linux_7_2, path = "series/linux_7_2.rs")]
#[cfg_attr(linux_7_3, path = "series/linux_7_3.rs")]
mod this_series;

pub use this_series::*;
