// SPDX-License-Identifier: GPL-2.0

//! Memory regions.
//!
//! # Examples
//!
//! A driver's [`Operations::map`] collects the pages of a fast registration:
//!
//! ```
//! use kext::rdma::mr::{Mapped, Scatterlist};
//!
//! fn map<'a>(list: Scatterlist<'a>, pages: &mut [u64]) -> Result<Mapped<'a>> {
//!     let mut free = pages.iter_mut();
//!     list.for_each_page(|address| free.next().map(|page| *page = address).ok_or(ENOMEM))
//! }
//! ```

use super::{
    device,
    object::Object,
    pd,
    udata::Udata,
    umem::{Pinner, Range},
    wr::Sge,
    Driver,
};
use crate::{bindings, error::EOPNOTSUPP, log::refuse};
use core::{cell::Cell, marker::PhantomData};
use kernel::{
    error::{from_result, to_result, VTABLE_DEFAULT_ERROR},
    impl_flags,
    prelude::*,
    sync::atomic::Relaxed,
};

impl_flags!(
    /// A set of [`Right`]s.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Access(u32);

    /// What may be done to memory, beyond reading it locally.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Right {
        /// Receives and reads may write it.
        LocalWrite = bindings::ib_access_flags_IB_ACCESS_LOCAL_WRITE,
        /// A peer may write it.
        RemoteWrite = bindings::ib_access_flags_IB_ACCESS_REMOTE_WRITE,
        /// A peer may read it.
        RemoteRead = bindings::ib_access_flags_IB_ACCESS_REMOTE_READ,
        /// A peer may change it atomically.
        RemoteAtomic = bindings::ib_access_flags_IB_ACCESS_REMOTE_ATOMIC,
        /// Windows may be bound to it.
        Bind = bindings::ib_access_flags_IB_ACCESS_MW_BIND,
        /// Its addresses start at zero.
        ZeroBased = bindings::ib_access_flags_IB_ZERO_BASED,
        /// A peer may flush its writes until they are visible.
        FlushGlobal = bindings::ib_access_flags_IB_ACCESS_FLUSH_GLOBAL,
        /// A peer may flush its writes until they are persistent.
        FlushPersistent = bindings::ib_access_flags_IB_ACCESS_FLUSH_PERSISTENT,
    }
);

impl Access {
    /// Drops the bits that are only hints.
    pub(super) fn from_raw(raw: c_int) -> Self {
        Self(raw as u32 & Self::all_bits())
    }
}

/// Memory that a process wants registered.
pub struct Memory<'a> {
    /// Where it is.
    pub range: Range,
    /// The means to pin it.
    pub pinner: Pinner<'a>,
}

/// The scatterlist that a consumer wants a region of fast registration to cover.
pub struct Scatterlist<'a> {
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
    pages: u32,
    visitor: &'a VisitorSlot,
}

/// `ib_sg_to_pages` passes only the region to its callback, so the closure waits in the region.
type Visitor<'a> = &'a mut dyn FnMut(u64) -> Result;
type VisitorSlot = Cell<*mut c_void>;

/// How many entries of a [`Scatterlist`] a region covers. It cannot answer for another list.
pub struct Mapped<'a>(c_int, PhantomData<&'a ()>);

impl<'a> Scatterlist<'a> {
    /// The size of the pages that [`Self::for_each_page`] visits.
    pub fn page_size(&self) -> u32 {
        // SAFETY: The region is valid while it is being mapped.
        unsafe { (*self.mr).page_size }
    }

    /// Calls `visit` with the DMA address of each page, up to a gap or the region's size.
    ///
    /// An error fails the whole mapping. Consumers size their tables for regions that are filled.
    pub fn for_each_page(self, mut visit: impl FnMut(u64) -> Result) -> Result<Mapped<'a>> {
        let (mut room, mut visited) = (0..self.pages, Ok(()));
        let mut visitor: Visitor<'_> = &mut |address| {
            room.next().ok_or(ENOMEM)?;
            visited = visit(address);
            visited
        };
        self.visitor.set((&raw mut visitor).cast());
        // SAFETY: These are the arguments of the running `map_mr_sg`, and the visitor is in place.
        let covered = unsafe {
            bindings::ib_sg_to_pages(
                self.mr,
                self.list,
                self.entries,
                self.offset,
                Some(visit_page),
            )
        };
        visited?;
        to_result(covered).map(|()| Mapped(covered, PhantomData))
    }
}

/// # Safety
///
/// Only `ib_sg_to_pages` may call this, from [`Scatterlist::for_each_page`].
unsafe extern "C" fn visit_page(raw: *mut bindings::ib_mr, address: u64) -> c_int {
    // SAFETY: Every region starts with a `Header`, and its slot points to the caller's visitor.
    let visit = unsafe { &mut *(*raw.cast::<Header>()).visitor.get().cast::<Visitor<'_>>() };
    from_result(|| visit(address).map(|()| 0))
}

/// A work request that makes a mapped region valid.
pub struct FastRegistration<'a, D: Driver> {
    /// The region.
    pub mr: &'a D::Mr,
    /// Its new key.
    pub key: u32,
    /// What it will allow.
    pub access: Access,
    /// The address of its first byte.
    pub iova: u64,
    /// Its length in bytes.
    pub length: u64,
    /// The size of its pages.
    pub page_size: u32,
}

impl<'a, D: Driver> FastRegistration<'a, D> {
    /// # Safety
    ///
    /// `wr` must name a region of a device of `D` that exists, and is not mapped anew, during `'a`.
    pub(super) unsafe fn from_raw(wr: &'a bindings::ib_reg_wr) -> Self {
        // SAFETY: By the safety requirements.
        unsafe {
            Self {
                mr: Slot::<D>::data(wr.mr.cast()),
                key: wr.key,
                access: Access::from_raw(wr.access),
                iova: (*wr.mr).iova,
                length: (*wr.mr).length,
                page_size: (*wr.mr).page_size,
            }
        }
    }
}

/// The driver's data of a memory region.
#[vtable]
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// Registers memory of a process, or of a dma-buf that it has.
    fn register(device: &D, pd: &D::Pd, memory: Memory<'_>, access: Access) -> Result<Self>;

    /// Creates a region of the kernel whose addresses are DMA addresses.
    fn dma(device: &D, pd: &D::Pd, access: Access) -> Result<Self>;

    /// Its key, both local and remote.
    fn key(&self) -> u32;

    /// Prepares for the region to be dropped. This may refuse while a window is bound to it.
    ///
    /// It is called only if the region's domain has windows, so that the core can always clean up
    /// after a process. A region whose registration has failed is dropped without this too.
    fn deregister(&mut self) -> Result {
        Ok(())
    }

    /// Changes a region of a process, but not its key. `None` keeps a property, and so does failure.
    fn reregister(
        &mut self,
        _pd: &D::Pd,
        _memory: Option<Memory<'_>>,
        _access: Option<Access>,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Readies the device for accesses to part of a region. The part is not checked.
    fn prefetch(_device: &D, _pd: &D::Pd, _part: Sge) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Creates an invalid region, for fast registrations of up to `pages` pages.
    fn alloc(_device: &D, _pd: &D::Pd, _pages: u32) -> Result<Self> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Notes the pages for the next fast registration. Must not sleep.
    fn map<'a>(&self, _list: Scatterlist<'a>) -> Result<Mapped<'a>> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// What every region starts with, whatever its driver.
#[repr(C)]
struct Header {
    mr: bindings::ib_mr,
    visitor: VisitorSlot,
    /// How many a fast registration can hold, or zero for another kind of region.
    pages: u32,
}

type Slot<D> = Object<Header, <D as Driver>::Mr>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.reg_user_mr_dmabuf = Some(reg_user_mr_dmabuf::<D>);
    ops.dereg_mr = Some(dereg_mr::<D>);
    if D::Mr::HAS_REREGISTER {
        ops.rereg_user_mr = Some(rereg_user_mr::<D>);
    }
    if D::Mr::HAS_PREFETCH {
        ops.advise_mr = Some(advise_mr::<D>);
    }
    if D::Mr::HAS_ALLOC {
        ops.alloc_mr = Some(alloc_mr::<D>);
        ops.map_mr_sg = Some(map_mr_sg::<D>);
    }
}

fn check_hints<D: Driver>(device: &device::Shared<D>, hints: *mut bindings::ib_dmah) -> Result {
    match hints.is_null() {
        true => Ok(()),
        false => Err(refuse!(device.dev(), EOPNOTSUPP, "dmah is not supported")),
    }
}

/// Allocates the region that `create` returns, as the core expects it or as an error pointer.
fn allocate<D: Driver>(pages: u32, create: impl FnOnce() -> Result<D::Mr>) -> *mut bindings::ib_mr {
    let room = KBox::<Slot<D>>::new_uninit(GFP_KERNEL).map_err(Error::from);
    let allocated = room.and_then(|room| {
        let driver = create()?;
        let mut mr: bindings::ib_mr = pin_init::zeroed();
        (mr.lkey, mr.rkey) = (driver.key(), driver.key());
        let visitor = Cell::new(core::ptr::null_mut());
        Ok(room.write(Slot::<D>::new(Header { mr, visitor, pages }, driver)))
    });
    allocated.map_or_else(Error::to_ptr, |mr| KBox::into_raw(mr).cast())
}

/// # Safety
///
/// Only the core may call this, as `get_dma_mr` of a device of `D`.
unsafe extern "C" fn get_dma_mr<D: Driver>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: The core passes a live domain.
    let (device, pd) = unsafe { pd::data::<D>(pd) };
    allocate::<D>(0, || {
        D::Mr::dma(&device.driver, pd, Access::from_raw(access))
    })
}

/// # Safety
///
/// Only the core may call this, as `alloc_mr` of a device of `D`.
unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    pages: u32,
) -> *mut bindings::ib_mr {
    // SAFETY: The core passes a live domain.
    let (device, pd) = unsafe { pd::data::<D>(pd) };
    allocate::<D>(pages, || {
        if kind != bindings::ib_mr_type_IB_MR_TYPE_MEM_REG {
            return Err(refuse!(
                device.dev(),
                EOPNOTSUPP,
                "mr_type {} is not supported",
                kind
            ));
        }
        device.check_limit("max_num_sg", pages, device.limits.fast_registration_pages)?;
        D::Mr::alloc(&device.driver, pd, pages)
    })
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr` of a device of `D`.
unsafe extern "C" fn reg_user_mr<D: Driver>(
    raw_pd: *mut bindings::ib_pd,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    hints: *mut bindings::ib_dmah,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // The kernel calls this only for on-demand paging.
    if udata.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // SAFETY: The core passes a live domain, and the buffers of the system call that this is in.
    let ((device, pd), pinner, udata) = unsafe {
        (
            pd::data::<D>(raw_pd),
            device::pinner::<D>((*raw_pd).device),
            Udata::new(udata),
        )
    };
    let range = Range {
        dmabuf: None,
        address,
        length,
        iova,
    };
    allocate::<D>(0, || {
        udata.unused()?;
        check_hints(device, hints)?;
        D::Mr::register(
            &device.driver,
            pd,
            Memory { range, pinner },
            Access::from_raw(access),
        )
    })
}

/// # Safety
///
/// Only the core may call this, as `reg_user_mr_dmabuf` of a device of `D`.
unsafe extern "C" fn reg_user_mr_dmabuf<D: Driver>(
    raw_pd: *mut bindings::ib_pd,
    offset: u64,
    length: u64,
    iova: u64,
    fd: c_int,
    access: c_int,
    hints: *mut bindings::ib_dmah,
    _: *mut bindings::uverbs_attr_bundle,
) -> *mut bindings::ib_mr {
    // SAFETY: The core passes a live domain, and calls this only in a system call.
    let ((device, pd), pinner) =
        unsafe { (pd::data::<D>(raw_pd), device::pinner::<D>((*raw_pd).device)) };
    let range = Range {
        dmabuf: Some(fd),
        address: offset,
        length,
        iova,
    };
    allocate::<D>(0, || {
        check_hints(device, hints)?;
        D::Mr::register(
            &device.driver,
            pd,
            Memory { range, pinner },
            Access::from_raw(access),
        )
    })
}

/// Every kind of advice means the same for pinned memory, and is followed before this returns.
///
/// # Safety
///
/// Only the core may call this, as `advise_mr` of a device of `D`.
unsafe extern "C" fn advise_mr<D: Driver>(
    pd: *mut bindings::ib_pd,
    advice: bindings::ib_uverbs_advise_mr_advice,
    _flags: u32,
    list: *mut bindings::ib_sge,
    count: u32,
    _: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core passes a live domain, and its own copy of a list that is not empty.
    let ((device, pd), parts) = unsafe {
        (
            pd::data::<D>(pd),
            core::slice::from_raw_parts(list.cast::<Sge>(), count as usize),
        )
    };
    if advice > bindings::ib_uverbs_advise_mr_advice_IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT {
        return refuse!(device.dev(), EOPNOTSUPP, "advice {} is unknown", advice).to_errno();
    }
    let prefetch = |part: &Sge| D::Mr::prefetch(&device.driver, pd, *part);
    let mut parts = parts.iter().filter(|part| part.length() != 0);
    from_result(|| parts.try_for_each(prefetch).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, as `rereg_user_mr` of a device of `D`.
unsafe extern "C" fn rereg_user_mr<D: Driver>(
    raw: *mut bindings::ib_mr,
    flags: c_int,
    address: u64,
    length: u64,
    iova: u64,
    access: c_int,
    raw_pd: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: The core passes a live domain, and the buffers of the system call that this is in.
    let ((_, pd), pinner, udata) = unsafe {
        (
            pd::data::<D>(raw_pd),
            device::pinner::<D>((*raw_pd).device),
            Udata::new(udata),
        )
    };
    // SAFETY: The core holds the region exclusively, and no work request of the kernel names it.
    let mr = unsafe { (*raw.cast::<Slot<D>>()).data_mut() };
    let changes = |flag| flags as u32 & flag != 0;
    let range = Range {
        dmabuf: None,
        address,
        length,
        iova,
    };
    let memory =
        changes(bindings::ib_mr_rereg_flags_IB_MR_REREG_TRANS).then_some(Memory { range, pinner });
    let access =
        changes(bindings::ib_mr_rereg_flags_IB_MR_REREG_ACCESS).then(|| Access::from_raw(access));
    let changed = udata
        .unused()
        .and_then(|()| mr.reregister(pd, memory, access));
    // Null says that the region was changed in place.
    changed.map_or_else(Error::to_ptr, |()| core::ptr::null_mut())
}

/// # Safety
///
/// Only the core may call this, as `map_mr_sg` of a device of `D`.
unsafe extern "C" fn map_mr_sg<D: Driver>(
    raw: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    let header = raw.cast::<Header>();
    // SAFETY: The consumer passes a live region, which it maps from one thread at a time.
    let (mr, visitor, pages) =
        unsafe { (Slot::<D>::data(header), &(*header).visitor, (*header).pages) };
    let list = Scatterlist {
        mr: raw,
        list,
        entries,
        offset,
        pages,
        visitor,
    };
    from_result(|| Ok(mr.map(list)?.0))
}

/// Whether the core is undoing a registration whose result did not reach the process. It warns if
/// that is refused.
///
/// # Safety
///
/// `mr` must be a live region of a process. Others may use `uobject` for something else.
unsafe fn is_aborted(mr: *const bindings::ib_mr) -> bool {
    // The core passes no reason to a driver.
    assert_linux_series!(
        [(7, 2), (7, 3)],
        "check that only `rdma_alloc_commit_uobject` lists a uobject"
    );
    // SAFETY: By the caller's promise. A region of a process keeps its `uobject`, which joins the
    // file's list when it is committed, and leaves it only after the region is gone.
    unsafe {
        let handle = (*mr).__bindgen_anon_1.uobject;
        !handle.is_null() && bindings::list_empty(&raw const (*handle).list) != 0
    }
}

/// # Safety
///
/// Only the core may call this, as `dereg_mr` of a device of `D`.
unsafe extern "C" fn dereg_mr<D: Driver>(
    raw: *mut bindings::ib_mr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers.
        unsafe { Udata::new(udata) }.unused()?;
        let mr = raw.cast::<Slot<D>>();
        // SAFETY: The core passes a live region, and holds its domain.
        let has_windows = unsafe { pd::windows::<D>((*raw).pd) }.load(Relaxed) != 0;
        // SAFETY: The core passes buffers only with a region of a process.
        if has_windows && !udata.is_null() && !unsafe { is_aborted(raw) } {
            // SAFETY: Nothing else uses a region that is being deregistered.
            unsafe { (*mr).data_mut() }.deregister()?;
        }
        // SAFETY: This is the last use of a region that `allocate` boxed.
        drop(unsafe { KBox::from_raw(mr) });
        Ok(0)
    })
}
