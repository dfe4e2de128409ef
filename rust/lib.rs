// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions that the `kernel` crate lacks. Nothing here knows a particular device.
//!
//! Start at [`binding`]: everything that the kernel can call back into is owned by a
//! [`binding::Binding`], so that no mistake in safe code lets it outlive the driver.
//!
//! Each module links a copy of its own. One that is built with `kext_net_only` does not make its
//! module depend on `ib_core` or `dca`.

#![cfg_attr(kext_net_only, allow(dead_code))]

pub(crate) use kext_bindings as bindings;

#[macro_use]
mod series;

pub mod binding;
#[cfg(not(kext_net_only))]
pub mod dca;
pub mod debugfs;
#[cfg(not(kext_net_only))]
pub mod devlink;
pub mod digest;
pub mod dma;
pub mod error;
pub mod irq;
pub mod log;
#[cfg(kext_kunit)]
mod mock;
pub mod net;
pub mod netlink;
pub mod pci;
pub mod ptp;
#[cfg(not(kext_net_only))]
pub mod rdma;
pub mod sync;
pub mod sysfs;
pub mod timer;
mod tph;
#[cfg(not(kext_net_only))]
pub mod trace;
pub mod work;

#[cfg(kext_kunit)]
#[allow(unused_imports)]
use series::LocalModule;

const __LOG_PREFIX: &[u8] = b"kext\0";
