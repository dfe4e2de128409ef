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
//!
//! # Examples
//!
//! A driver with neither shared receive queues nor windows. [`wr`] and [`cq`] show the two ends of
//! its data path.
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::{
//!     binding::Binding,
//!     net,
//!     rdma::{self, ah, cq, device::Limits, mmap::Mappings, mr, pd, qp, ucontext, wr},
//!     rdma::{Registration, Unsupported, User},
//! };
//!
//! struct Adapter(Limits);
//!
//! #[vtable]
//! impl rdma::Driver for Adapter {
//!     const ABI_VERSION: u32 = 1;
//!
//!     type Context = Context;
//!     type Pd = Pd;
//!     type Cq = Cq;
//!     type Qp = Qp;
//!     type Srq = Unsupported;
//!     type Mr = Mr;
//!     type Mw = Unsupported;
//!     type Ah = Ah;
//!
//!     fn limits(&self) -> Limits {
//!         self.0
//!     }
//! }
//!
//! /// The handle reaches the consumer only once `create` has succeeded.
//! struct Cq {
//!     entries: u32,
//!     consumer: cq::Handle,
//! }
//!
//! #[vtable]
//! impl cq::Operations<Adapter> for Cq {
//!     type Request = ();
//!     type Response = ();
//!
//!     fn create(
//!         _: &Adapter,
//!         init: cq::Init,
//!         _: Option<User<'_, Adapter, ()>>,
//!     ) -> impl PinInit<Self, Error> {
//!         Ok(Self { entries: init.entries, consumer: init.handle })
//!     }
//!
//!     fn entries(&self) -> u32 {
//!         self.entries
//!     }
//!     // ...
//! #   fn response(&self) {}
//! #   fn poll(&self, _: &mut cq::Completions<'_>) {}
//! #   fn arm(&self, _: cq::Arm) -> bool { false }
//! }
//!
//! fn probe(binding: &Arc<Binding>, port: &net::Device, limits: Limits) -> Result<Registration> {
//!     Registration::new(binding, c"example_%d", port.into(), Adapter(limits))
//! }
//! # struct Context;
//! # impl ucontext::Operations<Adapter> for Context {
//! #     type Request = ();
//! #     type Response = ();
//! #     type Call = ();
//! #     type Reply = ();
//! #     fn open(_: &Adapter, _: &Mappings, (): ()) -> impl PinInit<Self, Error> { Ok(Self) }
//! #     fn response(&self) {}
//! #     fn call(&self, (): ()) -> Result { Err(EOPNOTSUPP) }
//! # }
//! # struct Pd;
//! # impl pd::Operations<Adapter> for Pd {
//! #     fn alloc(_: &Adapter, _: Option<&Context>) -> impl PinInit<Self, Error> { Ok(Self) }
//! # }
//! # struct Mr;
//! # #[vtable]
//! # impl mr::Operations<Adapter> for Mr {
//! #     fn register(_: &Adapter, _: &Pd, _: mr::Memory<'_>, _: mr::Access) -> Result<Self> {
//! #         Err(EOPNOTSUPP)
//! #     }
//! #     fn dma(_: &Adapter, _: &Pd, _: mr::Access) -> Result<Self> { Ok(Self) }
//! #     fn key(&self) -> u32 { 0 }
//! # }
//! # struct Ah(ah::Address);
//! # impl ah::Operations<Adapter> for Ah {
//! #     type Response = ();
//! #     fn create(_: &Adapter, path: ah::Path<'_>) -> Result<Self> { Ok(Self(path.address)) }
//! #     fn response(&self) {}
//! #     fn address(&self) -> ah::Address { self.0 }
//! # }
//! # struct Qp(qp::Capacity);
//! # impl wr::SendQueue<Adapter> for Qp {
//! #     fn write(&self, _: u32, _: &wr::Send<'_, Adapter>) -> Result { Ok(()) }
//! #     fn ring_doorbell(&self, _: u32) {}
//! # }
//! # impl wr::ReceiveQueue for Qp {
//! #     fn write(&self, _: &wr::Receive<'_>) -> Result { Ok(()) }
//! #     fn ring_doorbell(&self, _: u32) {}
//! # }
//! # #[vtable]
//! # impl qp::Operations<Adapter> for Qp {
//! #     type Request = ();
//! #     type Response = ();
//! #     type Extras = ();
//! #     fn create(
//! #         _: &Adapter,
//! #         init: qp::Init<'_, Adapter>,
//! #         _: Option<User<'_, Adapter, ()>>,
//! #     ) -> impl PinInit<Self, Error> {
//! #         Ok(Self(init.capacity))
//! #     }
//! #     fn number(&self) -> u32 { 1 }
//! #     fn capacity(&self) -> qp::Capacity { self.0 }
//! #     fn response(&self) {}
//! #     fn modify(&self, _: &qp::Changes<'_>, (): ()) -> Result { Ok(()) }
//! #     fn query(&self) -> Result<qp::Attributes> { Ok(qp::Attributes::RESET) }
//! #     fn send_queue(&self) -> Option<&impl wr::SendQueue<Adapter>> { Some(self) }
//! #     fn receive_queue(&self) -> Option<&impl wr::ReceiveQueue> { Some(self) }
//! #     fn stop(&self) {}
//! # }
//! ```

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
