// SPDX-License-Identifier: MIT
//! Memory that the process shares with the card or the kernel.

mod arena;
mod device;
mod mapping;
mod ring;

pub use arena::Supplied;
pub use device::{DevicePages, Doorbell, Presence, PushSlot, Status};
pub use ring::{Allocator, CompletionRing, Exposed, Heap, WorkEncoder, WorkRing};
