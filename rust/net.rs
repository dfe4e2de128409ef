// SPDX-License-Identifier: GPL-2.0

//! Ethernet devices.
//!
//! A driver implements [`Driver`] and registers an interface through [`Registration`]. While the
//! interface is up it has a set of [`Channel`]s, each a transmit queue, a receive queue and the
//! NAPI instance that serves both. The driver writes and reads its hardware's descriptors; what
//! must be exact for the kernel's sake (DMA mappings, byte queue limits, the stop and wake
//! protocol, the order of NAPI calls) happens here.
//!
//! A driver may add channels that only transmit, for traffic that must not wait behind the rest.
//! Their queues follow the others, and carry only what [`Driver::select_queue`] sends there.
//!
//! Three token types say where code runs: an [`OpsLocked`] exists only under the interface's
//! instance lock, a [`Locked`] only under the RTNL too, and a [`napi::Poll`] only inside a NAPI
//! poll.
//!
//! # Lifetimes
//!
//! Unregistering an interface waits for every counted reference to its [`Device`], and happens
//! before its parent is unbound. Whatever holds such a reference may therefore use the parent for
//! DMA, and leaking one stalls the unbind instead of corrupting memory.
//!
//! # Lock order
//!
//! RTNL, the instance lock, the set of channels, a channel's poll lock, a transmit queue's lock.
//!
//! # Examples
//!
//! An interface with one channel. [`tx`] and [`napi`] show the two sides of a channel.
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::{
//!     binding::Binding,
//!     net::{self, channel::Builder, ethtool, stats, Features, Locked, Registration},
//! };
//! # use kext::net::{napi, tx};
//! # struct TxQueue;
//! # impl tx::Transmitter for TxQueue {
//! #     fn post(&mut self, _: &tx::Packet<'_>) -> Result { Ok(()) }
//! #     fn ring_doorbell(&mut self) {}
//! #     fn dropped(&mut self) {}
//! #     fn stopped(&mut self) {}
//! # }
//! # struct ChannelNapi;
//! # impl napi::Handler for ChannelNapi {
//! #     fn poll(&mut self, _: &mut napi::Poll<'_>) -> u32 { 0 }
//! #     fn rearm(&mut self) {}
//! # }
//! # fn create_queues(_: &mut Builder) -> Result<(TxQueue, ChannelNapi)> {
//! #     Ok((TxQueue, ChannelNapi))
//! # }
//!
//! struct Nic {
//!     irq: u32,
//! }
//!
//! #[vtable]
//! impl net::Driver for Nic {
//!     type Transmitter = TxQueue;
//!     type Napi = ChannelNapi;
//!
//!     const ETHTOOL: ethtool::Ops<Self> = ethtool::Ops::BASIC;
//!
//!     fn open(&self, dev: &Locked<Self>) -> Result {
//!         let mut builder = Builder::new(dev, 0, 256, 256)?;
//!         let (tx, napi) = create_queues(&mut builder)?;
//!         let mut channels = KVec::new();
//!         channels.push(builder.build(tx, napi, self.irq)?, GFP_KERNEL)?;
//!         dev.start_channels(channels, || Ok(()))?;
//!         dev.set_carrier(true);
//!         Ok(())
//!     }
//!
//!     fn stop(&self, dev: &Locked<Self>) {
//!         dev.set_carrier(false);
//!     }
//!
//!     fn link_stats(&self) -> stats::LinkStats {
//!         Default::default()
//!     }
//!
//!     fn rx_queue_stats(&self, _queue: u32) -> stats::RxQueueStats {
//!         Default::default()
//!     }
//!
//!     fn tx_queue_stats(&self, _queue: u32) -> stats::TxQueueStats {
//!         Default::default()
//!     }
//! }
//!
//! fn register(binding: &Arc<Binding>, irq: u32) -> Result<Registration<Nic>> {
//!     let config = net::Config {
//!         address: [0x02, 0, 0, 0, 0, 1],
//!         max_queues: 1,
//!         max_extra_queues: 0,
//!         queues: 1,
//!         max_mtu: 1500,
//!         max_segmentation_size: 65535,
//!         features: Features::NONE,
//!         stacked_features: Features::NONE,
//!         absent_counters: 0,
//!         clock: None,
//!     };
//!     Registration::new(binding, &config, Ok::<_, Error>(Nic { irq }))
//! }
//! ```

pub mod channel;
mod copy;
pub mod dcb;
mod device;
pub mod dim;
mod driver;
pub mod ethtool;
mod features;
mod loopback;
#[cfg(kext_kunit)]
mod mock;
pub mod napi;
mod page_pool;
mod refusal;
mod registration;
pub mod restart;
pub mod rx;
pub mod skb;
pub mod stats;
mod timestamp;
pub mod tx;
pub mod xdp;
mod xsk;

pub use channel::Channel;
pub use device::{Device, Interface, Locked, MacAddress, OpsLocked};
pub use driver::{AddressList, Driver, RxMode};
pub use features::Features;
pub use refusal::Refusal;
pub use registration::{Config, Registration};
