// SPDX-License-Identifier: GPL-2.0

//! Legacy direct cache access: per-CPU tags from a provider that may come and go.
//!
//! C header: [`include/linux/dca.h`](srctree/include/linux/dca.h)
//!
//! # Examples
//!
//! Keeping a tag register up to date.
//!
//! ```
//! use kernel::{cpu::CpuId, sync::Arc};
//! use kext::{
//!     binding::{Binding, Registered},
//!     dca::Requester,
//!     pci::Bar,
//! };
//!
//! const TAG: usize = 0x30;
//!
//! fn steer(binding: &Arc<Binding>, registers: Arc<Bar>, cpu: CpuId) -> Result<Registered> {
//!     let requester = Requester::new(binding)?;
//!     let update = {
//!         let requester = requester.clone();
//!         move || registers.write32(TAG, requester.tag(cpu).map_or(0, u32::from))
//!     };
//!     let registered = requester.register_notifier(update.clone())?;
//!     update();
//!     Ok(registered)
//! }
//! ```

use crate::{
    binding::{Binding, Registered},
    bindings,
};
use kernel::{
    cpu::CpuId,
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
    types::Opaque,
};

/// Without the DCA core there is never a provider, and no call into it is compiled.
const HAS_CORE: bool = cfg!(CONFIG_DCA);

/// A device as a requester of the DCA core.
///
/// # Invariants
///
/// `added` is true exactly while the device is added as a requester.
#[pin_data]
pub struct Requester {
    binding: Arc<Binding>,
    #[pin]
    added: Mutex<bool>,
}

impl Requester {
    /// A requester that no provider serves until [`Requester::register_notifier`] is called.
    pub fn new(binding: &Arc<Binding>) -> Result<Arc<Self>> {
        let requester = pin_init!(Self {
            binding: binding.clone(),
            added <- new_mutex!(false),
        });
        Arc::pin_init(requester, GFP_KERNEL)
    }

    /// Adds the device to a provider whenever there is one, until the result is dropped. `changed`
    /// is called, in process context, after one has come or gone, and not for one already there.
    pub fn register_notifier(
        self: &Arc<Self>,
        changed: impl Fn() + Send + Sync + 'static,
    ) -> Result<Registered> {
        self.binding.register(|_| {
            HAS_CORE
                .then(|| Notifier::new(self.clone(), changed))
                .transpose()
        })
    }

    /// The tag for `cpu`, if a provider serves the device. May sleep.
    pub fn tag(&self, cpu: CpuId) -> Option<u8> {
        let cpu = cpu.as_u32().try_into().ok()?;
        // Without a provider, `dca3_get_tag` returns an errno that looks like a tag.
        let added = self.added.lock();
        let dev = self.binding.raw_device();
        // SAFETY: The device is a valid PCI device.
        (HAS_CORE && *added).then(|| unsafe { bindings::dca3_get_tag(dev, cpu) })
    }

    fn add(&self) {
        let mut added = self.added.lock();
        if HAS_CORE && !*added {
            // SAFETY: This is a valid PCI device, and the `Notifier` removes it before unbind.
            *added = unsafe { bindings::dca_add_requester(self.binding.raw_device()) } == 0;
        }
    }

    fn remove(&self) {
        let mut added = self.added.lock();
        if HAS_CORE && core::mem::take(&mut *added) {
            // SAFETY: The device is a valid PCI device.
            unsafe { bindings::dca_remove_requester(self.binding.raw_device()) };
        }
    }
}

/// What the notifier reaches. `block` comes first, so a pointer to it is a pointer to the whole.
#[repr(C)]
struct Context<F> {
    block: Opaque<bindings::notifier_block>,
    requester: Arc<Requester>,
    changed: F,
}

/// # Invariants
///
/// The context's block is on the DCA notifier chain.
struct Notifier<F>(Pin<KBox<Context<F>>>);

// SAFETY: `F` is `Send`, and any thread may take the block off the chain.
unsafe impl<F: Send> Send for Notifier<F> {}

impl<F: Fn() + Sync> Notifier<F> {
    fn new(requester: Arc<Requester>, changed: F) -> Result<Self> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::notify),
            ..Default::default()
        });
        let context = KBox::pin(
            Context {
                block,
                requester,
                changed,
            },
            GFP_KERNEL,
        )?;
        // SAFETY: The block is pinned, and `drop` takes it off the chain.
        unsafe { bindings::dca_register_notify(core::ptr::from_ref(&*context).cast_mut().cast()) };
        context.requester.add();
        Ok(Self(context))
    }

    /// # Safety
    ///
    /// Only the DCA core may call this, with the block of a `Notifier<F>`.
    unsafe extern "C" fn notify(
        block: *mut bindings::notifier_block,
        event: c_ulong,
        _data: *mut c_void,
    ) -> c_int {
        // SAFETY: Taking the block off the chain waits for this before the context is freed.
        let context = unsafe { &*block.cast::<Context<F>>() };
        match u32::try_from(event) {
            Ok(bindings::DCA_PROVIDER_ADD) => context.requester.add(),
            Ok(bindings::DCA_PROVIDER_REMOVE) => context.requester.remove(),
            _ => {}
        }
        (context.changed)();
        // CAST: It is zero.
        bindings::NOTIFY_DONE as c_int
    }
}

impl<F> Drop for Notifier<F> {
    fn drop(&mut self) {
        // SAFETY: By the invariants, the block is on the chain.
        unsafe { bindings::dca_unregister_notify(self.0.block.get()) };
        self.0.requester.remove();
    }
}
