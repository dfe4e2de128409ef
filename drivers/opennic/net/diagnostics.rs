// SPDX-License-Identifier: GPL-2.0

//! `ethtool -i`, `-S` and `-d`.

use super::{interface::Nic, selftest, stats::Stats};
use crate::hw::counters::Counters;
use kernel::{fmt, prelude::*};
use kext::net::ethtool::diagnostics::{Diagnostics, Test};
use scenic_abi::{
    mmio::{Reader, Value},
    opennic::{
        cmac::{self, Counter},
        qdma, shell,
    },
};

type Read = fn(&Stats, &Counters) -> u64;

/// The counters that no standard group has.
const COUNTERS: [(&CStr, Read); 12] = [
    (c"rx_ring_overflows", |stats, _| {
        stats.total(|queue| &queue.napi.overflows)
    }),
    (c"rx_bad_completions", |stats, _| {
        stats.total(|queue| &queue.napi.bad_completions)
    }),
    (c"rx_xdp_drop", |stats, _| {
        stats.total(|queue| &queue.napi.xdp_dropped)
    }),
    (c"rx_xdp_tx", |stats, _| {
        stats.total(|queue| &queue.napi.xdp_tx)
    }),
    (c"rx_xdp_redirect", |stats, _| {
        stats.total(|queue| &queue.napi.xdp_redirected)
    }),
    (c"rx_xdp_errors", |stats, _| {
        stats.total(|queue| &queue.napi.xdp_failed)
    }),
    (c"tx_timeouts", |stats, _| stats.tx_timeouts.get()),
    (c"qdma_errors", |stats, _| stats.qdma_errors.get()),
    (c"recoveries", |stats, _| stats.recoveries.get()),
    (c"adapter_rx_dropped", |_, port| {
        port.get(Counter::AdapterRxDropped)
    }),
    (c"adapter_rx_errors", |_, port| {
        port.get(Counter::AdapterRxErrors)
    }),
    (c"adapter_tx_dropped", |_, port| {
        port.get(Counter::AdapterTxDropped)
    }),
];

const NAMES: [&CStr; COUNTERS.len()] = {
    let mut names = [c""; COUNTERS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = COUNTERS[index].0;
        index += 1;
    }
    names
};

/// The words of a dump before those of the error sources.
const SINGLE_REGISTERS: usize = 16;

impl Diagnostics for Nic {
    const COUNTERS: &'static [&'static CStr] = &NAMES;
    const REGISTERS: u16 = (SINGLE_REGISTERS + qdma::ERROR_SOURCES.len()) as u16;
    const TESTS: &'static [Test<Self>] = selftest::TESTS;

    fn firmware_version(&self) -> Result<impl fmt::Display> {
        Ok(&*self.0.card)
    }

    fn read_counters(&self, values: &mut [u64]) {
        let (port, state) = (&self.0, &mut *self.0.state.lock());
        port.sample_counters(state);
        for (value, (_, read)) in values.iter_mut().zip(COUNTERS) {
            *value = read(&port.stats, &state.counters);
        }
    }

    /// `Documentation/opennic.rst` lists the words. The link's status is not among them, since
    /// reading it would hide a fault from the monitor.
    fn read_registers(&self, words: &mut [u32]) -> u32 {
        let card = &self.0.card;
        let (port, shell, qdma) = (card.port, &card.shell, &card.qdma);
        let single: [u64; SINGLE_REGISTERS] = [
            shell.read(shell::BUILD_TIME).bits(),
            shell.read(shell::SYSTEM_STATUS).bits(),
            shell.read(shell::PART_STATUS).bits(),
            shell.read(shell::PLUGIN_STATUS).bits(),
            shell.read(port.function(shell::QUEUES)).bits(),
            shell.read(port.cmac(cmac::TX_CONTROL)).bits(),
            shell.read(port.cmac(cmac::RX_CONTROL)).bits(),
            shell.read(port.cmac(cmac::BLOCK_LOCK)).bits(),
            shell.read(port.cmac(cmac::FEC)).bits(),
            shell.read(port.cmac(cmac::FEC_STATUS)).bits(),
            qdma.read(qdma::ID).bits(),
            qdma.read(qdma::VERSION).bits(),
            qdma.read(qdma::CAPACITY).bits(),
            qdma.read(qdma::RX_DROPS).bits(),
            qdma.read(qdma::ERROR_INTERRUPT).bits(),
            qdma.read(qdma::ERROR_SUMMARY).bits(),
        ];
        let errors = qdma::ERROR_SOURCES.map(|source| qdma.read(source.status));
        let values = Iterator::chain(single.into_iter().map(u32::from_bits), errors);
        words
            .iter_mut()
            .zip(values)
            .for_each(|(word, value)| *word = value);
        1
    }
}
