// SPDX-License-Identifier: GPL-2.0

//! The error codes that `kernel::prelude` does not have in every supported series.

pub use crate::series::{
    EBADMSG, ECONNABORTED, ENETDOWN, ENETUNREACH, ENOLINK, EOPNOTSUPP, EPROTO,
};
