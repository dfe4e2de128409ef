// SPDX-License-Identifier: MIT
//! Registered memory. Dropping a region is a fence: the card never touches its memory again.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::Arc;

use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use super::{created, Action, Device};
use crate::{sys, DataType, Result};

const WRITABLE: u32 = sys::IBV_ACCESS_LOCAL_WRITE;
const SHARED: u32 = WRITABLE | sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_REMOTE_READ;

/// Memory that a peer may read and write for as long as a connection lasts.
pub struct Exposed {
    start: *mut u8,
    length: usize,
    pub(crate) dtype: DataType,
    _owner: Box<dyn Send>,
}

// SAFETY: Only the card uses the pointer, and the owner is `Send`.
unsafe impl Send for Exposed {}

impl Exposed {
    /// # Safety
    ///
    /// The `length` bytes at `start` must be writable until `owner` is dropped. They may change at
    /// any time until then, so nothing may rely on a reference to them.
    pub unsafe fn new(start: *mut u8, length: usize, owner: impl Send + 'static) -> Self {
        Self {
            start,
            length,
            dtype: DataType::Bytes,
            _owner: Box::new(owner),
        }
    }

    /// Gives the type of its values, so that an operator that would corrupt them is refused. At
    /// first they are plain bytes, which fit everything.
    pub fn with_dtype(mut self, dtype: DataType) -> Self {
        self.dtype = dtype;
        self
    }
}

/// How a peer names a region.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Remote {
    pub address: u64,
    pub length: u64,
    pub key: u32,
    reserved: u32,
}

impl Remote {
    /// For a request, which needs no length.
    pub fn at(address: u64, key: u32) -> Self {
        Self {
            address,
            key,
            ..Self::default()
        }
    }
}

/// Never forgotten in this crate, so it does not outlast the memory that it borrows.
pub struct Region<'a> {
    device: Arc<Device>,
    /// None if it is empty, since the card checks no key for no bytes.
    raw: Option<NonNull<sys::ibv_mr>>,
    remote: Remote,
    local_key: u32,
    _exposed: Option<Exposed>,
    _memory: PhantomData<&'a ()>,
}

// SAFETY: The verbs may be called from any thread.
unsafe impl Send for Region<'_> {}
// SAFETY: A shared reference reaches only fields that never change, and not the memory's owner.
unsafe impl Sync for Region<'_> {}

impl<'a> Region<'a> {
    /// One that may outlast its memory, whose old pages it then keeps pinned.
    ///
    /// # Safety
    ///
    /// Its keys may be used, or given to peers, only for bytes that the card is allowed to access.
    pub unsafe fn detached(device: &Arc<Device>, addresses: Range<usize>) -> Result<Self> {
        // SAFETY: By this function's contract.
        unsafe { Self::new(device, addresses.start as *mut u8, addresses.len(), SHARED) }
    }

    /// # Safety
    ///
    /// The card must be allowed `access` to the memory for as long as the region exists.
    unsafe fn new(
        device: &Arc<Device>,
        start: *mut u8,
        length: usize,
        access: u32,
    ) -> Result<Self> {
        device.process.check()?;
        let register = || {
            // SAFETY: By this function's contract.
            let raw = unsafe {
                device
                    .call
                    .ibv_reg_mr(device.pd.as_ptr(), start.cast(), length, access as i32)
            };
            created(
                raw,
                Action::Register {
                    is_writable: access != 0,
                },
                format_args!("register {length} bytes"),
            )
        };
        let raw = (length != 0).then(register).transpose()?;
        // SAFETY: The region has just been made.
        let (local_key, key) = raw.map_or((0, 0), |raw| unsafe {
            (raw.as_ref().lkey, raw.as_ref().rkey)
        });
        Ok(Self {
            device: device.clone(),
            raw,
            remote: Remote {
                address: start as u64,
                length: length as u64,
                key,
                reserved: 0,
            },
            local_key,
            _exposed: None,
            _memory: PhantomData,
        })
    }

    /// One that the card only reads.
    pub fn source(device: &Arc<Device>, data: &'a [u8]) -> Result<Self> {
        // SAFETY: The memory is borrowed, and the card gets no right to change it.
        unsafe { Self::new(device, data.as_ptr().cast_mut(), data.len(), 0) }
    }

    /// One that READs write to.
    pub fn sink(device: &Arc<Device>, data: &'a mut [u8]) -> Result<Self> {
        // SAFETY: The memory is borrowed exclusively.
        unsafe { Self::new(device, data.as_mut_ptr(), data.len(), WRITABLE) }
    }

    /// One that a peer may read and write.
    pub fn shared(device: &Arc<Device>, data: &'a mut [u8]) -> Result<Self> {
        // SAFETY: The memory is borrowed exclusively.
        unsafe { Self::new(device, data.as_mut_ptr(), data.len(), SHARED) }
    }

    pub fn exposed(device: &Arc<Device>, memory: Exposed) -> Result<Self> {
        // SAFETY: By the contract of `Exposed`, which is dropped after the region.
        let mut region = unsafe { Self::new(device, memory.start, memory.length, SHARED) }?;
        region._exposed = Some(memory);
        Ok(region)
    }

    /// One for atomics that the card writes, and that `owner` holds.
    pub fn atomics<T: Send + Sync + 'static>(
        device: &Arc<Device>,
        owner: &Arc<T>,
        pick: fn(&T) -> &[AtomicU64],
    ) -> Result<Self> {
        let words = pick(owner);
        let (start, length) = (words.as_ptr().cast_mut().cast(), size_of_val(words));
        // SAFETY: Atomics may change at any time, and the region holds their owner.
        unsafe {
            let mut region = Self::new(device, start, length, WRITABLE)?;
            region._exposed = Some(Exposed::new(start, length, owner.clone()));
            Ok(region)
        }
    }

    pub fn remote(&self) -> Remote {
        self.remote
    }

    pub(super) fn as_raw(&self) -> *mut sys::ibv_mr {
        self.raw.map_or(std::ptr::null_mut(), NonNull::as_ptr)
    }

    /// Names a part for a request. The card checks that it is one.
    pub fn part(&self, bytes: Range<usize>) -> sys::ibv_sge {
        sys::ibv_sge {
            addr: self.remote.address + bytes.start as u64,
            length: bytes.len() as u32,
            lkey: self.local_key,
        }
    }

    /// The same for bytes at an address in the region.
    pub fn part_at(&self, address: usize, length: usize) -> sys::ibv_sge {
        let start = address - self.remote.address as usize;
        self.part(start..start + length)
    }

    /// The same for a value that lies in the region.
    pub fn part_of<T>(&self, value: &T) -> sys::ibv_sge {
        self.part_at(std::ptr::from_ref(value) as usize, size_of::<T>())
    }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        if let Some(raw) = self.raw.filter(|_| self.device.process.is_current()) {
            // SAFETY: The region is ours. With no windows this fails only once the card is gone.
            unsafe { self.device.call.ibv_dereg_mr(raw.as_ptr()) };
        }
    }
}
