// SPDX-License-Identifier: GPL-2.0

//! Devices, and their registration.

use super::{
    ah, cq, gid, method::Definition, mmap, mr, mw, object::Object, pd, port, qp,
    revocable::RevocablePtr, srq, ucontext, udata::Udata, umem::Pinner,
};
use crate::{
    binding::{Binding, Registered},
    bindings,
    error::EOPNOTSUPP,
    log::refuse,
    net,
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    device::Device,
    error::{from_result, to_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    str::CString,
    sync::{aref::ARef, Arc},
    types::ScopeGuard,
};

mod identity;
mod limits;

use identity::Identity;
pub use limits::{Feature, Features, Limits, Version};

/// The type of an object that a driver does not have. The device then offers no such object.
pub enum Unsupported {}

/// The driver's data of a device, and the types of the device's objects.
#[vtable]
pub trait Driver: Send + Sync + Sized + 'static {
    /// The version of the interface between the driver and its provider library.
    const ABI_VERSION: u32;
    /// The names of the port's hardware counters.
    const COUNTERS: &'static [&'static CStr] = &[];
    /// The index of the first request in a ring of the kernel.
    const FIRST_INDEX: u32 = 0;

    /// A user context.
    type Context: ucontext::Operations<Self>;
    /// A protection domain.
    type Pd: pd::Operations<Self>;
    /// A completion queue.
    type Cq: cq::Operations<Self>;
    /// A queue pair.
    type Qp: qp::Operations<Self>;
    /// A shared receive queue, or [`Unsupported`].
    type Srq: srq::Operations<Self>;
    /// A memory region.
    type Mr: mr::Operations<Self>;
    /// A memory window, or [`Unsupported`].
    type Mw: mw::Operations<Self>;
    /// An address handle.
    type Ah: ah::Operations<Self>;

    /// What the device can do. This is asked once.
    fn limits(&self) -> Limits;

    /// Enters a GID into the device's table. Never runs twice at once, or beside `delete_gid`.
    fn add_gid(&self, _entry: &gid::Entry) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Removes a GID that `add_gid` entered.
    fn delete_gid(&self, _entry: &gid::Entry) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Whether this device has the counter at `index` of [`Self::COUNTERS`]. This is asked once.
    fn has_counter(&self, _index: usize) -> bool {
        true
    }

    /// Reads one value for each of the counters that it has.
    fn read_counters(&self, _values: &mut [u64]) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Reads the counters that every port has. Any user can cause this call.
    fn standard_counters(&self) -> Result<port::StandardCounters> {
        Err(EOPNOTSUPP)
    }
}

/// The Rust side of a device.
pub(super) struct Shared<D> {
    pub(super) driver: D,
    pub(super) netdev: ARef<net::Device>,
    pub(super) counters: KVec<bindings::rdma_stat_desc>,
    pub(super) limits: Limits,
    method: Definition,
    identity: Pin<KBox<Identity>>,
    pub(super) binding: Arc<Binding>,
}

impl<D> Shared<D> {
    /// The parent device, for logging.
    pub(super) fn dev(&self) -> &Device {
        self.binding.device()
    }

    /// Refuses the `value` of a consumer's `field` if it is above `limit`.
    pub(super) fn check_limit(&self, field: &str, value: u32, limit: u32) -> Result {
        match value <= limit {
            true => Ok(()),
            false => Err(refuse!(
                self.dev(),
                EINVAL,
                "{} {} is above {}",
                field,
                value,
                limit
            )),
        }
    }
}

type Slot<D> = Object<bindings::ib_device, Shared<D>>;

/// # Safety
///
/// `raw` must be a device of `D` whose [`Allocation`] exists during `'a`. That is so in every
/// callback: unregistering waits for them.
pub(super) unsafe fn shared<'a, D: Driver>(raw: *mut bindings::ib_device) -> &'a Shared<D> {
    // SAFETY: By the invariants of `Allocation`.
    unsafe { Slot::<D>::data(raw) }
}

/// # Safety
///
/// As for [`shared`].
pub(super) unsafe fn data<'a, D: Driver>(raw: *mut bindings::ib_device) -> &'a D {
    // SAFETY: Same requirements.
    &unsafe { shared::<D>(raw) }.driver
}

/// # Safety
///
/// The current task must be in a system call on `raw`, a device of `D`, during `'a`.
pub(super) unsafe fn pinner<'a, D: Driver>(raw: *mut bindings::ib_device) -> Pinner<'a> {
    // SAFETY: A device stays registered during a system call on it.
    unsafe { Pinner::new(raw, &shared::<D>(raw).binding) }
}

/// # Invariants
///
/// It owns a device from `_ib_alloc_device` whose Rust side is an initialised [`Shared<D>`].
struct Allocation<D: Driver>(NonNull<bindings::ib_device>, PhantomData<D>);

// SAFETY: Any thread may unregister and free a device, and `D` is `Send`.
unsafe impl<D: Driver> Send for Allocation<D> {}

impl<D: Driver> Allocation<D> {
    fn new(shared: Shared<D>) -> Result<Self> {
        // SAFETY: The size is at least that of an `ib_device`, and `init_net` is always valid.
        let raw =
            unsafe { bindings::_ib_alloc_device(Slot::<D>::SIZE, &raw mut bindings::init_net) };
        let device = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: The device is allocated, and nothing else has it.
        let free = ScopeGuard::new(|| unsafe { bindings::ib_dealloc_device(raw) });
        // SAFETY: The allocation has the right size, and stays until `drop` destroys the Rust side.
        unsafe { Slot::<D>::init(raw, Ok(shared)) }?;
        free.dismiss();
        // INVARIANT: Just initialised.
        Ok(Self(device, PhantomData))
    }

    /// Fills in what the core reads when the device is registered. The table of callbacks is large,
    /// and must be off the stack by then.
    #[inline(never)]
    fn describe(&mut self, parent: *mut bindings::device, limits: &Limits) {
        let mut ops: bindings::ib_device_ops = pin_init::zeroed();
        ops.owner = &raw mut bindings::__this_module;
        ops.driver_id = bindings::rdma_driver_id_RDMA_DRIVER_UNKNOWN;
        ops.uverbs_abi_ver = D::ABI_VERSION;
        ops.set_uverbs_robust_udata(1);
        ops.query_device = Some(query_device::<D>);
        ops.get_dev_fw_str = Some(get_dev_fw_str::<D>);
        ah::install::<D>(&mut ops);
        cq::install::<D>(&mut ops);
        gid::install::<D>(&mut ops);
        mmap::install::<D>(&mut ops);
        mr::install::<D>(&mut ops);
        mw::install::<D>(&mut ops);
        pd::install::<D>(&mut ops);
        port::install::<D>(&mut ops);
        qp::install::<D>(&mut ops);
        srq::install::<D>(&mut ops);
        ucontext::install::<D>(&mut ops);

        // SAFETY: By the type invariant. The Rust side lasts until the device is unregistered.
        let shared = unsafe { shared::<D>(self.0.as_ptr()) };
        let definition = shared.method.as_raw();
        ops.device_group = shared.identity.as_raw();
        // SAFETY: The device is valid, and the core does not use it yet.
        let device = unsafe { self.0.as_mut() };
        device.driver_def = definition;
        device.node_type = bindings::RDMA_NODE_IB_CA as u8;
        device.node_guid = u64::from_ne_bytes(limits.guid);
        device.phys_port_cnt = port::NUMBER;
        device.num_comp_vectors = limits.completion_vectors.get().into();
        let text = limits.description.to_bytes();
        let room = device.node_desc.len() - 1;
        for (to, from) in device.node_desc.iter_mut().zip(text).take(room) {
            *to = *from;
        }
        // SAFETY: Both members of the union start with the `struct device`. The core copies `ops`.
        unsafe {
            (*(&raw mut device.__bindgen_anon_1).cast::<bindings::device>()).parent = parent;
            bindings::ib_set_device_ops(device, &ops);
        }
    }
}

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        let raw = self.0.as_ptr();
        // SAFETY: Both members of the union start with the `struct device`, which is initialised.
        let _allocation = unsafe { Device::get_device((&raw mut (*raw).__bindgen_anon_1).cast()) };
        // SAFETY: The device is ours and not registered. After a failed registration the core may
        // still add GIDs, until `ib_dealloc_device` has waited for that. The memory outlasts it.
        unsafe {
            bindings::ib_dealloc_device(raw);
            Slot::<D>::destroy(raw);
        }
    }
}

/// # Invariants
///
/// The device is registered.
struct Guard<D: Driver> {
    handle: Handle,
    device: Allocation<D>,
}

impl<D: Driver> Drop for Guard<D> {
    fn drop(&mut self) {
        self.handle.0.revoke();
        // SAFETY: The device is registered. This destroys its objects and waits for its callbacks.
        unsafe { bindings::ib_unregister_device(self.device.0.as_ptr()) };
    }
}

/// Reports to the consumers of a device, for as long as it is registered.
#[derive(Clone)]
pub struct Handle(Arc<RevocablePtr<bindings::ib_device>>);

impl Handle {
    /// Tells them that the device has failed. Works in any context.
    pub fn fatal_error(&self) {
        self.0.with(|device| {
            let mut event: bindings::ib_event = pin_init::zeroed();
            event.device = device;
            event.event = bindings::ib_event_type_IB_EVENT_DEVICE_FATAL;
            // SAFETY: The device is registered, and the core copies the event.
            unsafe { bindings::ib_dispatch_event(&event) };
        });
    }
}

/// Keeps a device registered.
///
/// Dropping it takes the device from its consumers, destroys what processes have left, revokes
/// their mappings and then drops the driver's data. That sleeps, and takes RTNL.
pub struct Registration {
    handle: Handle,
    _registered: Registered,
}

impl Registration {
    /// Registers a device whose port is `netdev`. The core puts a number for `%d` in `name`.
    ///
    /// Fails with `EINVAL` if a limit is too low for consumers, such as a zero that they divide by.
    ///
    /// Consumers start to use the device before this returns. RTNL must not be held.
    pub fn new<D: Driver>(
        binding: &Arc<Binding>,
        name: &CStr,
        netdev: ARef<net::Device>,
        driver: D,
    ) -> Result<Self> {
        // The core uses the name as a format.
        let stem = name.to_bytes().strip_suffix(b"%d").ok_or(EINVAL)?;
        if stem.contains(&b'%') {
            return Err(EINVAL);
        }
        let handle = Handle(Arc::pin_init(RevocablePtr::null(), GFP_KERNEL)?);
        let registered = binding.register(|_| {
            let (limits, port) = (driver.limits().checked::<D>()?, netdev.as_raw());
            let mut device = Allocation::new(Shared {
                counters: port::describe_counters(&driver)?,
                driver,
                netdev,
                limits,
                method: Definition::new::<D>()?,
                identity: Identity::new(binding.pci(), limits.kind)?,
                binding: binding.clone(),
            })?;
            device.describe(binding.raw_device(), &limits);
            let raw = device.0.as_ptr();
            // SAFETY: The device is described, and holds `port`. Its parent stays bound for as
            // long as the guard lives.
            unsafe {
                to_result(bindings::ib_device_set_netdev(raw, port, port::NUMBER))?;
                to_result(bindings::ib_register_device(
                    raw,
                    name.as_char_ptr(),
                    binding.raw_device(),
                ))?;
            }
            // SAFETY: The guard revokes the pointer before it frees the device.
            unsafe { handle.0.publish(raw) };
            // INVARIANT: Just registered.
            Ok(Guard {
                handle: handle.clone(),
                device,
            })
        })?;
        Ok(Self {
            handle,
            _registered: registered,
        })
    }

    /// The way to the device's consumers.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

/// # Safety
///
/// Only the core may call this, as `query_device` of a device of `D`.
unsafe extern "C" fn query_device<D: Driver>(
    raw: *mut bindings::ib_device,
    out: *mut bindings::ib_device_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live device, zeroed room for the answer, and this call's buffers.
    let (shared, out, udata) = unsafe { (shared::<D>(raw), &mut *out, Udata::new(udata)) };
    shared.limits.write_to(shared.binding.pci(), out);
    from_result(|| udata.unused().map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, as `get_dev_fw_str` of a device of `D`.
unsafe extern "C" fn get_dev_fw_str<D: Driver>(raw: *mut bindings::ib_device, out: *mut c_char) {
    // SAFETY: The core passes a live device.
    let version = unsafe { shared::<D>(raw) }.limits.firmware;
    let text = CString::try_from_fmt(fmt!(
        "{}.{}.{}",
        version.major,
        version.minor,
        version.patch
    ));
    let text = text.as_deref().unwrap_or(c"").to_bytes_with_nul();
    // SAFETY: `out` has `IB_FW_VERSION_NAME_MAX` bytes, 32, and three `u16`s print as at most 18.
    unsafe { out.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
}
