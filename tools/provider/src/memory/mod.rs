// SPDX-License-Identifier: MIT
//! Memory that the process shares with the card or the kernel.

mod device;
mod mapping;
mod ring;

pub use device::{DevicePages, Doorbell, Status};
pub use ring::{Allocator, CompletionRing, Heap, WorkEncoder, WorkRing};
