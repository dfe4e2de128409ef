// SPDX-License-Identifier: GPL-2.0

//! ethtool, but for RSS and flow rules, which are in [`steering`](super::steering).

use super::{
    channel::{max_ring, MIN_RING},
    stats::Stats,
    Nic, State,
};
use crate::hw::Card;
use kernel::{fmt, prelude::*};
use kext::{
    error::{ENOLINK, EOPNOTSUPP},
    net::{
        ethtool::{
            diagnostics::{Diagnostics, Test},
            link::{Fec, FlowControl, Link, MacStats, Pause, PortStats},
            queues::{Coalescing, HeaderSplit, Queues, Rings},
        },
        Locked, OpsLocked, Refusal,
    },
};
use scenic_abi::{
    command::{
        counters::{PortCounters, PriorityCounters, QueryPortCounters},
        dcb::PRIORITIES,
        ethernet,
        queue::Nop,
    },
    registers::{typed::LINK_SPEED, Capabilities, Features, Version, CAPABILITIES},
};

impl Queues for Nic {
    fn set_channels(&self, dev: &Locked<Self>, count: u32) -> Result<(), Refusal> {
        let State {
            steering, channels, ..
        } = &mut *self.state.lock();
        steering.check_channels(&self.card, count)?;
        let mut spread = |count| match dev.has_custom_rss_table() {
            true => Ok(()),
            false => steering.spread_default(&self.card, count),
        };
        // During the swap the table names only channels that both sets have.
        spread(count.min(dev.queues()))?;
        let reconfigured = channels.reconfigure(dev, count, channels.rings());
        Ok(reconfigured.and(spread(dev.queues()))?)
    }

    fn max_rings(&self) -> Rings {
        let max = max_ring(self.card.caps());
        Rings { rx: max, tx: max }
    }

    fn rings(&self) -> Rings {
        self.state.lock().channels.rings()
    }

    fn set_rings(&self, dev: &Locked<Self>, rings: Rings) -> Result<(), Refusal> {
        if ![rings.rx, rings.tx]
            .iter()
            .all(|&size| size.is_power_of_two() && size >= MIN_RING)
        {
            return Err(Refusal::new(
                EINVAL,
                c"a ring's size must be a power of two, and at least 64",
            ));
        }
        Ok(self
            .state
            .lock()
            .channels
            .reconfigure(dev, dev.queues(), rings)?)
    }

    fn splits_headers(&self) -> bool {
        self.split.settings().splits()
    }

    fn set_header_split(&self, split: HeaderSplit) -> Result {
        self.split.update(|settings| settings.split = split)
    }

    fn coalescing(&self) -> Coalescing {
        self.state.lock().channels.moderation().into()
    }

    fn set_coalescing(
        &self,
        _dev: &OpsLocked<Self>,
        coalescing: Coalescing,
    ) -> Result<(), Refusal> {
        Ok(self
            .state
            .lock()
            .channels
            .set_moderation(coalescing.try_into()?)?)
    }
}

impl Nic {
    fn port_counters(&self) -> Result<PortCounters> {
        Ok(self.card.command(0, &QueryPortCounters {})?)
    }
}

impl FlowControl for Nic {
    fn pause(&self) -> Pause {
        Pause {
            rx: self.port_settings().obey_pause,
            tx: false,
        }
    }

    fn set_pause(&self, pause: Pause) -> Result<(), Refusal> {
        if pause.tx {
            return Err(Refusal::new(
                EOPNOTSUPP,
                c"the card obeys PAUSE frames, but sends none",
            ));
        }
        Ok(self.update_port(|port| port.obey_pause = pause.rx)?)
    }
}

impl Link for Nic {
    fn speed(&self) -> Result<u32> {
        self.card.registers().read(LINK_SPEED).ok_or(ENODEV)
    }

    fn fec(&self) -> (Fec, Fec) {
        match self.port_settings().fec {
            ethernet::Fec::Auto => (Fec::Auto, Fec::ReedSolomon),
            ethernet::Fec::Off => (Fec::Off, Fec::Off),
            ethernet::Fec::ReedSolomon => (Fec::ReedSolomon, Fec::ReedSolomon),
        }
    }

    fn set_fec(&self, _dev: &OpsLocked<Self>, fec: Fec) -> Result {
        self.update_port(|port| {
            port.fec = match fec {
                Fec::Auto => ethernet::Fec::Auto,
                Fec::Off => ethernet::Fec::Off,
                Fec::ReedSolomon => ethernet::Fec::ReedSolomon,
            }
        })
    }

    fn port_stats(&self) -> Result<PortStats> {
        let port = self.port_counters()?;
        Ok(PortStats {
            mac: MacStats {
                tx_frames: port.tx_frames,
                tx_bytes: port.tx_bytes,
                tx_multicast: port.tx_multicast,
                tx_broadcast: port.tx_broadcast,
                rx_frames: port.rx_frames,
                rx_bytes: port.rx_bytes,
                rx_multicast: port.rx_multicast,
                rx_broadcast: port.rx_broadcast,
                rx_too_long: port.rx_oversize,
            },
            rx_pause: port.rx_pause,
            rx_too_short: port.rx_undersize,
            rx_bad_fcs: None,
            rx_sizes: [
                port.rx_64,
                port.rx_127,
                port.rx_255,
                port.rx_511,
                port.rx_1023,
                port.rx_1518,
                port.rx_jumbo,
            ],
            tx_sizes: [
                port.tx_64,
                port.tx_127,
                port.tx_255,
                port.tx_511,
                port.tx_1023,
                port.tx_1518,
                port.tx_jumbo,
            ],
            fec_corrected: port.fec_corrected,
            fec_uncorrectable: port.fec_uncorrectable,
        })
    }
}

/// Reads a counter that no standard group has.
type Reader = fn(&Stats, &PortCounters) -> u64;

const COUNTERS: [(&CStr, Reader); 10] = [
    (c"rx_filtered", |_, port| port.rx_filtered),
    (c"rx_no_buffer", |_, port| port.rx_no_buffer),
    (c"rx_coalesced", |_, port| port.rx_coalesced_frames),
    (c"tx_segmented", |_, port| port.tx_segmented_packets),
    (c"tx_no_link", |_, port| port.tx_no_link),
    (c"tx_oversize", |_, port| port.tx_oversize),
    (c"xdp_drop", |stats, _| {
        stats.total(|channel| &channel.napi.xdp_dropped)
    }),
    (c"xdp_tx", |stats, _| {
        stats.total(|channel| &channel.napi.xdp_tx)
    }),
    (c"xdp_redirect", |stats, _| {
        stats.total(|channel| &channel.napi.xdp_redirected)
    }),
    (c"xdp_errors", |stats, _| {
        stats.total(|channel| &channel.napi.xdp_failed)
    }),
];

/// Each priority's counters, with its number after their direction, as in `rx_prio3_pauses`.
const PRIORITY_COUNTERS: &[[u8; 32]; PRIORITIES * PriorityCounters::COUNT] = &{
    const DIRECTION: usize = "rx_".len();
    let mut names = [[0; 32]; PRIORITIES * PriorityCounters::COUNT];
    let mut index = 0;
    while index < names.len() {
        let plain = PriorityCounters::NAMES[index % PriorityCounters::COUNT].to_bytes();
        let mut infix = *b"prio0_";
        infix[4] += (index / PriorityCounters::COUNT) as u8;
        let mut at = 0;
        while at < plain.len() + infix.len() {
            names[index][at] = match at.checked_sub(DIRECTION) {
                None => plain[at],
                Some(inside) if inside < infix.len() => infix[inside],
                Some(_) => plain[at - infix.len()],
            };
            at += 1;
        }
        index += 1;
    }
    names
};

/// How many of the last counters `card` lacks.
pub(super) fn absent_counters(card: &Card) -> usize {
    match card.has(Features::PRIORITY_PAUSE) {
        true => 0,
        false => PRIORITY_COUNTERS.len(),
    }
}

struct Firmware(Version);

impl fmt::Display for Firmware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.major, self.0.minor)
    }
}

fn test_link(dev: &OpsLocked<Nic>) -> Result {
    dev.has_carrier().then_some(()).ok_or(ENOLINK)
}

fn test_command(dev: &OpsLocked<Nic>) -> Result {
    Ok(dev.driver().card.command(0, &Nop {})?)
}

/// Sends a frame through the rings, the card and an interrupt, and not to the wire.
fn test_loopback(dev: &OpsLocked<Nic>) -> Result {
    test_link(dev)?;
    let nic = dev.driver();
    nic.update_port(|port| port.loopback = true)?;
    let received = dev.test_loopback();
    nic.update_port(|port| port.loopback = false).and(received)
}

impl Diagnostics for Nic {
    const COUNTERS: &'static [&'static CStr] = &{
        let mut names = [c""; COUNTERS.len() + PRIORITY_COUNTERS.len()];
        let mut index = 0;
        while index < names.len() {
            names[index] = match index.checked_sub(COUNTERS.len()) {
                None => COUNTERS[index].0,
                Some(index) => match CStr::from_bytes_until_nul(&PRIORITY_COUNTERS[index]) {
                    Ok(name) => name,
                    Err(_) => build_error!("a counter's name is too long"),
                },
            };
            index += 1;
        }
        names
    };

    /// Every register from the start of BAR2. Reading one has no effect (§2).
    const REGISTERS: u16 = ((CAPABILITIES + size_of::<Capabilities>()) / size_of::<u32>()) as u16;

    const TESTS: &'static [Test<Self>] = &[
        Test {
            name: c"Link",
            offline: false,
            run: test_link,
        },
        Test {
            name: c"Command",
            offline: false,
            run: test_command,
        },
        Test {
            name: c"Loopback (offline)",
            offline: true,
            run: test_loopback,
        },
    ];

    fn firmware_version(&self) -> Result<impl fmt::Display> {
        Ok(Firmware(self.card.identity().firmware))
    }

    fn read_counters(&self, values: &mut [u64]) {
        let port = self.port_counters().unwrap_or_default();
        let own = COUNTERS.iter().map(|(_, read)| read(&self.stats, &port));
        let priorities = self
            .priority_counters()
            .flat_map(|counters| counters.values());
        for (value, counter) in values.iter_mut().zip(Iterator::chain(own, priorities)) {
            *value = counter;
        }
    }

    fn read_registers(&self, words: &mut [u32]) -> u32 {
        self.card.registers().dump(words);
        self.card.identity().interface.raw()
    }
}
