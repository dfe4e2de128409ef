// SPDX-License-Identifier: GPL-2.0

//! Work requests that the kernel posts.
//!
//! A driver sees each request once, to write it to its ring, and never its `wr_id`.
//!
//! # Examples
//!
//! ```
//! use kernel::prelude::*;
//! use kext::{dma, pci::Bar, rdma::wr::{Receive, ReceiveQueue}};
//!
//! /// 256 entries, each of one address.
//! struct Ring {
//!     entries: dma::Buffer,
//!     doorbells: Bar,
//! }
//!
//! impl ReceiveQueue for Ring {
//!     fn write(&self, request: &Receive<'_>) -> Result {
//!         let [buffer] = request.sges else {
//!             return Err(EINVAL);
//!         };
//!         let position = (request.index % 256) as usize;
//!         self.entries.write(position * size_of::<u64>(), &buffer.address())
//!     }
//!
//!     fn ring_doorbell(&self, producer: u32) {
//!         self.doorbells.write32(0, producer);
//!     }
//! }
//! ```

use super::{
    ah, mr, qp,
    wc::{Extra, Opcode},
    Driver,
};
use crate::{bindings, log::refuse};
use kernel::{device::Device, prelude::*};

/// A piece of a message in local memory.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Sge(pub(super) bindings::ib_sge);

impl Sge {
    /// Its address in the region that [`Self::key`] names.
    pub fn address(&self) -> u64 {
        self.0.addr
    }

    /// Its length in bytes.
    pub fn length(&self) -> u32 {
        self.0.length
    }

    /// The local key.
    pub fn key(&self) -> u32 {
        self.0.lkey
    }
}

/// The bytes in a buffer, or `u32::MAX` if it has more.
pub(super) fn total_length(sges: &[Sge]) -> u32 {
    sges.iter().map(Sge::length).fold(0, u32::saturating_add)
}

/// # Safety
///
/// If `count` is positive, `list` must hold as many entries during `'a`.
pub(super) unsafe fn sges<'a>(
    dev: &Device,
    list: *const bindings::ib_sge,
    count: c_int,
) -> Result<&'a [Sge]> {
    match usize::try_from(count) {
        Err(_) => Err(refuse!(dev, EINVAL, "num_sge {} is negative", count)),
        Ok(0) => Ok(&[]),
        // SAFETY: By the safety requirements, and since `Sge` is transparent.
        Ok(count) => Ok(unsafe { core::slice::from_raw_parts(list.cast(), count) }),
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub struct Remote {
    /// Its address in the region that `key` names.
    pub address: u64,
    /// The remote key.
    pub key: u32,
}

/// Where a datagram goes.
pub struct Destination<'a, D: Driver> {
    /// The address.
    pub ah: &'a D::Ah,
    /// The queue pair there.
    pub qpn: u32,
    /// Its queue key.
    pub qkey: u32,
}

/// What a request on a send queue asks for.
pub enum Operation<'a, D: Driver> {
    /// A send; with a destination exactly if the queue pair is a datagram one.
    Send(Extra, Option<Destination<'a, D>>),
    /// An RDMA write, possibly with immediate data.
    Write(Remote, Option<[u8; 4]>),
    /// An RDMA read.
    Read(Remote),
    /// An atomic compare-and-swap.
    CompareSwap {
        /// The word to change.
        remote: Remote,
        /// What it must hold.
        compare: u64,
        /// What it then becomes.
        swap: u64,
    },
    /// An atomic fetch-and-add of a value.
    FetchAdd(Remote, u64),
    /// The invalidation of a local key.
    LocalInvalidate(u32),
    /// A fast registration.
    Register(mr::FastRegistration<'a, D>),
}

impl<D: Driver> Operation<'_, D> {
    /// What its completion says that it did.
    pub(super) fn opcode(&self) -> Opcode {
        match self {
            Self::Send(..) => Opcode::Send,
            Self::Write(..) => Opcode::Write,
            Self::Read(_) => Opcode::Read,
            Self::CompareSwap { .. } => Opcode::CompareSwap,
            Self::FetchAdd(..) => Opcode::FetchAdd,
            Self::LocalInvalidate(_) => Opcode::LocalInvalidate,
            Self::Register(_) => Opcode::Register,
        }
    }
}

/// A driver's send queue. Its methods are called with interrupts off, one at a time.
pub trait SendQueue<D: Driver> {
    /// Writes `request` to the ring at `index`. The request that was there has completed.
    ///
    /// Indices count from [`Driver::FIRST_INDEX`], and again from there after the reset state.
    fn write(&self, index: u32, request: &Send<'_, D>) -> Result;

    /// Tells the device of the requests before index `producer`.
    fn ring_doorbell(&self, producer: u32);
}

/// A driver's receive queue, shared or not. The rules of [`SendQueue`] apply.
pub trait ReceiveQueue {
    /// Writes `request` to the ring.
    fn write(&self, request: &Receive<'_>) -> Result;

    /// Tells the device of the requests before index `producer`.
    fn ring_doorbell(&self, producer: u32);
}

/// A request for a receive queue.
pub struct Receive<'a> {
    /// Its place in the ring.
    pub index: u32,
    /// What its completion must name it by in a shared queue, and zero in any other. It is less
    /// than the queue's capacity.
    pub tag: u32,
    /// Where the message is to go.
    pub sges: &'a [Sge],
}

/// The local buffer of a request on a send queue.
pub enum Payload<'a> {
    /// Registered memory.
    Gather(&'a [Sge]),
    /// Bytes to copy into the ring.
    Inline(InlineData<'a>),
}

/// The pieces of an inline payload.
///
/// # Invariants
///
/// The entries hold the kernel addresses of bytes that are valid and unchanged during `'a`.
#[derive(Clone, Copy)]
pub struct InlineData<'a>(&'a [Sge]);

impl<'a> InlineData<'a> {
    /// Those that are not empty, in order.
    pub fn pieces(self) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(|sge| sge.length() != 0).map(|sge| {
            // SAFETY: By the invariants.
            unsafe {
                core::slice::from_raw_parts(sge.address() as *const u8, sge.length() as usize)
            }
        })
    }
}

/// A request for a send queue.
pub struct Send<'a, D: Driver> {
    /// What it asks for.
    pub operation: Operation<'a, D>,
    /// Its local buffer. An atomic uses only the first eight bytes.
    pub payload: Payload<'a>,
    /// Whether it is to complete even if it succeeds.
    pub signaled: bool,
    /// Whether it asks for an event at the receiver.
    pub solicited: bool,
    /// Whether it must wait for earlier reads and atomics.
    pub fenced: bool,
}

impl<'a, D: Driver> Send<'a, D> {
    /// # Safety
    ///
    /// `raw` must be what a consumer posts, during `'a`, to a queue pair of type `kind` on a device
    /// of `D`.
    pub(super) unsafe fn from_raw(
        dev: &Device,
        raw: *const bindings::ib_send_wr,
        kind: qp::Type,
        signal_all: bool,
    ) -> Result<Self> {
        // SAFETY: By the safety requirements.
        let (wr, operation) = unsafe { (&*raw, Operation::from_raw(dev, raw, kind)?) };
        let has = |flag| wr.send_flags & flag != 0;
        let buffer = match operation {
            // Consumers need not initialise what an operation ignores.
            Operation::LocalInvalidate(_) | Operation::Register(_) => &[],
            // SAFETY: The list is part of the request.
            _ => unsafe { sges(dev, wr.sg_list, wr.num_sge) }?,
        };
        let is_inline = has(bindings::ib_send_flags_IB_SEND_INLINE)
            && matches!(operation, Operation::Send(..) | Operation::Write(..));
        Ok(Self {
            operation,
            payload: match is_inline {
                // INVARIANT: That is what the flag means, and the consumer lends the bytes.
                true => Payload::Inline(InlineData(buffer)),
                false => Payload::Gather(buffer),
            },
            signaled: signal_all || has(bindings::ib_send_flags_IB_SEND_SIGNALED),
            solicited: has(bindings::ib_send_flags_IB_SEND_SOLICITED),
            fenced: has(bindings::ib_send_flags_IB_SEND_FENCE),
        })
    }

    /// The bytes of its buffer that it uses.
    pub fn length(&self) -> u32 {
        let (Payload::Gather(sges) | Payload::Inline(InlineData(sges))) = self.payload;
        match self.operation {
            Operation::CompareSwap { .. } | Operation::FetchAdd(..) => {
                total_length(sges).min(u64::BITS / u8::BITS)
            }
            _ => total_length(sges),
        }
    }
}

impl<D: Driver> Operation<'_, D> {
    /// # Safety
    ///
    /// As for [`Send::from_raw`].
    unsafe fn from_raw(
        dev: &Device,
        raw: *const bindings::ib_send_wr,
        kind: qp::Type,
    ) -> Result<Self> {
        // SAFETY: The request is valid, and both members of the union are plain 32-bit words.
        let (opcode, word) = (unsafe { (*raw).opcode }, || unsafe { (*raw).ex.imm_data });
        let send = |extra| {
            let destination = kind.is_datagram().then(|| {
                // SAFETY: This is a send on a datagram queue pair, which names a live handle of the
                // same device.
                unsafe {
                    let wr = &*raw.cast::<bindings::ib_ud_wr>();
                    Destination {
                        ah: ah::Slot::<D>::data(wr.ah),
                        qpn: wr.remote_qpn & qp::NUMBER_MASK,
                        qkey: wr.remote_qkey,
                    }
                }
            });
            Self::Send(extra, destination)
        };
        let remote = || {
            // SAFETY: Called only for reads and writes.
            let wr = unsafe { &*raw.cast::<bindings::ib_rdma_wr>() };
            Remote {
                address: wr.remote_addr,
                key: wr.rkey,
            }
        };
        let atomic = || {
            // SAFETY: Called only for atomics.
            let wr = unsafe { &*raw.cast::<bindings::ib_atomic_wr>() };
            let remote = Remote {
                address: wr.remote_addr,
                key: wr.rkey,
            };
            (remote, wr.compare_add, wr.swap)
        };
        Ok(match opcode {
            bindings::ib_wr_opcode_IB_WR_SEND => send(Extra::None),
            bindings::ib_wr_opcode_IB_WR_SEND_WITH_IMM => {
                send(Extra::Immediate(word().to_ne_bytes()))
            }
            bindings::ib_wr_opcode_IB_WR_SEND_WITH_INV => send(Extra::Invalidate(word())),
            bindings::ib_wr_opcode_IB_WR_RDMA_WRITE => Self::Write(remote(), None),
            bindings::ib_wr_opcode_IB_WR_RDMA_WRITE_WITH_IMM => {
                Self::Write(remote(), Some(word().to_ne_bytes()))
            }
            bindings::ib_wr_opcode_IB_WR_RDMA_READ => Self::Read(remote()),
            bindings::ib_wr_opcode_IB_WR_ATOMIC_CMP_AND_SWP => {
                let (remote, compare, swap) = atomic();
                Self::CompareSwap {
                    remote,
                    compare,
                    swap,
                }
            }
            bindings::ib_wr_opcode_IB_WR_ATOMIC_FETCH_AND_ADD => {
                let (remote, add, _) = atomic();
                Self::FetchAdd(remote, add)
            }
            bindings::ib_wr_opcode_IB_WR_LOCAL_INV => Self::LocalInvalidate(word()),
            bindings::ib_wr_opcode_IB_WR_REG_MR => {
                // SAFETY: This is a registration, which names a live region of the same device.
                Self::Register(unsafe { mr::FastRegistration::from_raw(&*raw.cast()) })
            }
            _ => return Err(refuse!(dev, EINVAL, "opcode {} is not supported", opcode)),
        })
    }
}
