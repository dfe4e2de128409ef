// SPDX-License-Identifier: MIT

//! No reference points into memory that a device can change, and only plain bytes cross.

use kernel::prelude::*;
use kext::dma::{Buffer, DeviceOwned};

fn read_a_type_with_invalid_values(buffer: &Buffer) {
    buffer.read::<u8>(0);
    buffer.read::<bool>(0); //~ FromBytes` is not satisfied
}

fn read_a_reference(buffer: &Buffer) {
    buffer.read::<&u8>(0); //~ FromBytes` is not satisfied
}

fn leak_padding_to_the_device(buffer: &Buffer) {
    buffer.write(0, &[1u32, 2]);
    buffer.write(0, &(1u8, 2u32)); //~ E0277: the trait bound `(u8, u32): IntoBytes`
}

fn borrow_the_memory(buffer: &Buffer) {
    let _ = &buffer.pages; //~ E0616: field `pages` of struct `Buffer` is private
    let _: &[u8] = buffer; //~ E0308: mismatched types
}

fn free_without_stopping_dma(memory: DeviceOwned<Buffer>) {
    drop(*memory); //~ E0507: cannot move out of dereference
}

fn replace_without_stopping_dma(mut memory: DeviceOwned<Buffer>, other: Buffer) {
    *memory = other; //~ E0594: cannot assign to data in dereference
}
