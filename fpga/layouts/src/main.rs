// SPDX-License-Identifier: MIT

//! Prints the card's interface as the SystemVerilog package `abi_pkg`.

#![forbid(unsafe_code)]

mod keywords;
mod package;

use scenic_abi::registers::{Capabilities, Version};
use scenic_abi::shape::Described;
use zerocopy::IntoBytes;

use package::Package;

trait Constant {
    fn declare(&self, package: &mut Package, name: &str);
}

/// Sizes and offsets, whose width means nothing.
impl Constant for usize {
    fn declare(&self, package: &mut Package, name: &str) {
        package.integer(name, *self);
    }
}

macro_rules! constants {
    ($($type:ty),*) => {$(
        impl Constant for $type {
            fn declare(&self, package: &mut Package, name: &str) {
                package.constant(name, Self::SHAPE, self.as_bytes());
            }
        }
    )*};
}

constants!(u8, u16, u32, u64, [u16; 6], Capabilities);

fn main() {
    let mut package = Package::default();
    include!(concat!(env!("OUT_DIR"), "/definitions.rs"));
    let version = Version::CURRENT.raw();
    version.declare(&mut package, "VERSION_CURRENT");
    print!("{package}");
}
