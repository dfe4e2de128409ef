// SPDX-License-Identifier: MIT
//! The functions that libibverbs calls.
//!
//! Each is `unsafe` on the same terms, which the comments call *the verbs contract*. Pointers to
//! verbs objects come from this provider, and no object is destroyed while it is in use, by a call
//! or by another object. All other pointers are valid for what the verb's manual page does with
//! them. Calls that come in start and end pairs are made in order, by one thread.

mod address;
mod command;
mod compute;
mod congestion;
mod context;
mod cq;
mod device;
mod direct;
mod domain;
mod method;
mod object;
mod ops;
mod poll;
mod post;
mod qp;
mod region;
mod srq;
mod wr;
