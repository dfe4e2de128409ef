// SPDX-License-Identifier: GPL-2.0

//! Reads CQEs (§6.2), and arms CQs (§6.3).

use crate::hw::{Card, Doorbell, Ring};
use kernel::{prelude::*, sync::Arc};
use kext::{
    rdma::{
        cq::{Arm, Completions},
        wc::{Completion, Extra, Message, Opcode, Origin, Outcome, Side},
    },
    sync::{new_spinlock_irq, SpinLockIrq},
};
use scenic_abi::{
    cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe},
    doorbell::Slot,
    ring::FIRST_INDEX,
};

const VLAN_ID_MASK: u16 = 0xfff;
const VLAN_PRIORITY_SHIFT: u32 = 13;

struct State {
    /// `None` while the ring is not to be read: it has had a wrong entry, or is being cleared.
    consumer: Option<u32>,
    next_arms: u32,
    solicited_arms: u32,
    was_armed: bool,
}

/// The ring of a CQ of the kernel.
#[pin_data]
pub(in crate::verbs) struct CqRing {
    card: Arc<Card>,
    ring: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    #[pin]
    state: SpinLockIrq<State>,
}

impl CqRing {
    pub(in crate::verbs) fn new(
        card: &Arc<Card>,
        ring: Arc<Ring>,
        doorbell: Arc<Doorbell>,
    ) -> Result<Pin<KBox<Self>>> {
        let state = State {
            consumer: Some(FIRST_INDEX),
            next_arms: 0,
            solicited_arms: 0,
            was_armed: false,
        };
        let ring = pin_init!(Self {
            card: card.clone(),
            ring,
            doorbell,
            state <- new_spinlock_irq!(state),
        });
        KBox::pin_init(ring, GFP_KERNEL)
    }

    pub(in crate::verbs) fn poll(&self, completions: &mut Completions<'_>) {
        let mut state = self.state.lock();
        let Some(first) = state.consumer else { return };
        let mut consumer = first;
        // The card cannot lap the ring before the doorbell below, unless it is broken.
        for _ in 0..self.ring.geometry().depth() {
            let next = (!completions.is_full()).then(|| self.ring.poll::<Cqe>(consumer));
            let Some(cqe) = next.flatten() else { break };
            if decode(&cqe).is_none_or(|completion| completions.report(&completion).is_err()) {
                // Later entries would leave a gap in what consumers see, so they are flushed instead.
                state.consumer = None;
                return self.fail();
            }
            consumer = consumer.wrapping_add(1);
        }
        if consumer != first {
            state.consumer = Some(consumer);
            self.doorbell.ring(Slot::Consumer, consumer);
        }
    }

    #[cold]
    fn fail(&self) {
        if !self.card.is_dead() {
            self.card
                .report_fault(c"it wrote a completion that fits no RDMA request");
        }
    }

    /// Asks for an event, and tells whether an entry is waiting.
    pub(in crate::verbs) fn arm(&self, arm: Arm) -> bool {
        let state = &mut *self.state.lock();
        let (slot, arms) = match arm {
            Arm::Next => (Slot::ArmNext, &mut state.next_arms),
            Arm::Solicited => (Slot::ArmSolicited, &mut state.solicited_arms),
        };
        *arms = arms.wrapping_add(1);
        self.doorbell.ring(slot, *arms);
        state.was_armed = true;
        state
            .consumer
            .and_then(|index| self.ring.poll::<Cqe>(index))
            .is_some()
    }

    /// Starts a lost CQ afresh, around `load`, which puts it on the card.
    pub(in crate::verbs) fn restore(&self, load: impl FnOnce() -> Result) -> Result {
        self.state.lock().consumer = None;
        self.ring.buffer().clear();
        self.state.lock().consumer = Some(FIRST_INDEX);
        load()?;
        // The card has forgotten any arm. Its QPs come later, so no entry can be missed.
        let was_armed = self.state.lock().was_armed;
        if was_armed {
            self.arm(Arm::Next);
        }
        Ok(())
    }
}

/// What `cqe` says, if the card can write that for the kernel.
#[inline]
fn decode(cqe: &Cqe) -> Option<Completion> {
    let (kind, status) = cqe.decode().ok()?;
    let outcome = match status {
        CompletionStatus::Success if kind.is_receive() => Outcome::Received(message(cqe, kind)?),
        CompletionStatus::Success if cqe.flags != CompletionFlags::NONE => return None,
        CompletionStatus::Success => Outcome::Done(opcode(kind)?, cqe.length),
        // The card's values are those of the verbs.
        _ => Outcome::Failed(u32::from(status.raw()).try_into().ok()?),
    };
    Some(Completion {
        qp: cqe.qp,
        side: if kind.is_receive() {
            Side::Receive
        } else {
            Side::Send
        },
        index: cqe.index,
        outcome,
    })
}

fn opcode(kind: CompletionKind) -> Option<Opcode> {
    Some(match kind {
        CompletionKind::Send => Opcode::Send,
        CompletionKind::Write => Opcode::Write,
        CompletionKind::Read => Opcode::Read,
        CompletionKind::CompareSwap => Opcode::CompareSwap,
        CompletionKind::FetchAdd => Opcode::FetchAdd,
        CompletionKind::Invalidate => Opcode::LocalInvalidate,
        CompletionKind::FastRegister => Opcode::Register,
        // The kernel posts none of the others.
        _ => return None,
    })
}

fn message(cqe: &Cqe, kind: CompletionKind) -> Option<Message> {
    let (has, length) = (|flag| cqe.flags.contains(flag), cqe.length);
    let extra = match (
        has(CompletionFlags::IMMEDIATE),
        has(CompletionFlags::INVALIDATED),
    ) {
        (false, false) => Extra::None,
        (true, false) => Extra::Immediate(cqe.data.to_ne_bytes()),
        (false, true) => Extra::Invalidate(cqe.data),
        (true, true) => return None,
    };
    let origin = has(CompletionFlags::NETWORK_HEADER).then(|| Origin {
        qpn: cqe.source,
        ipv4: has(CompletionFlags::IPV4),
        vlan: has(CompletionFlags::VLAN).then_some(cqe.vlan_tci & VLAN_ID_MASK),
        // CAST: Three bits are left.
        service_level: (cqe.vlan_tci >> VLAN_PRIORITY_SHIFT) as u8,
    });
    match (kind, extra, origin) {
        (CompletionKind::Receive, ..) => Some(Message::Send {
            length,
            extra,
            origin,
        }),
        (_, Extra::Immediate(immediate), None) => Some(Message::Write { length, immediate }),
        _ => None,
    }
}
