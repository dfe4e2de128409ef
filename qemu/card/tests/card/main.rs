// SPDX-License-Identifier: MIT

//! Tests of the card's core, in virtual time.

mod codec;
