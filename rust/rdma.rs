// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.
//!
//! A driver of a single-port RoCEv2 adapter implements [`Driver`], and the `Operations` trait of
//! each kind of object, then creates a [`Registration`].
//!
//! The RDMA core allocates most objects itself. The driver's part is initialised in place behind
//! the core's, and dropped when the object is destroyed, so destroying cannot fail.
//!
//! Three things that are conventions in C are types here:
//!
//! - An object is reported to its consumer through a handle ([`cq::Handle`], [`qp::Handle`],
//!   [`srq::Handle`]). That reaches the consumer only once the object has been created, and never
//!   after it has been destroyed.
//! - Consumers call through the `wr_id` of a completion, so a driver never sees one. This module
//!   keeps each request of the kernel, retires them in order, forgets them in the reset state and
//!   flushes them for a dead device. A driver writes a request at an index ([`wr::SendQueue`]), and
//!   later reports that index with an outcome ([`cq::Completions`]).
//! - The driver's part of a system call is checked and copied here, as the `Request` and
//!   `Response` types of each operation describe it.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

/// Defines an enum whose variants stand for C constants.
macro_rules! c_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $value:ident,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $name {
            $($(#[$variant_meta])* $variant = $crate::bindings::$value,)+
        }

        impl TryFrom<u32> for $name {
            type Error = ::kernel::error::Error;

            fn try_from(raw: u32) -> ::kernel::error::Result<Self> {
                match raw {
                    $($crate::bindings::$value => Ok(Self::$variant),)+
                    _ => Err(::kernel::error::code::EINVAL),
                }
            }
        }
    };
}

pub mod ah;
pub mod cq;
pub mod device;
mod driver_attributes;
pub mod gid;
mod method;
pub mod mmap;
pub mod mr;
pub mod mw;
mod object;
pub mod pd;
pub mod port;
pub mod qp;
mod revocable;
pub mod srq;
pub mod ucontext;
mod udata;
pub mod umem;
pub mod wc;
mod wq;
pub mod wr;

pub use device::{Driver, Registration, Unsupported};
pub use driver_attributes::DriverAttributes;
pub use udata::{Request, Response, User};
