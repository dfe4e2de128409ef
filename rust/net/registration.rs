// SPDX-License-Identifier: GPL-2.0

//! Creating an interface, and taking it away again.

use super::{
    channel, driver, stats, timestamp, xdp, Device, Driver, Features, Interface, Locked, MacAddress,
};
use crate::{
    binding::{Binding, Registered},
    bindings,
};
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{aref::ARef, Arc},
    time::{delay::fsleep, Delta},
};

const REFERENCE_POLL_INTERVAL: Delta = Delta::from_millis(10);

/// What an interface is, as it is registered.
pub struct Config {
    /// Its factory address. With all zeroes it has none, and gets a random one.
    pub address: MacAddress,
    /// The most queue pairs that it can ever have.
    pub max_queues: u16,
    /// The most transmit queues that it can have beyond those of the pairs.
    pub max_extra_queues: u16,
    /// The queue pairs that it starts with.
    pub queues: u16,
    /// Its largest MTU.
    pub max_mtu: u32,
    /// The largest TCP packet that it segments, in bytes.
    pub max_segmentation_size: u32,
    /// The features that a user may switch, which all start on.
    pub features: Features,
    /// Those of them that also work for a VLAN or a tunnel on top of it.
    pub stacked_features: Features,
    /// How many of its driver's ethtool counters it lacks, from the last one back.
    pub absent_counters: usize,
    /// The index of the PTP clock with which its hardware stamps frames, if it does.
    pub clock: Option<c_int>,
}

/// What the private area of a `struct net_device` points to.
#[pin_data]
pub(super) struct Private<T: Driver> {
    #[pin]
    pub(super) channels: channel::Set<T>,
    #[pin]
    pub(super) driver: T,
    ethtool_ops: bindings::ethtool_ops,
    metadata_ops: bindings::xdp_metadata_ops,
    pub(super) timestamps: timestamp::Settings,
    /// As in [`Config`]. It never changes, since the core sizes buffers by it.
    pub(super) absent_counters: usize,
}

/// A `struct net_device` with its driver's data.
///
/// # Invariants
///
/// `dev` is allocated, and its private area points to `private`.
struct Guard<T: Driver> {
    dev: NonNull<bindings::net_device>,
    private: Pin<KBox<Private<T>>>,
    registered: bool,
}

// SAFETY: The device may be unregistered on any thread. `T` and its channels are `Send`.
unsafe impl<T: Driver> Send for Guard<T> {}

impl<T: Driver> Guard<T> {
    fn allocate(config: &Config, driver: impl PinInit<T, Error>) -> Result<Self> {
        let rx_queues = u32::from(config.max_queues);
        let tx_queues = rx_queues + u32::from(config.max_extra_queues);
        let mut private = KBox::try_pin_init(
            try_pin_init!(Private {
                channels <- channel::Set::new(tx_queues),
                driver <- driver,
                ethtool_ops: pin_init::zeroed(),
                metadata_ops: xdp::Metadata::ops(config),
                timestamps: timestamp::Settings::new(config.clock),
                absent_counters: config.absent_counters,
            }),
            GFP_KERNEL,
        )?;
        let ethtool_ops = private.driver.ethtool_ops().into_raw(&private.driver);
        *private.as_mut().project().ethtool_ops = ethtool_ops;
        let private_size = size_of::<*const Private<T>>() as c_int;
        // SAFETY: The function checks its arguments.
        let dev = unsafe { bindings::alloc_etherdev_mqs(private_size, tx_queues, rx_queues) };
        let dev = NonNull::new(dev).ok_or(ENOMEM)?;
        // SAFETY: The private area has room for the pointer.
        unsafe { Interface::<T>::private_slot(dev.as_ptr()).write(&*private) };
        Ok(Self {
            dev,
            private,
            registered: false,
        })
    }

    fn set_up(&mut self, parent: *mut bindings::device, config: &Config) {
        // SAFETY: Nothing else knows the device yet.
        let dev = unsafe { self.dev.as_mut() };
        dev.dev.parent = parent;
        dev.netdev_ops = driver::Callbacks::<T>::OPS;
        dev.stat_ops = stats::Callbacks::<T>::OPS;
        dev.ethtool_ops = &self.private.ethtool_ops;
        if let Some(ops) = self.private.driver.dcb_ops() {
            ops.install(dev);
        }
        dev.max_mtu = config.max_mtu;
        dev.mtu = dev.mtu.min(config.max_mtu);
        dev.hw_features = config.features.0;
        dev.features = (config.features | Features::HIGH_DMA).0;
        dev.vlan_features = (config.stacked_features | Features::HIGH_DMA).0;
        dev.hw_enc_features = dev.vlan_features;
        dev.gso_partial_features = config.features.0 & bindings::NET_FEATURES_TUNNELS;
        if T::HAS_SET_XDP {
            dev.xdp_features = bindings::NET_XDP_FEATURES;
            dev.xdp_metadata_ops = &self.private.metadata_ops;
        }
        dev.request_ops_lock = true;
        if let Some(ops) = T::RESTART {
            dev.queue_mgmt_ops = ops.table;
            if T::HAS_SET_XDP {
                dev.xdp_features |= bindings::netdev_xdp_act_NETDEV_XDP_ACT_XSK_ZEROCOPY;
            }
        }
        if let Some(split) = self.private.driver.header_split() {
            // SAFETY: An allocated device has its configuration.
            unsafe { (*dev.cfg).hds_thresh = split };
        }
        // SAFETY: The device is valid, and the address has the length that it expects.
        unsafe {
            if T::HAS_SET_RX_MODE {
                bindings::netdev_add_priv_flags(dev, bindings::netdev_priv_flags_IFF_UNICAST_FLT);
            }
            if T::HAS_SET_ADDRESS {
                bindings::netdev_add_priv_flags(
                    dev,
                    bindings::netdev_priv_flags_IFF_LIVE_ADDR_CHANGE,
                );
            }
            if config.address == MacAddress::default() {
                bindings::eth_hw_addr_random(dev);
            } else {
                bindings::eth_hw_addr_set(dev, config.address.as_ptr());
            }
            bindings::netif_set_tso_max_size(dev, config.max_segmentation_size);
            bindings::netif_carrier_off(dev);
        }
    }

    fn register(&mut self, queues: u32) -> Result<ARef<Device>> {
        let dev = self.dev.as_ptr();
        // SAFETY: The device is set up, and not registered.
        unsafe {
            to_result(bindings::netif_set_real_num_queues(dev, queues, queues))?;
            to_result(bindings::register_netdev(dev))?;
        }
        self.registered = true;
        // SAFETY: The device belongs to this guard.
        let dev: &Device = unsafe { Interface::<T>::from_raw(dev) };
        dev.set_default_xps(0);
        Ok(dev.into())
    }
}

impl<T: Driver> Drop for Guard<T> {
    fn drop(&mut self) {
        let dev = self.dev.as_ptr();
        if self.registered {
            // SAFETY: The device is registered. This closes it and waits for every reference.
            unsafe { bindings::unregister_netdev(dev) };
        }
        // A failed registration waits for nobody, though a callback may have taken a reference.
        // SAFETY: The device is valid.
        while unsafe { bindings::netdev_refcnt_read(dev) } > 1 {
            fsleep(REFERENCE_POLL_INTERVAL);
        }
        // SAFETY: Nothing refers to the device any more, and no callback can run.
        unsafe { bindings::free_netdev(dev) };
    }
}

/// A registered interface. Dropping it unregisters the interface, then drops the driver's data.
///
/// That waits for every `ARef<Device>`, so the driver's data must hold none while the interface is
/// down.
pub struct Registration<T: Driver> {
    // Dropped first, or unregistering would wait for it.
    dev: ARef<Device>,
    _registered: Registered,
    _driver: PhantomData<T>,
}

impl<T: Driver> Registration<T> {
    /// Registers an interface, without a carrier. Its callbacks may run before this returns.
    pub fn new(
        binding: &Arc<Binding>,
        config: &Config,
        driver: impl PinInit<T, Error>,
    ) -> Result<Self> {
        let mut dev = None;
        let registered = binding.register(|_| {
            let mut guard = Guard::allocate(config, driver)?;
            guard.set_up(binding.raw_device(), config);
            dev = Some(guard.register(config.queues.into())?);
            Ok(guard)
        })?;
        Ok(Self {
            dev: dev.ok_or(ENODEV)?,
            _registered: registered,
            _driver: PhantomData,
        })
    }

    /// Takes the RTNL and the instance lock, and runs `f` under them.
    pub fn with_rtnl<R>(&self, f: impl FnOnce(&Locked<T>) -> R) -> R {
        // SAFETY: The lock is released below.
        unsafe { bindings::rtnl_lock() };
        // SAFETY: The device is this registration's, and the RTNL is held while `f` runs.
        let result = unsafe { Locked::with_lock(self.dev.as_raw(), f) };
        // SAFETY: The lock was taken above.
        unsafe { bindings::rtnl_unlock() };
        result
    }

    /// Takes the interface out of service for a reset, through [`Driver::stop`]. The driver must
    /// allow that call at any time.
    pub fn pause(&self) {
        self.with_rtnl(|dev| {
            dev.set_present(false);
            dev.driver().stop(dev);
        });
    }

    /// Undoes [`Registration::pause`], through [`Driver::open`] if the interface is up.
    pub fn resume(&self) -> Result {
        self.with_rtnl(|dev| {
            // A reset by the administrator can come between a bus error's pause and its resume.
            dev.driver().stop(dev);
            let started = match dev.is_running() {
                true => dev.driver().open(dev),
                false => Ok(()),
            };
            // Even after a failure, so that the administrator can try again.
            dev.set_present(true);
            started
        })
    }
}

impl<T: Driver> Deref for Registration<T> {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.dev
    }
}
