// SPDX-License-Identifier: GPL-2.0

//! How probe declines a card.

/// Logs why a card is not taken, and gives `ENODEV`.
macro_rules! refusal {
    ($binding:expr, $($cause:tt)+) => {{
        dev_err!($binding.device(), "refused: {}\n", kernel::prelude::fmt!($($cause)+));
        ENODEV
    }};
}
pub(crate) use refusal;
