// SPDX-License-Identifier: GPL-2.0

//! The port's MAC.

use super::{counters, Card};
use kernel::prelude::*;
use scenic_abi::{
    mmio::{Reader, Writer},
    opennic::{
        cmac::{self, Fec, FecErrors, Switch, TxControl},
        shell,
    },
};

/// How the MAC meets the wire.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) rs_fec: bool,
    pub(crate) loopback: bool,
}

fn switch(on: bool) -> Switch {
    Switch::default().with_on(on)
}

fn reset_parts(card: &Card, parts: u32) -> Result {
    card.reset(
        "the port",
        || card.shell.write(shell::PART_RESET, parts),
        || card.shell.read(shell::PART_STATUS) & parts == parts,
    )
}

/// Resets the MAC and its adapter, with their counters. No frame may be on its way through them,
/// since the rest of the shell would be left with a part of it.
pub(super) fn reset(card: &Card) -> Result {
    reset_parts(card, card.port.cmac_bit() | card.port.adapter_bit())
}

/// Like [`reset`], but the link stays up.
pub(super) fn reset_adapter(card: &Card) -> Result {
    reset_parts(card, card.port.adapter_bit())
}

/// Whether the adapter has dropped a frame for a bad FCS or for its length, since its reset.
pub(crate) fn has_dropped_bad_frame(card: &Card) -> bool {
    counters::read(card, cmac::Counter::AdapterRxErrors) != 0
}

pub(super) fn enable(card: &Card, mode: Mode) {
    let (shell, port, fec) = (&card.shell, card.port, mode.rs_fec);
    let errors = FecErrors::default()
        .with_correct(fec)
        .with_indicate(fec)
        .with_standard(fec);
    shell.write(
        port.cmac(cmac::FEC),
        Fec::default().with_rx(fec).with_tx(fec),
    );
    shell.write(port.cmac(cmac::FEC_ERRORS), errors);
    shell.write(port.cmac(cmac::LOOPBACK), switch(mode.loopback));
    shell.write(port.cmac(cmac::RX_CONTROL), switch(true));
    // Even without a link, since frames that wait for this MAC hold up those of the other port.
    shell.write(
        port.cmac(cmac::TX_CONTROL),
        TxControl::default().with_enabled(true),
    );
}

/// Ends reception after the present frame, and takes the peer's link down.
pub(super) fn disable(card: &Card) {
    let (shell, port) = (&card.shell, card.port);
    shell.write(port.cmac(cmac::RX_CONTROL), switch(false));
    shell.write(
        port.cmac(cmac::TX_CONTROL),
        TxControl::default().with_remote_fault(true),
    );
}

/// Whether the link has been up for all the time since the previous call.
pub(crate) fn has_stayed_up(card: &Card) -> bool {
    card.shell.read(card.port.cmac(cmac::RX_STATUS)).is_up()
}

/// Whether the link is up now.
pub(crate) fn is_up(card: &Card) -> bool {
    has_stayed_up(card) || has_stayed_up(card)
}
