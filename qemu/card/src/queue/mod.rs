// SPDX-License-Identifier: MIT

//! Doorbells and the queues that they drive (§5, §6, §8.3 to §8.5).

mod cq;
mod doorbell;
mod eq;
mod payload;
mod push;
mod srq;
mod work;

pub use cq::CqTable;
pub use doorbell::{Doorbell, DoorbellAllocator, DoorbellMonitor};
pub use eq::{EqTable, Event};
pub use payload::PayloadRing;
pub use push::PushSlot;
pub use srq::SrqTable;
pub use work::{BufferPool, QueueError, ReceiveWqe, SendWqe, Wq};
