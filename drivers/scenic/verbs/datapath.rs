// SPDX-License-Identifier: GPL-2.0

//! The rings of the kernel's consumers. All of it works in any context, and none of it allocates or
//! reads a register.
//!
//! `kext` keeps the outstanding requests. This only writes WQEs and reads CQEs.

mod poll;
mod post;

pub(super) use poll::CqRing;
pub(super) use post::WqeWriter;
