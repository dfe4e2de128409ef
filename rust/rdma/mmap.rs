// SPDX-License-Identifier: GPL-2.0

//! Pages that a process may map.
//!
//! The core revokes the mappings of BARs when it takes a context away, as when the device is
//! unregistered. Writes to them then go nowhere. A [`SharedPage`] stays mapped, as it last was.
//!
//! # Examples
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::rdma::mmap::{Mappable, Mappings, SharedPage, Target};
//!
//! struct Status(SharedPage);
//!
//! impl Mappable for Status {
//!     fn target(&self) -> Target<'_> {
//!         Target::Memory(&self.0)
//!     }
//! }
//!
//! /// Gives the offset at which the process can map a page that starts with `version`.
//! fn offer(mappings: &Mappings, version: u32) -> Result<u64> {
//!     let status = Arc::new(Status(SharedPage::new()?), GFP_KERNEL)?;
//!     status.0.write(0, &[version]);
//!     mappings.insert(status)
//! }
//! ```

use super::{device, Driver};
use crate::{
    bindings,
    pci::{Bar, Window},
};
use core::ptr::NonNull;
use kernel::{
    error::{from_result, to_result},
    mm::virt::VmaNew,
    new_mutex,
    page::{Page, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{
        atomic::{Atomic, Release},
        Arc, Mutex,
    },
    types::{Opaque, ScopeGuard},
};

/// A page of memory that the driver writes and processes read.
pub struct SharedPage(Page);

impl SharedPage {
    /// A page of zeroes.
    pub fn new() -> Result<Self> {
        Ok(Self(Page::alloc_page(GFP_KERNEL | __GFP_ZERO)?))
    }

    fn words(&self) -> &[Atomic<u32>; PAGE_SIZE / size_of::<u32>()] {
        // SAFETY: A page from `GFP_KERNEL` is in the direct map. This one is initialised, and is
        // written only through these atomics.
        unsafe { &*bindings::page_address(self.0.as_ptr()).cast() }
    }

    /// Sets the words from byte `offset` on, after all earlier writes. What does not fit is lost.
    pub fn write(&self, offset: usize, words: &[u32]) {
        let places = self.words().iter().skip(offset / size_of::<u32>());
        for (place, word) in places.zip(words) {
            place.store(*word, Release);
        }
    }
}

/// What a process finds at a page's offset.
pub enum Target<'a> {
    /// A page of memory, read-only.
    Memory(&'a SharedPage),
    /// The page of a BAR that has this index, uncached.
    Bar(&'a Bar, usize),
    /// The page of a window that has this index, write-combined.
    Window(&'a Window, usize),
}

/// The owner of a page. That of a BAR's page is dropped only when no process has it mapped.
pub trait Mappable: Send + Sync {
    /// The page.
    fn target(&self) -> Target<'_>;
}

#[repr(C)]
struct Entry {
    raw: Opaque<bindings::rdma_user_mmap_entry>,
    owner: Arc<dyn Mappable>,
}

/// The frame number of page `index` of the `size` bytes at `start`.
fn frame(start: u64, size: usize, index: usize) -> Result<c_ulong> {
    if index >= size / PAGE_SIZE {
        return Err(EINVAL);
    }
    Ok(c_ulong::try_from(start >> PAGE_SHIFT)? + index)
}

/// # Invariants
///
/// It holds the first reference to an [`Entry`] of a context that is still open.
struct Inserted(NonNull<bindings::rdma_user_mmap_entry>);

// SAFETY: Any thread may remove an entry, and an `Entry` is `Send`.
unsafe impl Send for Inserted {}

impl Drop for Inserted {
    fn drop(&mut self) {
        // SAFETY: By the invariants. The core calls `mmap_free` once no mapping is left.
        unsafe { bindings::rdma_user_mmap_entry_remove(self.0.as_ptr()) };
    }
}

/// The pages that the process of one context may map, until it closes the context.
///
/// # Invariants
///
/// `context` is valid, and is the one that `inserted` belong to.
#[pin_data]
pub struct Mappings {
    context: *mut bindings::ib_ucontext,
    #[pin]
    inserted: Mutex<KVec<Inserted>>,
}

// SAFETY: A context is tied to no thread.
unsafe impl Send for Mappings {}
// SAFETY: The core locks the context's table of entries.
unsafe impl Sync for Mappings {}

impl Mappings {
    /// # Safety
    ///
    /// `context` must stay valid until the result is dropped.
    pub(super) unsafe fn new(context: *mut bindings::ib_ucontext) -> impl PinInit<Self> {
        pin_init!(Self {
            context,
            inserted <- new_mutex!(KVec::new()),
        })
    }

    /// Offers a page at the lowest free `mmap` offset, which is returned. The first gets zero.
    pub fn insert(&self, owner: Arc<dyn Mappable>) -> Result<u64> {
        let mut inserted = self.inserted.lock();
        inserted.reserve(1, GFP_KERNEL)?;
        let raw = Opaque::zeroed();
        let entry = KBox::new(Entry { raw, owner }, GFP_KERNEL)?;
        let raw = entry.raw.get();
        // SAFETY: The context is valid, and the entry stays in place until `mmap_free`.
        to_result(unsafe { bindings::rdma_user_mmap_entry_insert(self.context, raw, PAGE_SIZE) })?;
        let entry = NonNull::from(KBox::leak(entry)).cast();
        // INVARIANT: Just inserted. The room is reserved, so this cannot fail.
        inserted.push(Inserted(entry), GFP_KERNEL)?;
        // SAFETY: `inserted` holds the entry, whose offset never changes.
        Ok(u64::try_from(unsafe { (*raw).start_pgoff })? << PAGE_SHIFT)
    }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.mmap = Some(mmap::<D>);
    ops.mmap_free = Some(mmap_free);
}

/// # Safety
///
/// Only the core may call this, as `mmap` of a device of `D` whose entries [`Mappings`] inserted.
unsafe extern "C" fn mmap<D: Driver>(
    context: *mut bindings::ib_ucontext,
    raw: *mut bindings::vm_area_struct,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live context and a new area. This checks the area's size.
        let found = unsafe { bindings::rdma_user_mmap_entry_get(context, raw) };
        // SAFETY: The core's entry is the start of an `Entry`, which is now held.
        let entry = unsafe { found.cast::<Entry>().as_ref() }.ok_or(EINVAL)?;
        // SAFETY: This is the reference that was just taken.
        let _put = ScopeGuard::new(|| unsafe { bindings::rdma_user_mmap_entry_put(found) });
        // SAFETY: The area is being set up.
        let (area, protection) = unsafe { (VmaNew::from_raw(raw), (*raw).vm_page_prot) };
        area.try_clear_mayexec().map_err(|_| EPERM)?;
        let (owner, frame, protection) = match entry.owner.target() {
            // Mapped as I/O, RAM would lose its encryption bit and read as ciphertext.
            Target::Memory(page) => {
                area.try_clear_maywrite().map_err(|_| EPERM)?;
                area.set_dontexpand();
                area.set_mixedmap().vm_insert_page(area.start(), &page.0)?;
                return Ok(0);
            }
            Target::Bar(bar, index) => (
                bar.owner,
                frame(bar.start(), bar.size(), index)?,
                // SAFETY: The function only computes.
                unsafe { bindings::pgprot_noncached(protection) },
            ),
            Target::Window(window, index) => (
                window.owner,
                frame(window.start(), window.size(), index)?,
                // SAFETY: So does this one.
                unsafe { bindings::pgprot_writecombine(protection) },
            ),
        };
        // SAFETY: A live context has a live device.
        let device = unsafe { device::shared::<D>((*context).device) };
        // Only the unbind of this device revokes the mapping.
        if owner != device.binding.id() {
            return Err(EINVAL);
        }
        // SAFETY: The frame lies in a BAR of this device, and the mapping holds the entry with its owner.
        to_result(unsafe {
            bindings::rdma_user_mmap_io(context, raw, frame, PAGE_SIZE, protection, found)
        })?;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as its last use of an entry that [`Mappings`] inserted.
unsafe extern "C" fn mmap_free(raw: *mut bindings::rdma_user_mmap_entry) {
    // SAFETY: The core's entry is the start of the box that `insert` leaked.
    drop(unsafe { KBox::from_raw(raw.cast::<Entry>()) });
}
