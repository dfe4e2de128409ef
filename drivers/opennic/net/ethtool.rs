// SPDX-License-Identifier: GPL-2.0

//! ethtool's settings: the link, the queues and RSS.

use super::interface::Nic;
use crate::hw::{
    queue::MAX_COMPLETIONS,
    steering::{KEY_SIZE, TABLE_SIZE},
};
use kernel::prelude::*;
use kext::net::{
    ethtool::{
        link::{Fec, Link, MacStats, PortStats},
        queues::{Coalescing, Queues, Rings},
        rss::{Class, Fields, Rss, Transform, Update},
    },
    Locked, OpsLocked, Refusal,
};
use scenic_abi::opennic::cmac::Counter;

const SPEED: u32 = 100_000;
/// More than one poll takes, so that a queue cannot stop without leaving completions to find.
const MIN_RING: u32 = 128;
const MAX_TX_RING: u32 = 4096;

impl Link for Nic {
    fn speed(&self) -> Result<u32> {
        Ok(SPEED)
    }

    /// The port does not negotiate, so `auto` is what most peers use at this speed.
    fn fec(&self) -> (Fec, Fec) {
        match self.0.state.lock().fec {
            Fec::Auto => (Fec::Auto, Fec::ReedSolomon),
            fec => (fec, fec),
        }
    }

    fn set_fec(&self, dev: &OpsLocked<Self>, fec: Fec) -> Result {
        let mut state = self.0.state.lock();
        if (state.fec == Fec::Off) == (fec == Fec::Off) {
            state.fec = fec;
            return Ok(());
        }
        drop(state);
        self.while_stopped(dev, |state| {
            state.fec = fec;
            Ok(())
        })
    }

    fn port_stats(&self) -> Result<PortStats> {
        use Counter::*;

        let state = &mut *self.0.state.lock();
        self.0.sample_counters(state);
        let count = |counter| state.counters.get(counter);
        // The last bucket has all jumbo frames.
        let histogram = |[a, b, c, d, e, f, jumbo @ ..]: [Counter; 13]| {
            let jumbo = jumbo.into_iter().map(count).fold(0, u64::wrapping_add);
            [
                count(a),
                count(b),
                count(c),
                count(d),
                count(e),
                count(f),
                jumbo,
            ]
        };
        Ok(PortStats {
            mac: MacStats {
                tx_frames: count(TxGoodFrames),
                tx_bytes: count(TxGoodBytes),
                tx_multicast: count(TxMulticast),
                tx_broadcast: count(TxBroadcast),
                rx_frames: count(RxGoodFrames),
                rx_bytes: count(RxGoodBytes),
                rx_multicast: count(RxMulticast),
                rx_broadcast: count(RxBroadcast),
                rx_too_long: count(RxTooLong),
            },
            rx_pause: count(RxPause),
            rx_too_short: count(RxUndersize),
            rx_bad_fcs: Some(count(RxBadFcs)),
            rx_sizes: histogram([
                Rx64, Rx127, Rx255, Rx511, Rx1023, Rx1518, Rx1522, Rx1548, Rx2047, Rx4095, Rx8191,
                Rx9215, RxLarge,
            ]),
            tx_sizes: histogram([
                Tx64, Tx127, Tx255, Tx511, Tx1023, Tx1518, Tx1522, Tx1548, Tx2047, Tx4095, Tx8191,
                Tx9215, TxLarge,
            ]),
            fec_corrected: count(FecCorrected),
            fec_uncorrectable: count(FecUncorrected),
        })
    }
}

impl Queues for Nic {
    fn set_channels(&self, dev: &Locked<Self>, count: u32) -> Result<(), Refusal> {
        let state = &mut *self.0.state.lock();
        let count = count.try_into().map_err(Error::from)?;
        Ok(self.reconfigure(dev, state, count, state.rings)?)
    }

    fn max_rings(&self) -> Rings {
        Rings {
            rx: MAX_COMPLETIONS,
            tx: MAX_TX_RING,
        }
    }

    fn rings(&self) -> Rings {
        self.0.state.lock().rings
    }

    fn set_rings(&self, dev: &Locked<Self>, rings: Rings) -> Result<(), Refusal> {
        let is_allowed = |size: u32| size.is_power_of_two() && size >= MIN_RING;
        if !is_allowed(rings.rx) || !is_allowed(rings.tx) {
            return Err(Refusal::new(
                EINVAL,
                c"a ring's size must be a power of two, and at least 128",
            ));
        }
        let count = dev.queues().try_into().map_err(Error::from)?;
        Ok(self.reconfigure(dev, &mut self.0.state.lock(), count, rings)?)
    }

    fn coalescing(&self) -> Coalescing {
        self.0.moderation.get()
    }

    fn set_coalescing(
        &self,
        _dev: &OpsLocked<Self>,
        coalescing: Coalescing,
    ) -> Result<(), Refusal> {
        self.0.moderation.set(coalescing)
    }
}

impl Rss for Nic {
    const KEY_SIZE: u16 = KEY_SIZE as u16;
    const TABLE_SIZE: u16 = TABLE_SIZE as u16;
    const IS_TOEPLITZ: bool = false;

    fn read_rss(&self, _context: u32, key: &mut [u8], table: &mut [u32]) -> Result<Transform> {
        let steering = &self.0.state.lock().steering;
        key.iter_mut()
            .zip(steering.key)
            .for_each(|(to, from)| *to = from);
        table
            .iter_mut()
            .zip(steering.table)
            .for_each(|(to, from)| *to = from.into());
        Ok(Transform::None)
    }

    fn write_rss(
        &self,
        _dev: &OpsLocked<Self>,
        _context: u32,
        Update { key, table, .. }: Update<'_>,
    ) -> Result<(), Refusal> {
        let state = &mut *self.0.state.lock();
        let steering = &mut state.steering;
        steering
            .key
            .iter_mut()
            .zip(key.unwrap_or_default())
            .for_each(|(to, &from)| *to = from);
        // CAST: The table names only queues that exist.
        steering
            .table
            .iter_mut()
            .zip(table.unwrap_or_default())
            .for_each(|(to, &from)| *to = from as u8);
        if state.running.is_some() {
            steering.apply(&self.0.card);
        }
        Ok(())
    }

    /// The shell parses only IPv4.
    fn hash_fields(&self, _context: u32, class: Class) -> Result<Fields> {
        Ok(match class {
            Class::Tcp4 | Class::Udp4 => [true, true, true, true, false],
            Class::Ipv4 => [true, true, false, false, false],
            Class::Ipv6 | Class::Tcp6 | Class::Udp6 => [false; 5],
        })
    }
}
