// SPDX-License-Identifier: GPL-2.0

//! Turns work requests into WQEs (§8.3, §8.4).

use super::{
    expected::Expected,
    ledger::{InOrder, Ledger, OnLoss, Tagged},
};
use crate::{
    hw::{Doorbell, Generation, Ring, RingEntry},
    verbs::{keys, work_ring::WorkRing, Device},
};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use kext::rdma::{
    wc::{Extra, Opcode},
    wr::{self, Front, List, Listed, Operation, Receives, Sends, Sge},
};
use scenic_abi::{
    command::qp::MULTICAST_QP,
    doorbell::Slot,
    encode::{self, WorkQueue},
    wqe::{Datagram, Operands, Remote, Segment, SendFlags, SendOpcode, MAX_MESSAGE},
};

type Encoder<'a> = encode::Encoder<'a, RingEntry<'a>>;

/// A work queue of the kernel.
#[pin_data]
pub(in crate::verbs) struct Queue<L> {
    shape: WorkQueue,
    ring: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    #[pin]
    pub(super) ledger: SpinLockIrq<L>,
}

/// A QP's send queue or receive queue.
pub(super) type OwnQueue = Queue<InOrder>;
/// An SRQ.
pub(in crate::verbs) type SharedQueue = Queue<Tagged>;

impl<L: Ledger> Queue<L> {
    fn new(ring: &WorkRing, doorbell: &Arc<Doorbell>, ledger: L) -> Result<Arc<Self>> {
        let queue = try_pin_init!(Self {
            shape: ring.shape,
            ring: ring.own.clone().ok_or(EINVAL)?,
            doorbell: doorbell.clone(),
            ledger <- new_spinlock_irq!(ledger),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// Posts requests up to the first that fails, and rings `slot` once for them all.
    fn post<W: Listed, K>(
        &self,
        requests: &mut List<W, K>,
        slot: Slot,
        encode: impl Fn(&Front<'_, W, K>, Encoder<'_>, u32) -> Result<Expected>,
    ) -> Result {
        let mut ledger = self.ledger.lock();
        let first = ledger.producer();
        let mut write_all = || {
            while let Some(request) = requests.front() {
                let tag = ledger.next_tag()?;
                let entry = self.ring.entry(ledger.producer());
                let expected = encode(&request, Encoder::new(&self.shape, entry), tag)?;
                ledger.enter(request.accept(), expected, &self.ring);
            }
            Ok(())
        };
        let result = write_all();
        if ledger.producer() != first && ledger.may_ring() {
            self.doorbell.ring(slot, ledger.producer());
        }
        result
    }

    pub(in crate::verbs) fn post_receives(&self, requests: &mut Receives) -> Result {
        self.post(requests, Slot::Receive, |request, mut encoder, tag| {
            add_segments(&mut encoder, request.sges()?, MAX_MESSAGE)?;
            let expected = Expected {
                opcode: Opcode::Receive,
                length: encoder.length(),
                signaled: true,
            };
            encoder.finish_receive(tag);
            Ok(expected)
        })
    }
}

impl SharedQueue {
    pub(in crate::verbs) fn shared(ring: &WorkRing, doorbell: &Arc<Doorbell>) -> Result<Arc<Self>> {
        Self::new(ring, doorbell, Tagged::new(ring.shape.geometry())?)
    }

    /// Posts the requests of a lost SRQ again, around `load`, which puts it on the card.
    pub(in crate::verbs) fn restore(&self, load: impl FnOnce() -> Result) -> Result {
        self.ledger.lock().post_again(&self.ring)?;
        load()?;
        let ledger = self.ledger.lock();
        self.doorbell.ring(Slot::Receive, ledger.producer());
        Ok(())
    }
}

impl OwnQueue {
    pub(super) fn own(
        ring: &WorkRing,
        doorbell: &Arc<Doorbell>,
        generation: Generation,
        on_loss: OnLoss,
    ) -> Result<Arc<Self>> {
        Self::new(
            ring,
            doorbell,
            InOrder::new(ring.shape.geometry(), generation, on_loss)?,
        )
    }

    /// Tells the card, through `slot`, of the requests that have waited for the QP's restoration.
    pub(super) fn end_restoring(&self, slot: Slot) {
        let mut ledger = self.ledger.lock();
        ledger.end_restoring();
        self.doorbell.ring(slot, ledger.producer());
    }

    pub(super) fn post_sends(&self, requests: &mut Sends<Device>, signal_all: bool) -> Result {
        self.post(requests, Slot::Send, |request, mut encoder, _| {
            let signaled = signal_all || request.is_signaled();
            let flags = SendFlags::NONE
                .with(SendFlags::SIGNALED, signaled)
                .with(SendFlags::SOLICITED, request.is_solicited())
                .with(SendFlags::FENCE, request.is_fenced());
            let operation = request.operation()?;
            let completes_as = operation.opcode();
            let (opcode, data, operands) = translate(operation, &mut encoder)?;
            let usable = match opcode {
                SendOpcode::CompareSwap | SendOpcode::FetchAdd => u64::BITS / 8,
                _ => u32::MAX,
            };
            match request.inline_data()? {
                Some(mut pieces) => {
                    pieces.try_for_each(|piece| encoder.inline(piece).map_err(|_| EINVAL))?
                }
                None => add_segments(&mut encoder, request.sges()?, usable)?,
            }
            let expected = Expected {
                opcode: completes_as,
                length: encoder.length(),
                signaled,
            };
            encoder.finish_send(opcode, flags, data, operands);
            Ok(expected)
        })
    }
}

/// Adds a buffer, of which the request can use no more than `usable` bytes.
fn add_segments(encoder: &mut Encoder<'_>, sges: &[Sge], usable: u32) -> Result {
    sges.iter().try_for_each(|sge| {
        let segment = Segment {
            address: sge.address(),
            length: sge.length().min(usable.saturating_sub(encoder.length())),
            key: sge.key(),
        };
        encoder.segment(segment).map_err(|_| EINVAL)
    })
}

fn remote(at: wr::Remote, operand: u64, compare: u64) -> Operands {
    let remote = Remote {
        address: at.address,
        key: at.key,
        operand,
        compare,
        ..Default::default()
    };
    remote.into()
}

/// The opcode, data and operands of a WQE. A datagram's address goes straight to `encoder`.
fn translate(
    operation: Operation<'_, Device>,
    encoder: &mut Encoder<'_>,
) -> Result<(SendOpcode, u32, Operands)> {
    Ok(match operation {
        Operation::Send(extra, destination) => {
            let operands = destination.map_or_else(Operands::default, |to| {
                encoder.address(&to.ah.vector);
                let datagram = Datagram {
                    // Other adapters ignore the bits above a number's 24.
                    qp: to.qpn & MULTICAST_QP,
                    qkey: to.qkey,
                    ..Default::default()
                };
                datagram.into()
            });
            match extra {
                Extra::None => (SendOpcode::Send, 0, operands),
                Extra::Immediate(data) => (
                    SendOpcode::SendImmediate,
                    u32::from_ne_bytes(data),
                    operands,
                ),
                Extra::Invalidate(key) => (SendOpcode::SendInvalidate, key, operands),
            }
        }
        Operation::Write(at, None) => (SendOpcode::Write, 0, remote(at, 0, 0)),
        Operation::Write(at, Some(data)) => (
            SendOpcode::WriteImmediate,
            u32::from_ne_bytes(data),
            remote(at, 0, 0),
        ),
        Operation::Read(at) => (SendOpcode::Read, 0, remote(at, 0, 0)),
        Operation::CompareSwap {
            remote: at,
            compare,
            swap,
        } => (SendOpcode::CompareSwap, 0, remote(at, swap, compare)),
        Operation::FetchAdd(at, add) => (SendOpcode::FetchAdd, 0, remote(at, add, 0)),
        Operation::LocalInvalidate(key) => (SendOpcode::Invalidate, key, Operands::default()),
        Operation::Register(request) => (
            SendOpcode::FastRegister,
            0,
            keys::fast_register(&request)?.into(),
        ),
    })
}
