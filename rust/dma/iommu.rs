// SPDX-License-Identifier: GPL-2.0

//! Whether an IOMMU confines a device, and the administrator's consent to do without one.
//!
//! C headers: [`include/linux/iommu.h`](srctree/include/linux/iommu.h) and
//! [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use crate::binding::Binding;
use kernel::{
    bindings,
    prelude::*,
    str::as_char_ptr_in_const_context,
    sync::atomic::{Atomic, Relaxed},
};

/// Whether the device can reach only the memory that has been mapped for it. That is not so
/// without an IOMMU, nor with one that passes its addresses through.
pub fn is_translated(binding: &Binding) -> Result<bool> {
    // SAFETY: The device is bound, as the helper demands.
    binding.with_bound(|_| unsafe { crate::bindings::device_has_dma_domain(binding.raw_device()) })
}

/// The value of the parameter that [`allow_unsafe_dma!`](crate::allow_unsafe_dma) declares.
#[repr(transparent)]
pub struct Consent(Atomic<bool>);

impl Consent {
    #[doc(hidden)]
    pub const fn withheld() -> Self {
        Self(Atomic::new(false))
    }

    /// Whether the parameter is set at this moment.
    pub fn is_given(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// The entry in the module's table of parameters.
#[doc(hidden)]
#[repr(transparent)]
pub struct ConsentParameter(bindings::kernel_param);

// SAFETY: Nothing changes the entry, and it offers no access to what it points to.
unsafe impl Sync for ConsentParameter {}

impl ConsentParameter {
    pub const fn new(consent: &'static Consent) -> Self {
        Self(bindings::kernel_param {
            name: as_char_ptr_in_const_context(c"allow_unsafe_dma"),
            mod_: &raw mut bindings::__this_module,
            // These store a whole `bool` at `arg`, which is what a `Consent` is.
            ops: &raw const bindings::param_ops_bool,
            perm: 0o644,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: core::ptr::from_ref(consent).cast_mut().cast(),
            },
        })
    }
}

/// Gives the module the parameter `allow_unsafe_dma`, as a static [`Consent`] of this name.
///
/// Root can also set it in sysfs, which the parameters of `module!` do not allow.
///
/// # Examples
///
/// ```
/// use kext::{binding::Binding, dma};
///
/// kext::allow_unsafe_dma!(UNSAFE_DMA);
///
/// fn may_bind(binding: &Binding) -> Result<bool> {
///     Ok(dma::is_translated(binding)? || UNSAFE_DMA.is_given())
/// }
/// ```
#[macro_export]
macro_rules! allow_unsafe_dma {
    ($name:ident) => {
        static $name: $crate::dma::Consent = $crate::dma::Consent::withheld();

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAMETER: $crate::dma::ConsentParameter =
                $crate::dma::ConsentParameter::new(&$name);

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static INFORMATION: [u8; 109] = *b"parmtype=allow_unsafe_dma:bool\0\
                parm=allow_unsafe_dma:Bind even without a translating IOMMU (default: refuse)\0";
        };
    };
}
