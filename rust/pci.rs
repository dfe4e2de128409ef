// SPDX-License-Identifier: GPL-2.0

//! A PCI driver adapter that owns what the driver registers, and has the error, reset, shutdown
//! and power-management callbacks that `kernel::pci` lacks.
//!
//! C header: [`include/linux/pci.h`](srctree/include/linux/pci.h)
//!
//! # Examples
//!
//! A module names `Adapter<T>` in `kernel::module_driver!`, with this as its `type`.
//!
//! ```
//! use kernel::{pci::IdTable, sync::Arc};
//! use kext::{
//!     binding::Binding,
//!     pci::{self, Bar},
//! };
//!
//! const ENABLE: usize = 0x10;
//!
//! kext::pci_device_table!(TABLE, [(pci::device_id(0x1b36, 0x0005), ())]);
//!
//! struct Card {
//!     binding: Arc<Binding>,
//!     registers: Bar,
//! }
//!
//! impl pci::Driver for Card {
//!     const ID_TABLE: IdTable<()> = &TABLE;
//!     const DMA_BITS: u32 = 64;
//!
//!     fn probe(binding: &Arc<Binding>) -> Result<Self> {
//!         let card = Self {
//!             binding: binding.clone(),
//!             registers: Bar::map(binding, 0, c"example")?,
//!         };
//!         card.resume()?;
//!         Ok(card)
//!     }
//!
//!     fn pause(&self) {
//!         self.registers.write32(ENABLE, 0);
//!     }
//!
//!     fn resume(&self) -> Result {
//!         self.binding.start_dma()?;
//!         self.registers.write32(ENABLE, 1);
//!         Ok(())
//!     }
//! }
//! ```

mod adapter;
mod bar;
mod peers;
mod shared;
mod window;

pub use adapter::Adapter;
pub use bar::Bar;
pub use shared::SharedRegisters;
pub use window::Window;

use crate::{binding::Binding, bindings};
use kernel::{
    error::to_result,
    pci::{DeviceId, IdTable},
    prelude::*,
    sync::Arc,
};

/// The table entry for one device of any vendor, also one that `kernel::pci::Vendor` cannot name.
pub const fn device_id(vendor: u16, device: u16) -> DeviceId {
    let id = kernel::bindings::pci_device_id {
        // CAST: Widening, where `From` is not `const`.
        vendor: vendor as u32,
        device: device as u32,
        subvendor: u32::MAX,
        subdevice: u32::MAX,
        ..pin_init::zeroed()
    };
    // SAFETY: `DeviceId` is a transparent wrapper of `pci_device_id`, with no invariants.
    unsafe { core::mem::transmute(id) }
}

/// A PCI driver. A value is one bound device, and dropping it is the driver's `remove`.
///
/// The device lock is held in every method and in `Drop`.
pub trait Driver: Sized + Send + Sync + 'static {
    /// The devices that the driver serves.
    const ID_TABLE: IdTable<()>;

    /// The address bits that the device drives in DMA.
    const DMA_BITS: u32;

    /// The most bytes in one segment of a scatter list. The default is the kernel's own.
    const DMA_SEGMENT_SIZE: u32 = 1 << 16;

    /// Whether to turn the device's TPH requester on, where the platform supports that.
    const STEERING_TAGS: bool = false;

    /// Takes a device whose memory space is on and whose bus mastering is off.
    fn probe(binding: &Arc<Binding>) -> Result<Self>;

    /// Stops using the device, which is about to lose its state, and after a bus error may not
    /// answer. The adapter then stops its DMA. May be called again before [`Driver::resume`].
    fn pause(&self);

    /// Starts again on a device that has lost all but its configuration space.
    fn resume(&self) -> Result;
}

impl Binding {
    /// Logs the bandwidth of the PCIe link, and what limits it.
    pub fn log_link_status(&self) {
        // SAFETY: The device is valid.
        unsafe { bindings::pcie_print_link_status(self.raw_pci()) }
    }

    /// Resets the function, between [`Driver::pause`] and [`Driver::resume`].
    ///
    /// Fails with `EAGAIN` rather than wait for the device lock, so unbinding may wait for a
    /// caller. Fails with `ENODEV` if the device has left the bus: the reset would save all ones
    /// as its configuration, and wait a minute for it.
    pub fn try_reset_function(&self) -> Result {
        // SAFETY: The device is valid and ours to reset while it is bound.
        self.with_bound(|_| unsafe {
            match bindings::pci_device_is_present(self.raw_pci()) {
                true => to_result(bindings::pci_try_reset_function(self.raw_pci())),
                false => Err(ENODEV),
            }
        })?
    }
}
