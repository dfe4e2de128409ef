// SPDX-License-Identifier: GPL-2.0

//! The registers of the other SCUs, as the files `scu1` and up in the card's sysfs directory.
//!
//! The driver puts nothing into those vFPGAs' TLBs and keeps their interrupts masked, so what root
//! writes there gives an SCU no memory.

use crate::card::Card;
use kernel::{prelude::*, str::CString, sync::Arc};
use kext::{
    binding::Registered,
    sysfs::{self, Window},
};
use scenic_abi::coyote::vfpga::SCU_SIZE;

struct Scu {
    card: Arc<Card>,
    index: usize,
}

impl Window for Scu {
    const SIZE: usize = SCU_SIZE;

    fn read(&self, offset: usize) -> Result<u64> {
        let shell = &self.card.shell;
        match shell.vfpga(self.index).read_scu(offset) {
            u64::MAX if !shell.is_unchanged() => Err(ENODEV),
            value => Ok(value),
        }
    }

    fn write(&self, offset: usize, value: u64) -> Result {
        let shell = &self.card.shell;
        if !shell.is_unchanged() {
            return Err(ENODEV);
        }
        shell.vfpga(self.index).write_scu(offset, value);
        Ok(())
    }
}

pub(crate) fn register(card: &Arc<Card>) -> Result<KVec<Registered>> {
    let mut files = KVec::new();
    for index in 1..card.shell.vfpga_count() {
        let name = CString::try_from_fmt(fmt!("scu{index}"))?;
        let card = card.clone();
        let binding = card.binding.clone();
        files.push(
            sysfs::register(&binding, name, Scu { card, index })?,
            GFP_KERNEL,
        )?;
    }
    Ok(files)
}
