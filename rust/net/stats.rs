// SPDX-License-Identifier: GPL-2.0

//! Interface and queue statistics.
//!
//! C headers: `include/uapi/linux/if_link.h`, `include/net/netdev_queues.h`

use super::{Driver, Interface};
use crate::bindings;
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// A counter with one writer at a time, which therefore needs no locked instruction.
pub struct Counter(Atomic<u64>);

impl Counter {
    /// Counts `amount`.
    #[inline]
    pub fn add(&self, amount: impl Into<u64>) {
        self.0
            .store(self.get().wrapping_add(amount.into()), Relaxed);
    }

    /// Counts one.
    #[inline]
    pub fn increment(&self) {
        self.add(1u8);
    }

    /// The count, from any context.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

/// Declares a set of counters that stand for the fields of a C structure.
macro_rules! counters {
    (
        $(#[$meta:meta])*
        $name:ident for $raw:ty { $($(#[$doc:meta])* $field:ident => $($target:ident).+,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default)]
        pub struct $name {
            $($(#[$doc])* pub $field: u64,)+
        }

        impl $name {
            /// Fills in these counters, and leaves the others marked as not kept.
            pub(in $crate::net) fn write(&self, out: &mut $raw) {
                $(out.$($target).+ = self.$field;)+
            }
        }

        impl core::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
                terms.fold(Self::default(), |sum, term| Self {
                    $($field: sum.$field.wrapping_add(term.$field),)+
                })
            }
        }
    };
}
pub(super) use counters;

counters! {
    /// The totals of an interface.
    LinkStats for bindings::rtnl_link_stats64 {
        /// Packets received.
        rx_packets => rx_packets,
        /// Bytes received.
        rx_bytes => rx_bytes,
        /// Bad packets received.
        rx_errors => rx_errors,
        /// Packets that the driver received and had to drop.
        rx_dropped => rx_dropped,
        /// Packets that the hardware dropped.
        rx_missed => rx_missed_errors,
        /// Packets sent.
        tx_packets => tx_packets,
        /// Bytes sent.
        tx_bytes => tx_bytes,
        /// Packets that the hardware failed to send.
        tx_errors => tx_errors,
        /// Packets that the driver had to drop.
        tx_dropped => tx_dropped,
    }
}

counters! {
    /// The counters of a receive queue.
    RxQueueStats for bindings::netdev_queue_stats_rx {
        /// Packets received, including those that XDP took.
        packets => packets,
        /// Their bytes.
        bytes => bytes,
        /// Failed allocations of a buffer.
        alloc_failures => alloc_fail,
        /// Packets that came with their sum.
        checksum_complete => csum_complete,
        /// Packets whose checksum the hardware found right.
        checksum_verified => csum_unnecessary,
        /// Packets that the stack had to sum.
        checksum_none => csum_none,
        /// Packets that the hardware coalesced.
        coalesced_packets => hw_gro_packets,
        /// The frames that those were made of.
        coalesced_frames => hw_gro_wire_packets,
    }
}

counters! {
    /// The counters of a transmit queue.
    TxQueueStats for bindings::netdev_queue_stats_tx {
        /// Packets sent, including those from XDP.
        packets => packets,
        /// Their bytes.
        bytes => bytes,
        /// Packets whose checksum the hardware filled in.
        needs_checksum => needs_csum,
        /// Packets that the hardware segmented.
        segmented_packets => hw_gso_packets,
        /// The frames that those became.
        segmented_frames => hw_gso_wire_packets,
        /// Times that a full ring stopped the queue.
        stops => stop,
        /// Times that it was woken again.
        wakes => wake,
    }
}

/// The C callbacks for `T`'s queue statistics, under the [contract](super::driver::Callbacks).
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Driver> Callbacks<T> {
    pub(super) const OPS: &'static bindings::netdev_stat_ops = &bindings::netdev_stat_ops {
        get_queue_stats_rx: Some(Self::rx),
        get_queue_stats_tx: Some(Self::tx),
        get_base_stats: Some(Self::base),
    };

    /// # Safety
    ///
    /// Only for `get_queue_stats_rx`.
    unsafe extern "C" fn rx(
        dev: *mut bindings::net_device,
        queue: c_int,
        out: *mut bindings::netdev_queue_stats_rx,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (Interface::<T>::from_raw(dev), &mut *out) };
        dev.driver().rx_queue_stats(queue as u32).write(out);
    }

    /// # Safety
    ///
    /// Only for `get_queue_stats_tx`.
    unsafe extern "C" fn tx(
        dev: *mut bindings::net_device,
        queue: c_int,
        out: *mut bindings::netdev_queue_stats_tx,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (Interface::<T>::from_raw(dev), &mut *out) };
        dev.driver().tx_queue_stats(queue as u32).write(out);
    }

    /// Reports the queues that are no longer in use, so that the totals never go back.
    ///
    /// # Safety
    ///
    /// Only for `get_base_stats`.
    unsafe extern "C" fn base(
        dev: *mut bindings::net_device,
        rx: *mut bindings::netdev_queue_stats_rx,
        tx: *mut bindings::netdev_queue_stats_tx,
    ) {
        // SAFETY: By the contract.
        let (dev, rx, tx) = unsafe { (Interface::<T>::from_raw(dev), &mut *rx, &mut *tx) };
        let driver = dev.driver();
        let unused = dev.queues()..dev.max_queues();
        let received: RxQueueStats = unused.map(|queue| driver.rx_queue_stats(queue)).sum();
        let unused = dev.transmit_queues()..dev.max_transmit_queues();
        let sent: TxQueueStats = unused.map(|queue| driver.tx_queue_stats(queue)).sum();
        received.write(rx);
        sent.write(tx);
    }
}
