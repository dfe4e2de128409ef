// SPDX-License-Identifier: MIT
//! Runs the program against made-up trees of `/sys`, `/proc` and the rest.

mod arguments;
mod bind;
mod coyote;
mod doctor;
mod images;
mod list;
mod opennic;
mod saved;
mod selftest;
mod soft_roce;
mod tree;
mod unsafe_dma;
