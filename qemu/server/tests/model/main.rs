// SPDX-License-Identifier: MIT
//! Tests of the `scenic-model` program, which play QEMU, the driver and the far end of the wire.

mod control;
mod coyote;
mod function;
mod guest;
mod opennic;
mod process;
mod program;
mod switch;
mod wires;
