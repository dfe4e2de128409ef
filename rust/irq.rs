// SPDX-License-Identifier: GPL-2.0

//! MSI-X vectors with names, affinity hints and affinity notifiers.
//!
//! C header: [`include/linux/interrupt.h`](srctree/include/linux/interrupt.h)
//!
//! # Examples
//!
//! A vector for each queue, each on a CPU of its own.
//!
//! ```
//! use kernel::{str::CString, sync::Arc};
//! use kext::{
//!     binding::{Binding, Registered},
//!     irq,
//!     net::napi::Trigger,
//! };
//!
//! struct Queue(Trigger);
//!
//! impl irq::Handler for Queue {
//!     fn interrupt(&self) {
//!         self.0.schedule();
//!     }
//! }
//!
//! fn request(binding: &Arc<Binding>, queues: &[Trigger]) -> Result<Registered> {
//!     let count = queues.len().try_into()?;
//!     irq::request_msix(binding, count, count, |index, _irq| {
//!         Ok(irq::Request {
//!             name: CString::try_from_fmt(fmt!("example-{index}"))?,
//!             cpu: irq::spread(binding, index)?,
//!             handler: Queue(queues.get(index as usize).ok_or(EINVAL)?.clone()),
//!         })
//!     })
//! }
//! ```

use crate::binding::{Binding, Registered};
use core::ptr;
use kernel::{
    bindings,
    cpu::CpuId,
    error::to_result,
    prelude::*,
    str::CString,
    sync::{rcu, Arc},
    types::Opaque,
};

/// The number of CPUs that are online now.
pub fn online_cpus() -> u32 {
    // SAFETY: It only reads a counter.
    unsafe { crate::bindings::num_online_cpus() }
}

/// The CPU for the device's `index`th queue: those of its NUMA node first, then round again.
pub fn spread(binding: &Binding, index: u32) -> Result<CpuId> {
    // SAFETY: Any index is allowed, and the node is the device's.
    let cpu = unsafe { crate::bindings::cpumask_local_spread(index, binding.numa_node()) };
    CpuId::from_u32(cpu).ok_or(ENODEV)
}

/// The CPU that takes the next interrupt on `irq`, if there is such a one. Works in any context.
///
/// This changes without [`Handler::affinity_changed`] when a CPU goes offline, and at the interrupt
/// that a move may have to wait for.
pub fn effective_cpu(irq: u32) -> Option<CpuId> {
    let _descriptor_stays = rcu::read_lock();
    // SAFETY: Any number may be looked up. A descriptor and its masks are freed through RCU.
    let cpu = unsafe {
        let effective = crate::bindings::irq_get_effective_affinity_mask(irq);
        if effective.is_null() {
            return None;
        }
        crate::bindings::cpumask_first_and(effective, &raw const bindings::__cpu_online_mask)
    };
    CpuId::from_u32(cpu)
}

/// Serves one vector.
pub trait Handler: Send + Sync + 'static {
    /// The vector fired. Runs in hard interrupt context, never twice at once.
    fn interrupt(&self);

    /// The vector was given another affinity, so [`effective_cpu`] may have changed. Runs in
    /// process context.
    fn affinity_changed(&self) {}
}

/// What a vector is requested with.
pub struct Request<H> {
    /// The name in `/proc/interrupts`.
    pub name: CString,
    /// The first affinity, and the hint for `irqbalance`.
    pub cpu: CpuId,
    /// What serves it.
    pub handler: H,
}

/// Allocates from `min` to `max` MSI-X vectors, as many as the platform gives, and requests each
/// with what `request` returns for its index and Linux interrupt number.
///
/// Dropping the result waits for running handlers and frees the vectors.
pub fn request_msix<H: Handler>(
    binding: &Arc<Binding>,
    min: u32,
    max: u32,
    mut request: impl FnMut(u32, u32) -> Result<Request<H>>,
) -> Result<Registered> {
    binding.register(|_| {
        let pdev = binding.raw_pci();
        let config = binding.lock_config();
        // SAFETY: The device is bound. The call fails if it has vectors already.
        let count =
            unsafe { bindings::pci_alloc_irq_vectors(pdev, min, max, bindings::PCI_IRQ_MSIX) };
        drop(config);
        to_result(count)?;
        let mut vectors = Vectors {
            binding: binding.clone(),
            lines: KVec::new(),
        };
        for index in 0..count.unsigned_abs() {
            // SAFETY: The device is valid.
            let irq = unsafe { bindings::pci_irq_vector(pdev, index) };
            to_result(irq)?;
            let irq = irq.unsigned_abs();
            // SAFETY: `irq` is one of the vectors, which are freed only after `lines` is cleared.
            let line = unsafe { Line::request(irq, request(index, irq)?) }?;
            vectors.lines.push(line, GFP_KERNEL)?;
        }
        Ok(vectors)
    })
}

/// # Invariants
///
/// The device is bound and has vectors, and `lines` are all the requests made on them.
struct Vectors<H: Handler> {
    binding: Arc<Binding>,
    lines: KVec<Line<H>>,
}

impl<H: Handler> Drop for Vectors<H> {
    fn drop(&mut self) {
        self.lines.clear();
        let _config = self.binding.lock_config();
        // SAFETY: By the invariants, and no vector is requested any more.
        unsafe { bindings::pci_free_irq_vectors(self.binding.raw_pci()) }
    }
}

/// What the C callbacks of a vector reach. `notify` comes first, so a pointer to it is a pointer
/// to the whole.
#[repr(C)]
struct Context<H> {
    notify: Opaque<bindings::irq_affinity_notify>,
    name: CString,
    handler: H,
}

/// # Invariants
///
/// `irq` is requested, with `context` as its cookie.
struct Line<H: Handler> {
    irq: u32,
    context: Pin<KBox<Context<H>>>,
}

// SAFETY: The handler is `Send`, and any thread may free an interrupt.
unsafe impl<H: Handler> Send for Line<H> {}

impl<H: Handler> Line<H> {
    /// # Safety
    ///
    /// `irq` must stay allocated until the result is dropped, which must happen.
    unsafe fn request(irq: u32, request: Request<H>) -> Result<Self> {
        let notify = Opaque::new(bindings::irq_affinity_notify {
            notify: Some(Self::notify),
            release: Some(Self::release),
            ..Default::default()
        });
        let Request { name, cpu, handler } = request;
        let context = KBox::pin(
            Context {
                notify,
                name,
                handler,
            },
            GFP_KERNEL,
        )?;
        let cookie = ptr::from_ref(&*context).cast_mut();
        let name = context.name.as_char_ptr();
        // A vector that is not requested yet starts on its CPU, where a later move could have to
        // wait for an interrupt. One that cannot be placed still works.
        // SAFETY: A CPU's mask is static.
        unsafe {
            let mask = crate::bindings::cpumask_of(cpu.as_u32());
            bindings::__irq_apply_affinity_hint(irq, mask, true);
        }
        // SAFETY: The cookie and the name are pinned, and outlive the request.
        to_result(unsafe {
            bindings::request_irq(irq, Some(Self::interrupt), 0, name, cookie.cast())
        })
        .inspect_err(|_| clear_hint(irq))?;
        let line = Self { irq, context };

        // SAFETY: The notifier is pinned, and `drop` removes it.
        to_result(unsafe { bindings::irq_set_affinity_notifier(irq, cookie.cast()) })?;
        Ok(line)
    }

    /// # Safety
    ///
    /// Only the interrupt core may call this, with the cookie of a `Line`.
    unsafe extern "C" fn interrupt(_irq: c_int, cookie: *mut c_void) -> bindings::irqreturn_t {
        // SAFETY: `free_irq` waits for this before the context is freed.
        unsafe { &*cookie.cast::<Context<H>>() }.handler.interrupt();
        crate::series::IRQ_HANDLED
    }

    /// # Safety
    ///
    /// Only the interrupt core may call this, with the notifier of a `Line`.
    unsafe extern "C" fn notify(
        notify: *mut bindings::irq_affinity_notify,
        _mask: *const bindings::cpumask,
    ) {
        // SAFETY: Removing the notifier waits for this, before the context is freed.
        let context = unsafe { &*notify.cast::<Context<H>>() };
        context.handler.affinity_changed();
    }

    /// The `Line` owns the notifier, so its last C reference has nothing to free.
    extern "C" fn release(_: *mut bindings::kref) {}
}

fn clear_hint(irq: u32) {
    // SAFETY: Any number may be looked up, and no mask is stored.
    unsafe { bindings::__irq_apply_affinity_hint(irq, ptr::null(), false) };
}

impl<H: Handler> Drop for Line<H> {
    fn drop(&mut self) {
        let cookie = ptr::from_ref(&*self.context).cast_mut();
        // SAFETY: By the invariants. Each call waits for the callback that it removes.
        unsafe {
            bindings::irq_set_affinity_notifier(self.irq, ptr::null_mut());
            clear_hint(self.irq);
            bindings::free_irq(self.irq, cookie.cast());
        }
    }
}
