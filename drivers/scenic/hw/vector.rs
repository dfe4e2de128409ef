// SPDX-License-Identifier: GPL-2.0

//! An MSI-X vector with its EQ (§6.1), and the cache hint of the queues that it serves (§4.3).

use super::{
    events::{EventTable, Target},
    monitor::DeferredWork,
    ring::RingArgument,
    Card, CommandError, Doorbell, Ring,
};
use kernel::{
    cpu::CpuId,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Arc, Mutex,
    },
};
use kext::{
    dma::DeviceOwned,
    irq,
    sync::{new_spinlock_irq, SpinLockIrq},
};
use scenic_abi::{
    command::{
        qp::HintQp,
        queue::{CreateEq, HintCq, HintEq},
    },
    doorbell::Slot,
    eqe::{Eqe, EventKind},
    memory::CacheHint,
    ring::FIRST_INDEX,
};

/// The card is told the consumer index about this often for each pass through the EQ.
const REPORTS_PER_LAP: u32 = 16;

/// A vector and its EQ, which have the same number. Both last from probe to unbind, so a vector
/// keeps its affinity whatever happens to the queues on it.
#[pin_data]
pub(crate) struct Vector {
    index: u32,
    irq: u32,
    /// Where it was last seen.
    cpu: Atomic<u32>,
    ring: DeviceOwned<Ring>,
    doorbell: Arc<Doorbell>,
    event_table: Arc<EventTable>,
    deferred: Arc<DeferredWork>,
    #[pin]
    reader: SpinLockIrq<Reader>,
    #[pin]
    steering: Mutex<Steering>,
}

struct Reader {
    consumer: u32,
    /// The consumer index that the card knows.
    reported: u32,
    /// The event that was waiting when the monitor last looked.
    waiting: Option<u32>,
}

impl Reader {
    const START: Self = Self {
        consumer: FIRST_INDEX,
        reported: FIRST_INDEX,
        waiting: None,
    };
}

/// A hint, and the queues whose contexts carry it.
struct Steering {
    hint: CacheHint,
    queues: RBTree<Target, ()>,
}

/// What a [`Vector`] is made of.
pub(super) struct VectorSpec {
    pub(super) index: u32,
    pub(super) irq: u32,
    pub(super) cpu: CpuId,
    pub(super) ring: DeviceOwned<Ring>,
    pub(super) doorbell: Arc<Doorbell>,
    pub(super) event_table: Arc<EventTable>,
    pub(super) deferred: Arc<DeferredWork>,
}

impl Vector {
    pub(super) fn new(parts: VectorSpec) -> Result<Arc<Self>> {
        let vector = pin_init!(Self {
            index: parts.index,
            irq: parts.irq,
            cpu: Atomic::new(parts.cpu.as_u32()),
            ring: parts.ring,
            doorbell: parts.doorbell,
            event_table: parts.event_table,
            deferred: parts.deferred,
            reader <- new_spinlock_irq!(Reader::START),
            steering <- new_mutex!(Steering {
                hint: CacheHint::default(),
                queues: RBTree::new(),
            }),
        });
        Arc::pin_init(vector, GFP_KERNEL)
    }

    pub(crate) fn index(&self) -> u32 {
        self.index
    }

    /// The Linux interrupt number.
    pub(crate) fn irq(&self) -> u32 {
        self.irq
    }

    /// The CPU that serves the vector now. If that is news, the hints follow. Works in any context.
    pub(crate) fn cpu(&self) -> u32 {
        let Some(cpu) = irq::effective_cpu(self.irq).map(|cpu| cpu.as_u32()) else {
            return self.cpu.load(Relaxed);
        };
        if self.cpu.xchg(cpu, Relaxed) != cpu {
            self.deferred.moved.schedule();
        }
        cpu
    }

    /// Looks whether the vector has moved, which the kernel does not always tell.
    pub(super) fn follow_affinity(&self) {
        self.cpu();
    }

    /// How many events have been read since the card started, modulo 2^32.
    pub(super) fn events(&self) -> u32 {
        self.reader.lock().consumer.wrapping_sub(FIRST_INDEX)
    }

    /// The hint that its queues carry. May sleep.
    pub(crate) fn hint(&self) -> CacheHint {
        self.steering.lock().hint
    }

    /// Creates the EQ on a freshly reset card.
    pub(super) fn start(&self, card: &Card) -> Result {
        let mut reader = self.reader.lock();
        self.ring.buffer().clear();
        *reader = Reader::START;
        drop(reader);

        let ring = RingArgument::new(card, &*self.ring)?;
        let mut steering = self.steering.lock();
        // The card has lost them all. Those that are restored follow anew.
        steering.queues = RBTree::new();
        let context = CreateEq {
            ring: ring.descriptor,
            doorbell: self.doorbell.record(),
            hint: steering.hint,
            vector: self.index.try_into()?,
            ..Default::default()
        };
        Ok(card.command(self.index, &context)?)
    }

    /// Creates `target` through `create`, which is given the hint, and keeps that hint current.
    pub(super) fn add_queue(
        &self,
        target: Target,
        create: impl FnOnce(CacheHint) -> Result,
    ) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut steering = self.steering.lock();
        create(steering.hint)?;
        steering.queues.insert(node.into_node(target, ()));
        Ok(())
    }

    pub(super) fn remove_queue(&self, target: Target) {
        self.steering.lock().queues.remove(&target);
    }

    /// Gives `hint` to the EQ and to every queue on it. A dead card gets it when it starts again.
    pub(crate) fn steer(&self, card: &Card, hint: CacheHint) {
        let mut steering = self.steering.lock();
        if core::mem::replace(&mut steering.hint, hint) == hint {
            return;
        }
        let queues = steering.queues.keys().map(|&target| match target {
            Target::Cq(number) => card.command(number, &HintCq { hint }),
            Target::Qp(number) => card.command(number, &HintQp { hint }),
            Target::Srq(_) => Ok(()),
        });
        let results = Iterator::chain(queues, [card.command(self.index, &HintEq { hint })]);
        let refused = results.filter(|result| matches!(result, Err(CommandError::Refused(_))));
        match refused.count() {
            0 => {}
            count => dev_warn!(card.device(), "{} queues refused a cache hint\n", count),
        }
    }

    /// Delivers the events if one has been waiting since the last call, and tells whether so.
    pub(super) fn recover_lost_interrupt(&self) -> bool {
        let mut reader = self.reader.lock();
        let waiting = self
            .ring
            .poll::<Eqe>(reader.consumer)
            .map(|_| reader.consumer);
        let lost = core::mem::replace(&mut reader.waiting, waiting) == waiting && waiting.is_some();
        if lost {
            self.drain(&mut reader);
        }
        lost
    }

    /// Delivers the events that are waiting.
    fn drain(&self, reader: &mut Reader) {
        let depth = self.ring.geometry().depth();
        // The card cannot lap the ring before the doorbell below, so this takes all that it wrote.
        for _ in 0..depth {
            let Some(eqe) = self.ring.poll::<Eqe>(reader.consumer) else {
                break;
            };
            reader.consumer = reader.consumer.wrapping_add(1);
            self.deliver(&eqe);
        }
        // An EQ needs no arming, so the card needs the index only to know that there is room.
        if reader.consumer.wrapping_sub(reader.reported) > depth / REPORTS_PER_LAP {
            reader.reported = reader.consumer;
            self.doorbell.ring(Slot::Consumer, reader.consumer);
        }
    }

    fn deliver(&self, eqe: &Eqe) {
        let Some(kind) = EventKind::from_raw(eqe.kind) else {
            return self.deferred.fault(c"it wrote an event of no known kind");
        };
        match Target::of(kind, eqe.object) {
            Some(target) => self.event_table.deliver(target, kind, eqe),
            None => self.deferred.link_changed(),
        }
    }
}

/// Serves a vector's interrupt.
pub(super) struct Handler(pub(super) Arc<Vector>);

impl irq::Handler for Handler {
    fn interrupt(&self) {
        self.0.drain(&mut self.0.reader.lock());
        if CpuId::current().as_u32() != self.0.cpu.load(Relaxed) {
            self.0.follow_affinity();
        }
    }

    fn affinity_changed(&self) {
        self.0.follow_affinity();
    }
}
