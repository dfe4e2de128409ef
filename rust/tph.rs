// SPDX-License-Identifier: GPL-2.0

//! PCIe TLP processing hints: tags that steer a device's writes to one CPU's cache.
//!
//! C header: [`include/linux/pci-tph.h`](srctree/include/linux/pci-tph.h)

use crate::{binding::Binding, bindings};
use kernel::{cpu::CpuId, error::to_result, prelude::*};

/// Keeps a device's TPH requester on, in the mode where the driver hands it the tags.
///
/// Switching it writes bit fields of the device that only the device lock guards, and the core
/// restores only what was on when it saved the state. So the PCI adapter holds this throughout.
///
/// # Invariants
///
/// The device is valid, and its lock is held when this is dropped.
pub(crate) struct Requester(*mut bindings::pci_dev);

impl Requester {
    /// Gives `None` unless the kernel, the device, its root port and the firmware all support TPH.
    ///
    /// # Safety
    ///
    /// `pdev` must outlive the result. Its lock must be held now and when that is dropped.
    pub(crate) unsafe fn enable(pdev: *mut bindings::pci_dev) -> Option<Self> {
        let mode = bindings::PCI_TPH_ST_DS_MODE.try_into().ok()?;
        // SAFETY: The device is valid and locked.
        to_result(unsafe { bindings::pcie_enable_tph(pdev, mode) }).ok()?;
        let requester = Self(pdev);
        // A root port may take hints on a machine whose firmware has no tags to give.
        // SAFETY: The device is valid.
        unsafe { cpu_steering_tag(pdev, CpuId::from_u32(0)?) }.ok()?;
        Some(requester)
    }
}

impl Drop for Requester {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::pcie_disable_tph(self.0) }
    }
}

/// # Safety
///
/// `pdev` must be valid.
unsafe fn cpu_steering_tag(pdev: *mut bindings::pci_dev, cpu: CpuId) -> Result<u16> {
    let memory = bindings::tph_mem_type_TPH_MEM_TYPE_VM;
    let mut tag = 0;
    // SAFETY: The device is valid, and `tag` is valid for writes.
    to_result(unsafe { bindings::pcie_tph_get_cpu_st(pdev, memory, cpu.as_u32(), &mut tag) })?;
    Ok(tag)
}

impl Binding {
    /// Asks the firmware for the tag that steers writes of ordinary memory to `cpu`. May sleep.
    ///
    /// Fails unless [`Binding::has_steering_tags`].
    pub fn steering_tag(&self, cpu: CpuId) -> Result<u16> {
        if !self.has_steering_tags() {
            return Err(ENODEV);
        }
        // SAFETY: The device is bound.
        self.with_bound(|_| unsafe { cpu_steering_tag(self.raw_pci(), cpu) })?
    }
}
