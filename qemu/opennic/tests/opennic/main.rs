// SPDX-License-Identifier: MIT

//! Tests of the shell in virtual time. They spell out offsets and bits, as the sources give them.

mod bench;
mod garbage;
mod interrupts;
mod link;
mod receive;
mod registers;
mod steering;
mod transmit;
