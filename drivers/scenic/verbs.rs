// SPDX-License-Identifier: GPL-2.0

//! The RDMA device: set-up for every consumer, and the data path for those in the kernel.
//!
//! A process brings its own rings, and posts and polls through the provider library. So all that
//! the driver keeps for its queues is what the card was told.
//!
//! The device outlasts resets of the card, and so keeps its name, namespace, limits and settings.
//! When the card dies, consumers are told, and `kext` completes what the card no longer will.
//! When it starts again, [`recovery`] restores what the kernel's consumers need to reconnect.

mod address;
mod context;
mod counters;
mod cq;
mod datapath;
mod doorbell;
mod gids;
mod groups;
mod keys;
mod limits;
mod object_list;
mod owner;
mod pd;
mod pinned;
mod qp;
mod quota;
mod recovery;
mod srq;
mod status;
mod work_queue;

use crate::{
    compute::Units,
    hw::{Card, IdAllocator, Subscription},
};
use counters::Counters;
use groups::Groups;
use kernel::{prelude::*, sync::Arc};
use kext::rdma::{self, device, gid, port};
use owner::Owner;
use quota::{Amounts, Quota};
use recovery::Recovery;
use scenic_abi::{ring::FIRST_INDEX, uverbs::ABI_VERSION};

/// A registered RDMA device. Consumers drain their queues while it is unregistered, and the card
/// may die meanwhile, so the fields that deal with that are dropped later.
pub(crate) struct Rdma {
    _registration: rdma::Registration,
    _subscription: Subscription,
    recovery: Arc<Recovery>,
}

/// Registers the RDMA device whose port is `netdev`.
#[inline(never)]
pub(crate) fn probe(
    card: &Arc<Card>,
    units: &Arc<Units>,
    netdev: &kext::net::Device,
) -> Result<Rdma> {
    let recovery = Recovery::new(card)?;
    let subscription = card.listen(recovery.clone())?;
    let quota = Quota::new(card, None, Amounts::of_device(card))?;
    let device = Device {
        card: card.clone(),
        processes: Quota::new(card, Some(&quota), Amounts::of_processes(card))?,
        kernel: Owner::new(card, quota)?,
        groups: Groups::new(
            limits::multicast_groups(card),
            limits::multicast_members(card),
        )?,
        pds: pd::numbers()?,
        keys: keys::Keys::new(card)?,
        units: units.clone(),
        counters: Counters::new(card)?,
        recovery: recovery.clone(),
    };
    let registration =
        rdma::Registration::new(card.binding(), c"scenic_%d", netdev.into(), device)?;
    recovery.device.populate(registration.handle().clone());
    Ok(Rdma {
        _registration: registration,
        _subscription: subscription,
        recovery,
    })
}

impl Rdma {
    /// Gives a card that has just been reset the objects that outlast that.
    pub(crate) fn restore(&self) -> Result {
        self.recovery.restore()
    }
}

/// What the objects of one device share.
pub(crate) struct Device {
    card: Arc<Card>,
    /// The kernel's consumers, who may have all that processes have not taken.
    kernel: Owner,
    /// The quota of all processes together.
    processes: Arc<Quota>,
    /// Their multicast groups.
    groups: Arc<Groups>,
    pds: Arc<IdAllocator>,
    keys: keys::Keys,
    units: Arc<Units>,
    counters: Pin<KBox<Counters>>,
    recovery: Arc<Recovery>,
}

#[vtable]
impl rdma::Driver for Device {
    const ABI_VERSION: u32 = ABI_VERSION;
    const COUNTERS: &'static [&'static CStr] = &counters::NAMES;
    const FIRST_INDEX: u32 = FIRST_INDEX;

    type Context = context::Context;
    type Pd = pd::Pd;
    type Cq = cq::Cq;
    type Qp = qp::Qp;
    type Srq = srq::Srq;
    type Mr = keys::Mr;
    type Mw = keys::Mw;
    type Ah = address::Ah;

    fn limits(&self) -> device::Limits {
        limits::of(&self.card)
    }

    fn add_gid(&self, entry: &gid::Entry) -> Result {
        self.recovery
            .gids
            .add(entry.index().into(), address::gid_entry(entry)?)
    }

    fn delete_gid(&self, entry: &gid::Entry) {
        self.recovery.gids.delete(entry.index().into());
    }

    fn has_counter(&self, index: usize) -> bool {
        self.counters.has(index)
    }

    fn read_counters(&self, values: &mut [u64]) -> Result {
        self.counters.read(values)
    }

    fn standard_counters(&self) -> Result<port::StandardCounters> {
        self.counters.standard()
    }
}
