// SPDX-License-Identifier: GPL-2.0

//! Memory BARs that only processes map.

use crate::{
    binding::{Binding, BindingId},
    bindings,
};
use kernel::{error::to_result, prelude::*};

/// A BAR that is claimed until unbind. The kernel leaves it unmapped, since an uncached mapping
/// would keep processes from combining their writes to it.
pub struct Window {
    pub(crate) owner: BindingId,
    start: u64,
    size: usize,
}

impl Window {
    /// Claims BAR `index` under `name`.
    pub fn claim(binding: &Binding, index: u32, name: &'static CStr) -> Result<Self> {
        let (pci, bar) = (binding.pci(), index.try_into()?);
        // These refuse an index that no BAR has.
        let (start, size) = (pci.resource_start(index)?, pci.resource_len(index)?);
        // SAFETY: The device is bound, so devres releases the claim. The name is static.
        let request = |_: &_| unsafe {
            bindings::pcim_request_region(binding.raw_pci(), bar, name.as_char_ptr())
        };
        to_result(binding.with_bound(request)?)?;
        Ok(Self {
            owner: binding.id(),
            start,
            size: size.try_into()?,
        })
    }

    /// The physical address of the first byte.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}
