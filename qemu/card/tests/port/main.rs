// SPDX-License-Identifier: MIT

//! Tests of the Ethernet port. The `etherparse` crate builds the frames that it must match.

mod bench;
mod coalesce;
mod frames;
mod garbage;
mod receive;
mod steering;
mod transmit;
