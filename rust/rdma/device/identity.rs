// SPDX-License-Identifier: GPL-2.0

//! The files in sysfs by which `ibstat`, `ibv_devinfo` and monitors tell one adapter from another.

use crate::bindings;
use core::{marker::PhantomPinned, ptr};
use kernel::{pci, prelude::*, str::CString};

const NAMES: [&CStr; 3] = [c"hca_type", c"board_id", c"hw_rev"];
const READ_ONLY: bindings::umode_t = 0o444;

/// # Invariants
///
/// `group` lists `files` through `list`, and each file shows one of `texts`.
pub(super) struct Identity {
    group: bindings::attribute_group,
    list: [*mut bindings::attribute; NAMES.len() + 1],
    files: [bindings::dev_ext_attribute; NAMES.len()],
    texts: [CString; NAMES.len()],
    _pinned: PhantomPinned,
}

impl Identity {
    pub(super) fn new(pci: &pci::Device, kind: &CStr) -> Result<Pin<KBox<Self>>> {
        let (maker, board) = (pci.subsystem_vendor_id(), pci.subsystem_device_id());
        let identity = Self {
            group: pin_init::zeroed(),
            list: [ptr::null_mut(); NAMES.len() + 1],
            files: pin_init::zeroed(),
            texts: [
                CString::try_from(kind)?,
                CString::try_from_fmt(fmt!("{maker:04x}:{board:04x}"))?,
                CString::try_from_fmt(fmt!("{:x}", pci.revision_id()))?,
            ],
            _pinned: PhantomPinned,
        };
        let mut boxed = KBox::new(identity, GFP_KERNEL)?;
        let this = &mut *boxed;
        for (index, file) in this.files.iter_mut().enumerate() {
            file.var = this.texts[index].as_char_ptr().cast_mut().cast();
            file.attr.__bindgen_anon_1.show = Some(bindings::device_show_string);
            file.attr.attr.name = NAMES[index].as_char_ptr();
            file.attr.attr.mode = READ_ONLY;
            #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
            {
                file.attr.attr.key = kernel::static_lock_class!().as_ptr();
            }
            this.list[index] = ptr::from_mut(file).cast();
        }
        this.group.__bindgen_anon_2.attrs = this.list.as_mut_ptr();
        // INVARIANT: Just linked, and pinned from here on.
        Ok(boxed.into())
    }

    /// For `device_group`. It is valid for as long as `self` is.
    pub(super) fn as_raw(&self) -> *const bindings::attribute_group {
        &self.group
    }
}
