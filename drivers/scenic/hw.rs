// SPDX-License-Identifier: GPL-2.0

//! What Ethernet and RDMA share: the card, its commands, its events and its queues.
//!
//! # Lock order
//!
//! 1. The device lock (probe, unbind, reset and sleep). Recovery only ever tries it.
//! 2. The health reporter's lock, then the devlink instance's.
//! 3. The function's services; the cache hints' settings; the congestion settings; a context's
//!    claims, then the units' slots.
//! 4. The card's listeners.
//! 5. RTNL, and the mutexes of `net`, `verbs` and the RDMA core.
//! 6. A CQ's ring; an owner's doorbell pages; a vector's steering.
//! 7. The mailbox.
//! 8. The binding's own mutexes; the history of commands.
//! 9. An EQ's reader, then one route (spinlocks, interrupts off).
//! 10. The spinlocks of `net` and `verbs`. Event handlers may take them.
//! 11. A number allocator; the card's fault (spinlocks, interrupts off).
//!
//! # A dead card
//!
//! A card that has vanished, failed or not answered, or that is being reset, is *dead*. That is a
//! normal state: its DMA has stopped, commands fail at once, and destroying anything succeeds.
//!
//! The card then starts again in a new [`Generation`], with no object of the last. To such a *lost*
//! object the card stays dead, unless its owner restores it.

mod card;
mod command;
mod debugfs;
mod doorbell;
mod generation;
mod history;
mod identity;
mod monitor;
mod numbers;
mod peers;
mod queue;
mod ring;
mod routes;
mod vector;

pub(crate) use card::{Card, Running};
pub(crate) use command::CommandError;
pub(crate) use doorbell::{Doorbell, DoorbellPage, Doorbells};
pub(crate) use generation::{AtomicGeneration, Generation};
pub(crate) use monitor::{Listener, Subscription};
pub(crate) use numbers::{Number, Numbers};
pub(crate) use queue::{Cq, CqSpec, Qp, QpSpec, Srq, SrqSpec, Traffic};
pub(crate) use ring::{PageList, Ring, RingEntry, RingMemory};
pub(crate) use routes::Events;
pub(crate) use vector::Vector;
