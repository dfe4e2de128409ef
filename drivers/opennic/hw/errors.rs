// SPDX-License-Identifier: GPL-2.0

//! QDMA's error registers, and its one error interrupt. Either port may serve them.

use super::qdma::Shared;
use kernel::prelude::*;
use scenic_abi::{
    mmio::{Reader, Writer},
    opennic::qdma::{self, ErrorInterrupt, ERROR_SOURCES, RX_ERRORS, RX_ERROR_RING_FULL},
};

/// The MSI-X vector for errors. Those of the queues follow it.
pub(crate) const VECTOR: u16 = 0;

impl Shared<'_> {
    /// Has the serious errors interrupt. So does a full completion ring,
    /// whose own interrupt is lost if it comes just before the ring is armed.
    pub(super) fn enable_errors(&self) {
        let registers = &self.card.qdma;
        let mut summary = 0;
        for source in ERROR_SOURCES {
            registers.write(source.enable, source.serious);
            summary |= source.summary;
        }
        registers.write(RX_ERRORS.enable, RX_ERRORS.serious | RX_ERROR_RING_FULL);
        registers.write(qdma::ERROR_SUMMARY_ENABLE, summary);
    }

    /// Clears the errors, logs the serious ones, and returns whether there were any of those.
    pub(crate) fn take_errors(&self) -> bool {
        let (registers, mut is_serious) = (&self.card.qdma, false);
        let summary = registers.read(qdma::ERROR_SUMMARY);
        for source in ERROR_SOURCES {
            let errors = registers.read(source.status);
            if errors != 0 {
                registers.write(source.status, errors);
            }
            if errors & source.serious != 0 {
                dev_err!(
                    self.card.device(),
                    "QDMA has {} errors: {:#x}\n",
                    source.name,
                    errors
                );
                is_serious = true;
            }
        }
        if summary != 0 {
            registers.write(qdma::ERROR_SUMMARY, summary);
        }
        is_serious
    }

    /// Whether the next error will interrupt either function.
    pub(crate) fn is_error_interrupt_armed(&self) -> bool {
        self.card.qdma.read(qdma::ERROR_INTERRUPT).armed()
    }

    /// Has the next error interrupt this function.
    pub(crate) fn arm_error_interrupt(&self) {
        let interrupt = ErrorInterrupt::default()
            .with_function(self.card.port.number().into())
            .with_vector(VECTOR)
            .with_armed(true);
        self.card.qdma.write(qdma::ERROR_INTERRUPT, interrupt);
    }

    /// Gives up the interrupt if this function has it. The other port then takes it.
    pub(super) fn release_error_interrupt(&self) {
        let (registers, port) = (&self.card.qdma, self.card.port);
        if registers.read(qdma::ERROR_INTERRUPT).function() == port.number().into() {
            registers.write(qdma::ERROR_INTERRUPT, ErrorInterrupt::default());
        }
    }
}
