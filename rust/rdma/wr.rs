// SPDX-License-Identifier: GPL-2.0

//! Work requests that the kernel posts.

use super::{
    ah,
    link::QueueId,
    mr, qp,
    wc::{Extra, Opcode},
    Driver,
};
use crate::bindings;
use core::marker::PhantomData;
use kernel::prelude::*;

/// The right to complete one work request; see [`Completions::push`].
///
/// [`Completions::push`]: super::wc::Completions::push
pub struct Ticket {
    wr_id: u64,
    queue: QueueId,
}

impl Ticket {
    pub(super) fn queue(&self) -> QueueId {
        self.queue
    }

    pub(super) fn into_wr_id(self) -> u64 {
        self.wr_id
    }
}

/// A piece of a message in local memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Sge(bindings::ib_sge);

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

/// # Safety
///
/// If `count` is positive, `list` must hold as many entries during `'a`.
unsafe fn sges<'a>(list: *const bindings::ib_sge, count: c_int) -> Result<&'a [Sge]> {
    match usize::try_from(count)? {
        0 => Ok(&[]),
        // SAFETY: By the safety requirements, and since `Sge` is transparent.
        count => Ok(unsafe { core::slice::from_raw_parts(list.cast(), count) }),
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
    pub fn opcode(&self) -> Opcode {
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

/// A C work request, which is one of a list.
pub trait Listed: Sized {
    /// The one that follows, or null.
    fn next(&self) -> *const Self;
    /// The consumer's cookie.
    fn wr_id(&self) -> u64;
}

macro_rules! impl_listed {
    ($($raw:ident),+) => {$(
        impl Listed for bindings::$raw {
            fn next(&self) -> *const Self {
                self.next
            }

            fn wr_id(&self) -> u64 {
                // SAFETY: Consumers zero or fill the union, and any bytes make a `u64`.
                unsafe { self.__bindgen_anon_1.wr_id }
            }
        }
    )+};
}

impl_listed!(ib_send_wr, ib_recv_wr);

/// The requests of a post that the driver has not accepted yet. `K` is what they share.
///
/// # Invariants
///
/// `front` is null or heads a valid list of requests, which is unchanged while `self` lives.
pub struct List<W, K> {
    front: *const W,
    queue: QueueId,
    kind: K,
}

/// The first request of a [`List`].
///
/// # Invariants
///
/// The list is not empty.
pub struct Front<'a, W, K>(&'a mut List<W, K>);

/// What the requests for a send queue share.
pub struct Sending<D>(qp::Type, PhantomData<fn(D)>);

/// Requests for a send queue.
pub type Sends<D> = List<bindings::ib_send_wr, Sending<D>>;
/// A request for a send queue.
pub type Send<'a, D> = Front<'a, bindings::ib_send_wr, Sending<D>>;
/// Requests for a receive queue.
pub type Receives = List<bindings::ib_recv_wr, ()>;
/// A request for a receive queue.
pub type Receive<'a> = Front<'a, bindings::ib_recv_wr, ()>;

impl<D> Sending<D> {
    pub(super) fn new(kind: qp::Type) -> Self {
        Self(kind, PhantomData)
    }
}

impl<W: Listed, K> List<W, K> {
    /// The first request that has not been accepted.
    pub fn front(&mut self) -> Option<Front<'_, W, K>> {
        // INVARIANT: Checked here.
        (!self.front.is_null()).then_some(Front(self))
    }

    /// Lets `post` accept requests, and reports the first that it did not.
    ///
    /// # Safety
    ///
    /// `first` and `refused` must be what a consumer posts to `queue`, which `kind` describes.
    pub(super) unsafe fn serve(
        first: *const W,
        refused: *mut *const W,
        queue: QueueId,
        kind: K,
        post: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        // INVARIANT: The consumer lends the list for the call, and `post` cannot keep it.
        let mut list = Self {
            front: first,
            queue,
            kind,
        };
        let result = post(&mut list);
        if list.front.is_null() {
            return 0;
        }
        // SAFETY: The core never passes a null `bad_wr`.
        unsafe { refused.write(list.front) };
        result.err().unwrap_or(EINVAL).to_errno()
    }
}

impl<W: Listed, K> Front<'_, W, K> {
    fn raw(&self) -> &W {
        // SAFETY: By the invariants of both types.
        unsafe { &*self.0.front }
    }

    /// Takes the request on. The consumer is told that it was posted.
    pub fn accept(self) -> Ticket {
        let ticket = Ticket {
            wr_id: self.raw().wr_id(),
            queue: self.0.queue,
        };
        // INVARIANT: The rest of a valid list is one too.
        self.0.front = self.raw().next();
        ticket
    }
}

impl Receive<'_> {
    /// Where the message is to go.
    pub fn sges(&self) -> Result<&[Sge]> {
        // SAFETY: The list is part of the request.
        unsafe { sges(self.raw().sg_list, self.raw().num_sge) }
    }
}

impl<D: Driver> Send<'_, D> {
    fn has(&self, flag: bindings::ib_send_flags) -> bool {
        self.raw().send_flags & flag != 0
    }

    /// Whether it is to complete even if it succeeds.
    pub fn is_signaled(&self) -> bool {
        self.has(bindings::ib_send_flags_IB_SEND_SIGNALED)
    }

    /// Whether it asks for an event at the receiver.
    pub fn is_solicited(&self) -> bool {
        self.has(bindings::ib_send_flags_IB_SEND_SOLICITED)
    }

    /// Whether it must wait for earlier reads and atomics.
    pub fn is_fenced(&self) -> bool {
        self.has(bindings::ib_send_flags_IB_SEND_FENCE)
    }

    /// Whether it has a buffer at all: consumers need not initialise what an operation ignores.
    fn moves_data(&self) -> bool {
        !matches!(
            self.raw().opcode,
            bindings::ib_wr_opcode_IB_WR_LOCAL_INV | bindings::ib_wr_opcode_IB_WR_REG_MR
        )
    }

    /// The local buffer.
    pub fn sges(&self) -> Result<&[Sge]> {
        let count = if self.moves_data() {
            self.raw().num_sge
        } else {
            0
        };
        // SAFETY: The list is part of the request.
        unsafe { sges(self.raw().sg_list, count) }
    }

    /// The pieces of the payload, if it must be copied before the post returns.
    pub fn inline_data(&self) -> Result<Option<impl Iterator<Item = &[u8]> + Clone>> {
        let has_payload = matches!(
            self.operation()?,
            Operation::Send(..) | Operation::Write(..)
        );
        if !has_payload || !self.has(bindings::ib_send_flags_IB_SEND_INLINE) {
            return Ok(None);
        }
        let pieces = self.sges()?.iter().filter(|sge| sge.length() != 0);
        Ok(Some(pieces.map(|sge| {
            // SAFETY: The entries of an inline request hold kernel addresses, and the consumer
            // lends their bytes for the call.
            unsafe {
                core::slice::from_raw_parts(sge.address() as *const u8, sge.length() as usize)
            }
        })))
    }

    /// # Safety
    ///
    /// The opcode and the queue pair's type must say that the request is the start of a `T`.
    unsafe fn extended<T>(&self) -> &T {
        // SAFETY: By the safety requirements.
        unsafe { &*self.0.front.cast() }
    }

    fn send(&self, extra: Extra) -> Operation<'_, D> {
        let destination = self.0.kind.0.is_datagram().then(|| {
            // SAFETY: This is a send on a datagram queue pair.
            let wr = unsafe { self.extended::<bindings::ib_ud_wr>() };
            Destination {
                // SAFETY: A consumer names a live handle of the same device.
                ah: unsafe { ah::Slot::<D>::data(wr.ah) },
                qpn: wr.remote_qpn,
                qkey: wr.remote_qkey,
            }
        });
        Operation::Send(extra, destination)
    }

    /// What it asks for; `EINVAL` if that has no [`Operation`].
    pub fn operation(&self) -> Result<Operation<'_, D>> {
        // SAFETY: Both members of the union are plain 32-bit words.
        let word = || unsafe { self.raw().ex.imm_data };
        let remote = || {
            // SAFETY: Called only for reads and writes.
            let wr = unsafe { self.extended::<bindings::ib_rdma_wr>() };
            Remote {
                address: wr.remote_addr,
                key: wr.rkey,
            }
        };
        let atomic = || {
            // SAFETY: Called only for atomics.
            let wr = unsafe { self.extended::<bindings::ib_atomic_wr>() };
            let remote = Remote {
                address: wr.remote_addr,
                key: wr.rkey,
            };
            (remote, wr.compare_add, wr.swap)
        };
        Ok(match self.raw().opcode {
            bindings::ib_wr_opcode_IB_WR_SEND => self.send(Extra::None),
            bindings::ib_wr_opcode_IB_WR_SEND_WITH_IMM => {
                self.send(Extra::Immediate(word().to_ne_bytes()))
            }
            bindings::ib_wr_opcode_IB_WR_SEND_WITH_INV => self.send(Extra::Invalidate(word())),
            bindings::ib_wr_opcode_IB_WR_RDMA_WRITE => Operation::Write(remote(), None),
            bindings::ib_wr_opcode_IB_WR_RDMA_WRITE_WITH_IMM => {
                Operation::Write(remote(), Some(word().to_ne_bytes()))
            }
            bindings::ib_wr_opcode_IB_WR_RDMA_READ => Operation::Read(remote()),
            bindings::ib_wr_opcode_IB_WR_ATOMIC_CMP_AND_SWP => {
                let (remote, compare, swap) = atomic();
                Operation::CompareSwap {
                    remote,
                    compare,
                    swap,
                }
            }
            bindings::ib_wr_opcode_IB_WR_ATOMIC_FETCH_AND_ADD => {
                let (remote, add, _) = atomic();
                Operation::FetchAdd(remote, add)
            }
            bindings::ib_wr_opcode_IB_WR_LOCAL_INV => Operation::LocalInvalidate(word()),
            bindings::ib_wr_opcode_IB_WR_REG_MR => {
                // SAFETY: This is a registration, which names a live region of the same device.
                Operation::Register(unsafe { mr::FastRegistration::from_raw(self.extended()) })
            }
            _ => return Err(EINVAL),
        })
    }
}
