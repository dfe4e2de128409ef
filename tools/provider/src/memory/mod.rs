// SPDX-License-Identifier: MIT
//! Memory that the process shares with the card or the kernel.

mod arena;
mod device;
mod mapping;
mod ring;

pub use arena::UserMemory;
pub use device::{DevicePages, Doorbell, Liveness, PushSlot, Status};
pub use ring::{Allocator, CqeRing, DvRing, Heap, WqeEncoder, WqeRing};
