// SPDX-License-Identifier: GPL-2.0

//! `ethtool -i`, `-S`, `-d` and `-t`. The shell knows no link state or speed, so none is reported.

use super::Nic;
use crate::counters;
use kernel::{fmt, prelude::*};
use kext::net::ethtool::diagnostics::{Diagnostics, Test};
use scenic_abi::{
    coyote::shell::{Layout, CONFIGURATION},
    mmio::Reader,
};

const OWN_COUNTERS: [&CStr; 4] = [
    c"rx_bad_headers",
    c"rx_lost_step",
    c"rx_overrun_frames",
    c"tx_timeouts",
];

const NAMES: [&CStr; OWN_COUNTERS.len() + counters::COUNTERS.len()] = {
    let mut names = [c""; OWN_COUNTERS.len() + counters::COUNTERS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = match index.checked_sub(OWN_COUNTERS.len()) {
            None => OWN_COUNTERS[index],
            Some(index) => counters::COUNTERS[index].0,
        };
        index += 1;
    }
    names
};

impl Diagnostics for Nic {
    const COUNTERS: &'static [&'static CStr] = &NAMES;
    const REGISTERS: u16 = (2 * CONFIGURATION.count()) as u16;
    const TESTS: &'static [Test<Self>] = &[Test {
        name: c"registers",
        offline: false,
        run: |dev| {
            dev.driver()
                .0
                .card
                .shell
                .is_unchanged()
                .then_some(())
                .ok_or(ENODEV)
        },
    }];

    fn firmware_version(&self) -> Result<impl fmt::Display> {
        Ok(&self.0.card.shell)
    }

    fn read_counters(&self, values: &mut [u64]) {
        let (card, stats) = (&self.0.card, &self.0.stats);
        let own = [
            &stats.rx_bad_headers,
            &stats.rx_lost_step,
            &stats.rx_overrun_frames,
            &stats.tx_timeouts,
        ];
        let own = own.map(|counter| counter.get()).into_iter();
        let all = Iterator::chain(own, card.counters.sample(&card.shell));
        values
            .iter_mut()
            .zip(all)
            .for_each(|(value, count)| *value = count);
    }

    /// The shell's configuration. The version is 1 for the fork's layout and 2 for upstream's.
    fn read_registers(&self, words: &mut [u32]) -> u32 {
        let shell = &self.0.card.shell;
        for (register, halves) in CONFIGURATION.iter().zip(words.chunks_exact_mut(2)) {
            let value = shell.registers().read(register);
            // CAST: The two halves.
            halves.copy_from_slice(&[value as u32, (value >> 32) as u32]);
        }
        match shell.layout() {
            Layout::Fork => 1,
            Layout::Upstream => 2,
        }
    }
}
