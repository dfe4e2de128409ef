// SPDX-License-Identifier: GPL-2.0

//! The port's hardware counters (§3.4). A reset clears the card's, but not those that users see.

use crate::hw::{Card, CommandError, Generation};
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex, MutexGuard},
};
use kext::rdma::port::StandardCounters;
use scenic_abi::{
    command::counters::{
        AccessCounters, CongestionCounters, QueryAccessCounters, QueryCongestionCounters,
        QueryPortCounters, QueryRdmaCounters, RdmaCounters,
    },
    registers::Features,
};

const FIRST_OF_ENGINE: usize = RdmaCounters::COUNT + CongestionCounters::OF_DCQCN;
const FIRST_ACCESS: usize = RdmaCounters::COUNT + CongestionCounters::COUNT;
const CARD_COUNT: usize = FIRST_ACCESS + AccessCounters::COUNT;

/// The totals are the card's RDMA counters, and then the frames that its port could not send.
const DISCARDS: usize = CARD_COUNT;
const COUNT: usize = DISCARDS + 1;

/// Where a field of [`RdmaCounters`] is among the totals.
macro_rules! transport {
    ($field:ident) => {
        offset_of!(RdmaCounters, $field) / size_of::<u64>()
    };
}

/// The same for [`CongestionCounters`].
macro_rules! congestion {
    ($field:ident) => {
        RdmaCounters::COUNT + offset_of!(CongestionCounters, $field) / size_of::<u64>()
    };
}

/// Dashboards look for the names that mlx5 uses, so a counter that means the same has both.
const MLX5_NAMES: [(&CStr, usize); 15] = [
    (c"rx_write_requests", transport!(rx_writes)),
    (c"rx_read_requests", transport!(rx_reads)),
    (c"rx_atomic_requests", transport!(rx_atomics)),
    (c"rx_icrc_encapsulated", transport!(rx_bad_icrc)),
    (c"out_of_buffer", transport!(rx_no_receive)),
    (c"duplicate_request", transport!(rx_duplicates)),
    (c"out_of_sequence", transport!(rx_out_of_sequence)),
    (c"resp_remote_access_errors", transport!(rx_access_errors)),
    (c"packet_seq_err", transport!(rx_sequence_naks)),
    (c"rnr_nak_retry_err", transport!(rx_rnr_naks)),
    (c"local_ack_timeout_err", transport!(timeouts)),
    (c"np_ecn_marked_roce_packets", congestion!(rx_ecn_marked)),
    (c"np_cnp_sent", congestion!(tx_cnps)),
    (c"rp_cnp_handled", congestion!(rx_cnps_handled)),
    (c"rp_cnp_ignored", congestion!(rx_cnps_ignored)),
];

pub(super) const NAMES: [&CStr; CARD_COUNT + MLX5_NAMES.len()] = {
    let mut names = [c""; CARD_COUNT + MLX5_NAMES.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = match index {
            ..RdmaCounters::COUNT => RdmaCounters::NAMES[index],
            CARD_COUNT.. => MLX5_NAMES[index - CARD_COUNT].0,
            FIRST_ACCESS.. => AccessCounters::NAMES[index - FIRST_ACCESS],
            _ => CongestionCounters::NAMES[index - RdmaCounters::COUNT],
        };
        index += 1;
    }
    names
};

/// Where the counter at `index` of [`NAMES`] is among the totals.
fn total_of(index: usize) -> usize {
    let second_name = index.checked_sub(CARD_COUNT);
    second_name.map_or(index, |index| MLX5_NAMES[index].1)
}

struct Totals {
    /// The one in which the card was last read.
    generation: Generation,
    /// The sums over the generations before that.
    earlier: [u64; COUNT],
    all: [u64; COUNT],
}

#[pin_data]
pub(super) struct Counters {
    card: Arc<Card>,
    #[pin]
    totals: Mutex<Totals>,
}

impl Counters {
    #[inline(never)]
    pub(super) fn new(card: &Arc<Card>) -> Result<Pin<KBox<Self>>> {
        let totals = Totals {
            generation: Generation::NONE,
            earlier: [0; COUNT],
            all: [0; COUNT],
        };
        let counters = pin_init!(Self {
            card: card.clone(),
            totals <- new_mutex!(totals),
        });
        KBox::pin_init(counters, GFP_KERNEL)
    }

    /// Whether the card has the counter at `index` of [`NAMES`].
    pub(super) fn has(&self, index: usize) -> bool {
        self.card.has(match total_of(index) {
            ..RdmaCounters::COUNT => Features::NONE,
            FIRST_ACCESS.. => Features::TRANSLATION_CACHE,
            FIRST_OF_ENGINE.. => Features::CONGESTION_ENGINE,
            _ => Features::DCQCN,
        })
    }

    /// Gives a value for each counter that it has.
    pub(super) fn read(&self, values: &mut [u64]) -> Result {
        let totals = self.current()?;
        let present = (0..NAMES.len()).filter(|&index| self.has(index));
        for (value, index) in values.iter_mut().zip(present) {
            *value = totals.all[total_of(index)];
        }
        Ok(())
    }

    pub(super) fn standard(&self) -> Result<StandardCounters> {
        let totals = self.current()?;
        Ok(StandardCounters {
            tx_packets: totals.all[transport!(tx_packets)],
            tx_bytes: totals.all[transport!(tx_bytes)],
            tx_discards: totals.all[DISCARDS],
            rx_packets: totals.all[transport!(rx_packets)],
            rx_bytes: totals.all[transport!(rx_bytes)],
            rx_errors: totals.all[transport!(rx_bad_icrc)],
        })
    }

    /// The totals of a dead card stand still.
    fn current(&self) -> Result<MutexGuard<'_, Totals>> {
        let mut totals = self.totals.lock();
        match self.update(&mut totals) {
            Ok(()) | Err(CommandError::Dead) => Ok(totals),
            Err(error) => Err(error.into()),
        }
    }

    fn discards(&self, now: Generation) -> Result<u64, CommandError> {
        let port = self.card.command_in(now, 0, &QueryPortCounters {})?;
        Ok(port.tx_no_link.wrapping_add(port.tx_oversize))
    }

    fn update(&self, totals: &mut Totals) -> Result<(), CommandError> {
        let (card, now) = (&self.card, self.card.generation());
        let transport = card.command_in(now, 0, &QueryRdmaCounters {})?;
        let congestion = match card.has(Features::DCQCN) {
            true => card.command_in(now, 0, &QueryCongestionCounters {})?,
            false => CongestionCounters::default(),
        };
        let accesses = match card.has(Features::TRANSLATION_CACHE) {
            true => card.command_in(now, 0, &QueryAccessCounters {})?,
            false => AccessCounters::default(),
        };
        let discards = self.discards(now)?;
        if totals.generation != now {
            (totals.generation, totals.earlier) = (now, totals.all);
        }
        let counts = Iterator::chain(transport.values().into_iter(), congestion.values());
        let counts = Iterator::chain(counts, accesses.values());
        let counts = Iterator::chain(counts, [discards]);
        for ((all, earlier), count) in totals.all.iter_mut().zip(&totals.earlier).zip(counts) {
            *all = earlier.wrapping_add(count);
        }
        Ok(())
    }
}
