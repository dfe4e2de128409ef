// SPDX-License-Identifier: GPL-2.0

//! ethtool.
//!
//! The operations come in groups, each a trait. A driver names those that it implements in
//! [`Driver::ETHTOOL`]. All of them run under the instance lock and may sleep, and their C
//! callbacks rely on the same contract as the device's own, which `driver::Callbacks` states.
//!
//! C header: `include/linux/ethtool.h`
//!
//! # Examples
//!
//! The operations of a driver that implements two groups, and a check for one of its setters.
//!
//! ```
//! use kext::net::{
//!     ethtool::{
//!         link::Link,
//!         queues::{Queues, Rings},
//!         Ops,
//!     },
//!     Refusal,
//! };
//!
//! const fn operations<T: Link + Queues>() -> Ops<T> {
//!     Ops::BASIC.with_link().with_queues()
//! }
//!
//! fn check_rings(rings: Rings) -> Result<(), Refusal> {
//!     if !rings.tx.is_power_of_two() {
//!         return Err(Refusal::new(EINVAL, c"tx must be a power of two"));
//!     }
//!     Ok(())
//! }
//! ```

pub mod diagnostics;
pub mod flow;
pub mod link;
pub mod queues;
pub mod rss;
pub mod tunables;

use super::{timestamp, Driver};
use crate::bindings;
use core::marker::PhantomData;

/// The ethtool operations of driver `T`.
pub struct Ops<T>(bindings::ethtool_ops, PhantomData<T>);

impl<T: Driver> Ops<T> {
    /// What needs nothing of the driver: the carrier, and time stamps.
    pub const BASIC: Self = Self(
        bindings::ethtool_ops {
            // That flushes a pending change of the carrier, whose listeners need the RTNL.
            op_needs_rtnl: bindings::NET_ETHTOOL_LINK_OP,
            get_link: Some(bindings::ethtool_op_get_link),
            get_ts_info: Some(timestamp::Callbacks::<T>::info),
            ..pin_init::zeroed()
        },
        PhantomData,
    );

    /// For hardware that cannot tell whether it has a link.
    pub const fn without_link_detection(mut self) -> Self {
        self.0.get_link = None;
        self
    }

    /// The C table. Its bit fields are set here, since their setters cannot run at compile time.
    pub(super) fn into_raw(mut self, driver: &T) -> bindings::ethtool_ops {
        rss::set_capabilities(&mut self.0);
        if driver.header_split().is_some() {
            self.0.supported_ring_params |= bindings::NET_ETHTOOL_SPLIT_PARAMS;
        }
        self.0
    }
}
