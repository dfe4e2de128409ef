// SPDX-License-Identifier: MIT
//! Rings (§4.2). The process allocates them, and the driver pins them for the card.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::{fence, Ordering};
use std::sync::Arc;

use scenic_abi::cqe::{Cqe, CqeExtension, ExtendedCqe};
use scenic_abi::encode::{Encoder, Entry, WorkQueue};
use scenic_abi::ring::{stamp, Geometry};
use scenic_abi::uverbs::UserRing;
use scenic_abi::PAGE_SIZE;

use super::device::Block;
use super::mapping::Mapping;
use crate::error::{Result, EINVAL};

/// An application's own source of ring memory.
///
/// # Safety
///
/// Memory from `allocate` must be page-aligned, and the caller's alone until it calls `free`.
pub unsafe trait Allocator: Send + Sync {
    /// Gives `None` to leave this ring to the provider.
    fn allocate(&self, size: usize) -> Result<Option<NonNull<u8>>>;

    /// # Safety
    ///
    /// `memory` must come from `allocate`, and is not used again.
    unsafe fn free(&self, memory: NonNull<u8>);

    /// The descriptor and the offset by which the driver is to pin a ring, if not by its address.
    fn place_in_dmabuf(&self, _ring: *mut u8) -> Option<(c_int, u64)> {
        None
    }
}

/// `struct scenicdv_ring`.
#[repr(C)]
pub struct DvRing {
    entries: *mut u8,
    doorbell: *mut u32,
    depth: u32,
    stride: u32,
    next: u32,
}

impl DvRing {
    pub const NONE: Self = Self {
        entries: ptr::null_mut(),
        doorbell: ptr::null_mut(),
        depth: 0,
        stride: 0,
        next: 0,
    };
}

/// Where rings come from. Each ring holds its heap, so the count tells whether any is left.
#[derive(Default)]
pub struct Heap(pub Option<Box<dyn Allocator>>);

/// A zeroed ring.
struct Ring {
    base: *mut u8,
    geometry: Geometry,
    heap: Arc<Heap>,
    /// `None` if the memory is the allocator's.
    mapping: Option<Mapping>,
}

// SAFETY: The ring owns its memory. The types around it say who may access which entry.
unsafe impl Send for Ring {}
// SAFETY: As above.
unsafe impl Sync for Ring {}

impl Ring {
    fn new(heap: &Arc<Heap>, geometry: Geometry) -> Result<Self> {
        let size = geometry.pages() * PAGE_SIZE;
        let custom = heap
            .0
            .as_ref()
            .map_or(Ok(None), |custom| custom.allocate(size))?;
        let (base, mapping) = if let Some(memory) = custom {
            // SAFETY: The allocator has just given us `size` bytes.
            unsafe { memory.write_bytes(0, size) };
            (memory.as_ptr(), None)
        } else {
            let mapping = Mapping::anonymous(size)?;
            (mapping.base(), Some(mapping))
        };
        Ok(Self {
            base,
            geometry,
            heap: heap.clone(),
            mapping,
        })
    }

    fn describe(&self) -> UserRing {
        let custom = self.heap.0.as_ref();
        match custom.and_then(|custom| custom.place_in_dmabuf(self.base)) {
            Some((dmabuf, offset)) => UserRing::in_dmabuf(dmabuf, offset, self.geometry),
            None => UserRing::new(self.base as u64, self.geometry),
        }
    }

    fn expose(&self, doorbell: *mut u32, next: u32) -> DvRing {
        DvRing {
            entries: self.base,
            doorbell,
            depth: self.geometry.depth(),
            stride: self.geometry.stride() as u32,
            next,
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if let (None, Some(custom), Some(base)) =
            (&self.mapping, &self.heap.0, NonNull::new(self.base))
        {
            // SAFETY: Without a mapping, the memory came from this allocator.
            unsafe { custom.free(base) };
        }
    }
}

/// A ring of WQEs, which the card only reads.
pub struct WqeRing {
    ring: Ring,
    shape: WorkQueue,
}

pub type WqeEncoder<'a> = Encoder<'a, WqeSlot<'a>>;

impl WqeRing {
    pub fn new(heap: &Arc<Heap>, shape: WorkQueue) -> Result<Self> {
        Ok(Self {
            ring: Ring::new(heap, shape.geometry())?,
            shape,
        })
    }

    pub fn describe(&self) -> UserRing {
        self.ring.describe()
    }

    pub fn shape(&self) -> &WorkQueue {
        &self.shape
    }

    pub fn expose(&self, doorbell: *mut u32, next: u32) -> DvRing {
        self.ring.expose(doorbell, next)
    }

    #[inline]
    fn entry(&self, index: u32) -> *mut u8 {
        self.ring
            .base
            .wrapping_add(self.shape.geometry().offset(index))
    }

    /// The first block of entry `index`. Its place is worked out once for all that is done with it.
    #[inline]
    pub fn first_block(&mut self, index: u32) -> FirstBlock<'_> {
        FirstBlock(WqeSlot(self.entry(index), PhantomData))
    }

    /// Starts a WQE. The exclusive borrow makes the encoder the ring's only writer.
    #[inline]
    pub fn encoder(&mut self, index: u32) -> WqeEncoder<'_> {
        Encoder::new(&self.shape, WqeSlot(self.entry(index), PhantomData))
    }
}

/// The start of an entry of a [`WqeRing`]. Every entry is one aligned block at least.
pub struct FirstBlock<'a>(WqeSlot<'a>);

impl FirstBlock<'_> {
    /// Starts a send of a connected QP that needs no more than this block.
    #[inline]
    pub fn encoder(&mut self) -> WqeEncoder<'_> {
        Encoder::new(
            &WorkQueue::SMALLEST_CONNECTED,
            WqeSlot(self.0 .0, PhantomData),
        )
    }

    #[inline]
    pub fn read(&self) -> Block {
        // SAFETY: The block lies in the ring, is aligned, and is initialised.
        unsafe { self.0 .0.cast::<Block>().read() }
    }
}

/// An entry of a [`WqeRing`]. It is written only by an encoder whose shape fits the ring's.
pub struct WqeSlot<'a>(*mut u8, PhantomData<&'a mut WqeRing>);

impl Entry for WqeSlot<'_> {
    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: The encoder stays within the stride, and no reference points into the ring.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.0.add(offset), bytes.len()) };
    }
}

/// A ring of CQEs (§6.2), each of which may follow an extension with its time stamp (§6.5).
pub struct CqeRing {
    ring: Ring,
    /// The CQE at position 0.
    first: *mut Cqe,
}

// SAFETY: The pointer is into the ring.
unsafe impl Send for CqeRing {}

impl CqeRing {
    pub fn new(heap: &Arc<Heap>, entries: u32, has_timestamps: bool) -> Result<Self> {
        let geometry = match has_timestamps {
            true => ExtendedCqe::ring(entries),
            false => Cqe::ring(entries),
        };
        let ring = Ring::new(heap, geometry.ok_or(EINVAL)?)?;
        let extension = ring.geometry.stride() - size_of::<Cqe>();
        Ok(Self {
            first: ring.base.wrapping_add(extension).cast(),
            ring,
        })
    }

    /// An empty ring of the same kind, from the same heap.
    pub fn sibling(&self) -> impl FnOnce(u32) -> Result<Self> + use<> {
        let (heap, has_timestamps) = (self.ring.heap.clone(), self.has_timestamps());
        move |entries| Self::new(&heap, entries, has_timestamps)
    }

    #[inline]
    fn has_timestamps(&self) -> bool {
        self.first.cast() != self.ring.base
    }

    pub fn describe(&self) -> UserRing {
        self.ring.describe()
    }

    pub fn expose(&self, doorbell: *mut u32, next: u32) -> DvRing {
        DvRing {
            entries: self.first.cast(),
            ..self.ring.expose(doorbell, next)
        }
    }

    pub fn depth(&self) -> u32 {
        self.ring.geometry.depth()
    }

    #[inline]
    fn entry(&self, index: u32) -> *mut Cqe {
        crate::visits::count();
        // SAFETY: A position is below the depth, and the ring has that many entries.
        unsafe { self.first.byte_add(self.ring.geometry.offset(index)) }
    }

    /// The extension of entry `index`, if there are any.
    #[inline]
    fn extension(&self, index: u32) -> Option<*mut CqeExtension> {
        let start = self
            .ring
            .base
            .wrapping_add(self.ring.geometry.offset(index));
        self.has_timestamps().then_some(start.cast())
    }

    /// The time stamp of an entry that [`Self::get`] has found, or zero.
    #[inline]
    pub fn timestamp(&self, index: u32) -> u64 {
        // SAFETY: The extension lies in the ring, is aligned, and was written before its entry.
        let read = |extension: *mut CqeExtension| unsafe { (*extension).timestamp };
        self.extension(index).map_or(0, read)
    }

    /// Entry `index` with its time stamp, if the card has written it.
    pub fn copy(&self, index: u32) -> Option<(Cqe, u64)> {
        Some((*self.get(index)?, self.timestamp(index)))
    }

    /// Entry `index`, if the card has written it.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&Cqe> {
        let entry = self.entry(index);
        // SAFETY: The entry lies in the ring, and is aligned.
        if unsafe { (&raw const (*entry).stamp).read_volatile() } != stamp(index) {
            return None;
        }
        fence(Ordering::Acquire);
        // SAFETY: As above, and any bytes are a `Cqe`. The card writes the stamp last, and then
        // leaves the entry alone until the ring's owner reports it consumed.
        Some(unsafe { &*entry })
    }

    /// Makes `cqe` entry `index`, which the card must be past.
    pub fn set(&mut self, index: u32, (cqe, timestamp): (Cqe, u64)) {
        // SAFETY: The entry and its extension lie in the ring, and are aligned.
        unsafe {
            if let Some(extension) = self.extension(index) {
                (*extension).timestamp = timestamp;
            }
            self.entry(index).write_volatile(Cqe {
                stamp: stamp(index),
                ..cqe
            })
        };
    }
}
