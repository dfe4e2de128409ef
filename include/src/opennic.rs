// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The registers and rings of AMD's OpenNIC shell, for its driver and for `scenicctl`.
//!
//! The model of the shell does not use this map, so the tests hold each of the two to the other.
//! `Documentation/opennic-model.rst` has the sources.

pub mod cmac;
pub mod context;
pub mod qdma;
pub mod ring;
pub mod shell;

use crate::mmio::{Reader, Value};
use qdma::Qdma;
use shell::{Port, Shell};

/// The PCI vendor of every board.
pub const VENDOR_ID: u16 = 0x10ee;

/// A design that is built on the shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Design {
    /// The shell itself, with whatever plug-ins its builder chose.
    OpenNic,
    /// The shell with AMD's RDMA engine, and other formats of descriptors and completions.
    RecoNic,
}

/// Why a function is no [`Design`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// It reads as all ones.
    Dead,
    /// BAR 0 is not QDMA, and starts with this word.
    NoQdma(u32),
    /// QDMA is there, but BAR 2 is not the shell.
    NoShell,
}

/// Whether BARs of these sizes can be the shell's. One that is absent has the size 0.
pub const fn has_bars(bar0: u64, bar2: u64, bar4: u64) -> bool {
    bar0 >= qdma::BAR_SIZE && bar2 == shell::BAR_SIZE && bar4 == 0
}

/// Tells the design of a function that [has the BARs](has_bars), by reading alone.
///
/// Each read is made only when the ones before have shown that something answers there.
pub fn identify(
    qdma: &impl Reader<Block = Qdma>,
    shell: &impl Reader<Block = Shell>,
) -> Result<Design, Mismatch> {
    let id = qdma.read(qdma::ID);
    match u32::from_bits(id.bits()) {
        u32::MAX => return Err(Mismatch::Dead),
        word if id.core() != qdma::CORE_ID => return Err(Mismatch::NoQdma(word)),
        _ => {}
    }
    if shell.read(shell::SYSTEM_RESET) != shell::UNDECODED || !Port::First.exists(shell) {
        return Err(Mismatch::NoShell);
    }
    let engines = qdma.read(qdma::ENGINES);
    let maps_memory = engines.memory_to_card() != 0 || engines.memory_to_host() != 0;
    if maps_memory && shell.read(shell::RECONIC_VERSION) == shell::RECONIC_ID {
        return Ok(Design::RecoNic);
    }
    Ok(Design::OpenNic)
}
