// SPDX-License-Identifier: MIT
//! What the error number of a verb means to the caller.

use std::fmt::Display;
use std::io;

use crate::Error;

pub const CARD_FAILED: &str = "the card failed or was reset";

/// What the verb was for.
#[derive(Clone, Copy)]
pub enum Action {
    Register { is_writable: bool },
    MakeQueue,
    Other,
}

/// In bytes, if there is one.
pub fn lock_limit() -> Option<u64> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: The call only fills the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    Some(limit.rlim_cur).filter(|&bytes| bytes != libc::RLIM_INFINITY)
}

fn advice(action: Action, errno: i32, lock_limit: Option<u64>) -> Option<String> {
    use Action::{MakeQueue, Register};

    let text = match (action, errno, lock_limit) {
        (_, libc::EIO | libc::ENODEV, _) => CARD_FAILED,
        (Register { .. } | MakeQueue, libc::EPERM, Some(0)) => "`ulimit -l` is 0",
        (Register { .. } | MakeQueue, libc::ENOMEM, Some(bytes)) => {
            return Some(format!(
                "`ulimit -l`, which is {} KiB, or the card's room is used up",
                bytes / 1024
            ))
        }
        (Register { .. } | MakeQueue, libc::ENOMEM, None) => {
            "the card's room or the host's memory is used up"
        }
        (Register { .. } | MakeQueue, libc::EAGAIN, _) => "the rdma cgroup's limit is reached",
        (Register { is_writable: true }, libc::EFAULT, _) => {
            "the kernel pins neither a shared mapping of a file on disk nor a device's memory for \
             the card to write to: use ordinary memory, or a file in /dev/shm"
        }
        (Register { .. }, libc::EFAULT | libc::EOPNOTSUPP, _) => {
            "the kernel cannot pin this kind of mapping: use ordinary memory"
        }
        _ => return None,
    };
    Some(text.into())
}

pub fn explain(action: Action, what: impl Display, why: io::Error) -> Error {
    let errno = why.raw_os_error().unwrap_or(0);
    match advice(action, errno, lock_limit()) {
        Some(advice) => Error::System(format!("{what} ({advice})"), why),
        None => Error::System(what.to_string(), why),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITABLE: Action = Action::Register { is_writable: true };

    #[test]
    fn the_lock_limit_is_blamed_only_where_it_can_be_the_cause() {
        for limit in [None, Some(0), Some(8 << 20)] {
            for errno in 1..=libc::EHWPOISON {
                let text = advice(WRITABLE, errno, limit).unwrap_or_default();
                let is_cause = (errno == libc::ENOMEM && limit.is_some())
                    || (errno == libc::EPERM && limit == Some(0));
                assert_eq!(text.contains("ulimit"), is_cause, "{errno} {limit:?}");
            }
        }
        assert_eq!(advice(Action::Other, libc::ENOMEM, Some(0)), None);
    }

    #[test]
    fn the_advice_follows_the_errno() {
        for (errno, words) in [
            (libc::EFAULT, "a file on disk"),
            (libc::ENOMEM, "8192 KiB"),
            (libc::EAGAIN, "cgroup"),
            (libc::EIO, "card failed"),
        ] {
            assert!(advice(WRITABLE, errno, Some(8 << 20))
                .unwrap()
                .contains(words));
        }
    }
}
