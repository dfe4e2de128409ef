// SPDX-License-Identifier: GPL-2.0

//! Waiting for the card, with a deadline.

use kernel::{io::poll::read_poll_timeout, prelude::*, time::Delta};

/// Like [`read_poll_timeout`], but with a last read after the deadline, as C has. Otherwise a thread
/// that is preempted after its first read blames the card, and the port stays down for that.
pub(super) fn poll<T>(
    mut read: impl FnMut() -> Result<T>,
    is_done: impl Fn(&T) -> bool,
    interval: Delta,
    timeout: Delta,
) -> Result<T> {
    match read_poll_timeout(&mut read, &is_done, interval, timeout) {
        Err(error) if error == ETIMEDOUT => Some(read()?).filter(is_done).ok_or(ETIMEDOUT),
        outcome => outcome,
    }
}
