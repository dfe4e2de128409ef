// SPDX-License-Identifier: MIT
//! What carries frames between cards, and between a card and the world outside this process.

mod fabric;
mod faults;
mod link_queue;
mod pcap;
mod stream;
mod tap;

use scenic_card::{Time, Wire};

pub use self::fabric::Fabric;
pub use self::faults::{Fault, Faults, Fraction};
pub use self::link_queue::LinkQueue;
pub use self::pcap::Capture;
pub use self::stream::Stream;
pub use self::tap::Tap;
use crate::os::PollFd;

/// What all wires have in common.
pub struct WireConfig {
    pub faults: Faults,
    pub capture: Capture,
}

/// The far end of a wire that leaves this process. None of its methods blocks.
pub trait NetBackend: Send {
    fn is_connected(&self) -> bool;

    /// Moves frames that have arrived to `wire`, as far as it has room.
    fn receive(&mut self, wire: &mut dyn Wire);

    /// Whether frames should wait rather than be sent.
    fn is_congested(&self, _now: Time) -> bool {
        false
    }

    fn send(&mut self, frame: &[u8], now: Time);

    /// Pushes out what [`NetBackend::send`] has gathered.
    fn flush(&mut self, _now: Time) {}

    /// What to wait for when there is nothing to do.
    fn poll_fd(&self) -> PollFd;
}

/// What a card's port is plugged into.
pub enum LinkPartner {
    Nothing,
    Card(usize),
    /// The switch, whose host of this number it is.
    Switch(usize),
    NetBackend {
        backend: Box<dyn NetBackend>,
        inbound: LinkQueue,
    },
}

impl LinkPartner {
    pub fn backend(backend: Box<dyn NetBackend>) -> Self {
        Self::NetBackend {
            backend,
            inbound: LinkQueue::default(),
        }
    }
}

/// A card's cable.
pub struct Port {
    pub partner: LinkPartner,
    pub outbound: LinkQueue,
    /// Whether the cable has been pulled, by the control socket.
    pub unplugged: bool,
}

impl Port {
    pub fn new(partner: LinkPartner) -> Self {
        Self {
            partner,
            outbound: LinkQueue::default(),
            unplugged: false,
        }
    }

    pub fn has_link(&self) -> bool {
        !self.unplugged
            && match &self.partner {
                LinkPartner::Nothing => false,
                LinkPartner::Card(_) | LinkPartner::Switch(_) => true,
                LinkPartner::NetBackend { backend, .. } => backend.is_connected(),
            }
    }

    /// When a frame that was delayed on this cable is due.
    pub fn deadline(&self, now: Time) -> Option<Time> {
        let inbound = match &self.partner {
            LinkPartner::NetBackend { inbound, .. } => inbound.deadline(now),
            _ => None,
        };
        inbound.into_iter().chain(self.outbound.deadline(now)).min()
    }
}
