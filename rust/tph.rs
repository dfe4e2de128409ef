// SPDX-License-Identifier: GPL-2.0

//! PCIe TLP processing hints: tags that steer a device's writes to one CPU's cache.
//!
//! C header: [`include/linux/pci-tph.h`](srctree/include/linux/pci-tph.h)

use crate::{
    binding::{Binding, Registered},
    bindings,
};
use kernel::{cpu::CpuId, error::to_result, prelude::*, sync::Arc};

/// Keeps a device's TPH requester on, in the mode where the driver hands it the tags.
pub struct Tph {
    binding: Arc<Binding>,
    _enabled: Registered,
}

struct Enabled(Arc<Binding>);

impl Drop for Enabled {
    fn drop(&mut self) {
        let _config = self.0.lock_config();
        // SAFETY: The device is bound while a registered guard lives.
        unsafe { bindings::pcie_disable_tph(self.0.raw_pci()) }
    }
}

impl Tph {
    /// Fails unless the kernel, the device and its root port all support TPH.
    pub fn enable(binding: &Arc<Binding>) -> Result<Self> {
        let mode = bindings::PCI_TPH_ST_DS_MODE.try_into()?;
        let enabled = binding.register(|_| {
            let _config = binding.lock_config();
            // SAFETY: The device is bound.
            to_result(unsafe { bindings::pcie_enable_tph(binding.raw_pci(), mode) })?;
            Ok(Enabled(binding.clone()))
        })?;
        Ok(Self {
            binding: binding.clone(),
            _enabled: enabled,
        })
    }

    /// Asks the firmware for the tag that steers writes of ordinary memory to `cpu`. May sleep.
    pub fn tag(&self, cpu: CpuId) -> Result<u16> {
        let (pdev, memory) = (
            self.binding.raw_pci(),
            bindings::tph_mem_type_TPH_MEM_TYPE_VM,
        );
        let mut tag = 0;
        // SAFETY: The device is bound, and `tag` is valid for writes.
        to_result(self.binding.with_bound(|_| unsafe {
            bindings::pcie_tph_get_cpu_st(pdev, memory, cpu.as_u32(), &mut tag)
        })?)?;
        Ok(tag)
    }
}
