// SPDX-License-Identifier: MIT

//! The 100G MAC and its link. The core is closed, and its registers are known from AMD's driver.

mod statistics;

use std::collections::BTreeMap;

use scenic_card::Time;

use self::statistics::Statistics;
use crate::bitstream::{MaxFrame, FCS, SHORTEST_FRAME};
use crate::port::Cable;

const TRANSCEIVER_RESET: u32 = 0x000;
const RESET: u32 = 0x004;
const TX_CONFIG: u32 = 0x00c;
const RX_CONFIG: u32 = 0x014;
const VERSION: u32 = 0x024;
const LOOPBACK: u32 = 0x090;
const RX_STATUS: u32 = 0x204;
const BLOCK_LOCK: u32 = 0x20c;
const LANE_SYNC: u32 = 0x210;
const TICK: u32 = 0x2b0;
const FEC_CORRECTION: u32 = 0x1000;
const FEC_ENABLE: u32 = 0x107c;
/// The other settings, of flow control for the most part, lie below this and have no effect.
const SETTINGS_END: u32 = 0x0d0;

const ENABLE: u32 = 1 << 0;
const SEND_REMOTE_FAULT: u32 = 1 << 4;
const RX_RESET: u32 = 1 << 30;
const TX_RESET: u32 = 1 << 31;
const RX_FEC: u32 = 1 << 0;
const TX_FEC: u32 = 1 << 1;

/// These two latch low, and the faults latch high.
const UP_AND_ALIGNED: u32 = 0x03;
const REMOTE_FAULT: u32 = 0x20;
const LOCAL_FAULTS: u32 = 0xc0;
const ALL_LANES: u32 = (1 << 20) - 1;

/// What becomes of a frame from the line.
pub enum Reception {
    Good,
    /// It is passed on with this length, and marked as bad.
    Errored(usize),
    Lost,
}

pub struct Cmac {
    max_frame: MaxFrame,
    settings: BTreeMap<u32, u32>,
    /// When the lanes align, as long as the receiver has a signal that it can decode.
    aligned_at: Option<Time>,
    status: u32,
    latched: u32,
    statistics: Statistics,
}

impl Cmac {
    pub fn new(max_frame: MaxFrame, now: Time) -> Self {
        Self {
            max_frame,
            settings: BTreeMap::new(),
            aligned_at: None,
            status: LOCAL_FAULTS,
            latched: LOCAL_FAULTS,
            statistics: Statistics::new(now),
        }
    }

    /// Brings the link up to date.
    pub fn advance(&mut self, now: Time, cable: &Cable) {
        let sends_fec = self.has(FEC_ENABLE, TX_FEC);
        let (has_signal, signal_has_fec, remote_fault) = match self.is_looped() {
            true => (true, sends_fec, self.has(TX_CONFIG, SEND_REMOTE_FAULT)),
            false => (cable.plugged, cable.peer_fec, sends_fec != cable.peer_fec),
        };
        let listens = self.has(RX_CONFIG, ENABLE) && !self.has(RESET, RX_RESET);
        let decodes = listens && has_signal && signal_has_fec == self.has_fec();
        self.aligned_at = decodes.then(|| self.aligned_at.unwrap_or(now + cable.align_time));
        self.status = match self.aligned_at {
            Some(due) if due <= now && remote_fault => UP_AND_ALIGNED | REMOTE_FAULT,
            Some(due) if due <= now => UP_AND_ALIGNED,
            _ => LOCAL_FAULTS,
        };
        let low = self.latched & self.status & UP_AND_ALIGNED;
        self.latched = low | (self.latched | self.status) & !UP_AND_ALIGNED;
    }

    pub fn read(&mut self, offset: u32) -> u32 {
        match offset {
            VERSION => 0x301,
            RX_STATUS => std::mem::replace(&mut self.latched, self.status),
            BLOCK_LOCK | LANE_SYNC if self.is_aligned() => ALL_LANES,
            _ => (self.settings.get(&offset).copied()).unwrap_or(self.statistics.read(offset)),
        }
    }

    pub fn write(&mut self, now: Time, offset: u32, value: u32) {
        match offset {
            TICK if value & 1 != 0 => self.statistics.tick(now),
            TRANSCEIVER_RESET if value & 1 != 0 => self.aligned_at = None,
            ..SETTINGS_END | FEC_CORRECTION | FEC_ENABLE => {
                let old = self.settings.insert(offset, value).unwrap_or(0);
                if old != value && matches!(offset, LOOPBACK | FEC_ENABLE) {
                    self.aligned_at = None;
                }
            }
            _ => {}
        }
    }

    pub fn is_aligned(&self) -> bool {
        self.status & UP_AND_ALIGNED != 0
    }

    pub fn is_looped(&self) -> bool {
        self.has(LOOPBACK, ENABLE)
    }

    pub fn has_fec(&self) -> bool {
        self.has(FEC_ENABLE, RX_FEC)
    }

    pub fn takes_frames(&self) -> bool {
        self.has(TX_CONFIG, ENABLE) && !self.has(RESET, TX_RESET)
    }

    /// Tells whether the other end can make a frame of it. There is no upper limit to its length.
    pub fn transmit(&mut self, frame: &[u8], cable: &Cable) -> bool {
        let good = frame.len() >= SHORTEST_FRAME;
        self.statistics.count(statistics::TX, frame, good);
        let understood = self.is_looped() || self.has(FEC_ENABLE, TX_FEC) == cable.peer_fec;
        understood && !self.has(TX_CONFIG, SEND_REMOTE_FAULT)
    }

    pub fn receive(&mut self, frame: &[u8], bad_fcs: bool) -> Reception {
        use statistics::*;
        if !self.is_aligned() {
            return Reception::Lost;
        }
        let longest = self.max_frame.bytes() - FCS;
        let (errors, reception): (&[u32], _) = match frame.len() {
            ..SHORTEST_FRAME => (&[RX_UNDERSIZE], Reception::Lost),
            length if length > longest => (
                &[RX_OVERSIZE, RX_TOO_LONG, RX_TRUNCATED],
                Reception::Errored(longest),
            ),
            length if bad_fcs => (&[RX_BAD_FCS, RX_PACKET_BAD_FCS], Reception::Errored(length)),
            _ => (&[], Reception::Good),
        };
        self.statistics.count(RX, frame, errors.is_empty());
        for &counter in errors {
            self.statistics.add(counter, 1);
        }
        reception
    }

    pub fn count_codewords(&mut self, corrected: u64, uncorrected: u64) {
        self.statistics.add(statistics::FEC_CORRECTED, corrected);
        self.statistics
            .add(statistics::FEC_UNCORRECTED, uncorrected);
    }

    fn has(&self, register: u32, flag: u32) -> bool {
        let value = self.settings.get(&register);
        value.is_some_and(|value| value & flag != 0)
    }
}
