// SPDX-License-Identifier: MIT

//! Tests of the shell through its BARs. They spell out offsets and bits as the RTL has them, so
//! that a wrong constant in the model does not cancel out.

mod bench;
mod garbage;
mod interrupts;
mod receive;
mod registers;
mod step;
mod tlb;
mod transmit;
