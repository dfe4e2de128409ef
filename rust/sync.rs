// SPDX-License-Identifier: GPL-2.0

//! Synchronisation primitives that `kernel::sync` lacks.

mod completion;
mod id_table;

pub use crate::new_id_table;
pub use completion::Completion;
pub use id_table::IdTable;

use kernel::{
    prelude::*,
    time::{msecs_to_jiffies, Delta, Jiffies},
};

/// `delta` in jiffies, rounded up. A negative one is zero.
pub(crate) fn to_jiffies(delta: Delta) -> Jiffies {
    msecs_to_jiffies(c_uint::try_from(delta.as_millis_ceil().max(0)).unwrap_or(c_uint::MAX))
}
