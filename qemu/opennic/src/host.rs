// SPDX-License-Identifier: MIT

//! The PCIe side of the shell.

use scenic_card::DmaError;

/// The machine, as one function reaches it.
pub trait Host {
    /// Whether the function may start DMA and send interrupts.
    fn is_bus_master(&self) -> bool;

    /// Reads by DMA.
    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError>;

    /// Writes by DMA.
    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), DmaError>;

    /// Sends an MSI-X message. Gives `false` if the vector is masked, so that it stays pending.
    fn interrupt(&mut self, vector: u16) -> bool;
}
