// SPDX-License-Identifier: GPL-2.0

//! What the interface, its channels and its monitor share.

use super::{channel::Handles, moderation::Moderation, stats::Stats, vectors::Vectors};
use crate::hw::{
    build::Build,
    counters::Counters,
    steering::{self, Steering},
    Card,
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        new_mutex, Arc, Mutex,
    },
    time::{Instant, Monotonic},
};
use kext::{
    irq,
    net::{
        ethtool::{link::Fec, queues::Rings, rss},
        stats::Counter,
        Device,
    },
    work::{new_work, Work},
};
use scenic_abi::opennic::cmac;

const DEFAULT_RINGS: Rings = Rings { rx: 1024, tx: 1024 };

/// Why the port must be started again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Dead = 1,
    CardWasReset,
    BadFrame,
    Qdma,
    TxTimeout,
    TxIndex,
    Queues,
}

impl Fault {
    const ALL: [Self; 7] = [
        Self::Dead,
        Self::CardWasReset,
        Self::BadFrame,
        Self::Qdma,
        Self::TxTimeout,
        Self::TxIndex,
        Self::Queues,
    ];

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Dead => "the card is dead, or has another bitstream",
            Self::CardWasReset => "the card has been reset",
            Self::BadFrame => {
                "a frame with a bad FCS or above the MTU has put the shell out of step"
            }
            Self::Qdma => "QDMA has reported an error",
            Self::TxTimeout => "a transmit queue has stalled",
            Self::TxIndex => "the card reports frames as sent that it was never given",
            Self::Queues => "the queues could not be set up",
        }
    }

    /// Whether QDMA may hold descriptors that its queues do not show.
    pub(super) fn needs_card_reset(self) -> bool {
        matches!(
            self,
            Self::Qdma | Self::TxTimeout | Self::TxIndex | Self::Queues
        )
    }
}

/// A port that is started.
pub(super) struct Running {
    /// Unregistering stops the port, and so is not held up by this.
    pub(super) dev: ARef<Device>,
    pub(super) channels: Handles,
    pub(super) sampled_at: Instant<Monotonic>,
}

pub(super) struct State {
    pub(super) rings: Rings,
    pub(super) fec: Fec,
    pub(super) steering: Steering,
    pub(super) counters: Counters,
    pub(super) running: Option<Running>,
    /// Set while a port that should run lacks the memory to start again.
    pub(super) short_of_memory: Option<ARef<Device>>,
    pub(super) recovered_at: Option<Instant<Monotonic>>,
}

#[pin_data]
pub(crate) struct Port {
    pub(super) card: Arc<Card>,
    pub(super) build: Build,
    pub(super) monitor: Work,
    pub(super) vectors: Vectors,
    pub(super) moderation: Moderation,
    pub(super) stats: Stats,
    /// The first [`Fault`] since the port was started, or zero.
    fault: Atomic<u32>,
    #[pin]
    pub(super) state: Mutex<State>,
}

fn default_queues(vectors: &Vectors) -> u8 {
    vectors
        .queues()
        .min(irq::online_cpus().try_into().unwrap_or(u8::MAX))
}

impl Port {
    pub(super) fn new(card: &Arc<Card>, build: Build) -> Result<Arc<Self>> {
        let monitor = new_work!()?;
        let vectors = Vectors::request(card, &monitor)?;
        let steering = Steering {
            key: rss::default_key(),
            table: steering::even_table(default_queues(&vectors)),
        };
        let port = pin_init!(Self {
            card: card.clone(),
            build,
            monitor,
            vectors,
            moderation: Moderation::new(),
            stats: Stats::default(),
            fault: Atomic::new(0),
            state <- new_mutex!(State {
                rings: DEFAULT_RINGS,
                fec: Fec::Auto,
                steering,
                counters: Counters::new(),
                running: None,
                short_of_memory: None,
                recovered_at: None,
            }),
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    /// The queues that the first RSS table spreads over.
    pub(super) fn default_queues(&self) -> u8 {
        self.state
            .lock()
            .steering
            .table
            .iter()
            .max()
            .map_or(1, |last| last + 1)
    }

    /// Has the port started again. Works in any context.
    pub(super) fn report(&self, fault: Fault) {
        if self.fault.cmpxchg(0, fault as u32, Relaxed).is_ok() {
            self.monitor.schedule();
        }
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        let code = self.fault.load(Relaxed);
        Fault::ALL.into_iter().find(|&fault| fault as u32 == code)
    }

    pub(super) fn clear_fault(&self) {
        self.fault.store(0, Relaxed);
    }

    /// Brings the totals of the port's counters up to date.
    pub(super) fn sample_counters(&self, state: &mut State) {
        let Some(running) = &mut state.running else {
            return;
        };
        running.sampled_at = Instant::now();
        let counters = &mut state.counters;
        counters.sample(&self.card);
        let errors = counters.get(cmac::Counter::AdapterRxErrors);
        let missed = counters
            .get(cmac::Counter::AdapterRxDropped)
            .saturating_sub(errors);
        let raise = |copy: &Counter, total: u64| copy.add(total.saturating_sub(copy.get()));
        raise(&self.stats.rx_errors, errors);
        raise(&self.stats.rx_missed, missed);
    }
}
