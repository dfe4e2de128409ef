// SPDX-License-Identifier: MIT

//! RoCEv2 frames, as the InfiniBand specification's chapter 9 and annex A17 define them.

mod bytes;
mod codec;
mod frame;
mod headers;
mod icrc;
mod psn;
pub(crate) mod soft_roce;
pub mod telemetry;

pub use frame::{Datagram, FrameBuilder, Gid, Malformed, Packet, Route, GRH_BYTES, MAX_PAYLOAD};
pub use headers::{
    packet_count, Aeth, Body, Deth, Headers, ImmOrIeth, Nak, Position, Request, Response, Reth,
    Service, Syndrome, ATOMIC_BYTES,
};
pub use icrc::{icrc, ICRC_BYTES};
pub use psn::Psn;
