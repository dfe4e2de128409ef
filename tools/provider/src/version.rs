// SPDX-License-Identifier: MIT
//! The provider's versions, as a string that `scenicctl doctor` and `strings` find in the file.

use scenic_abi::uverbs::ABI_VERSION;

const TEXT: &str = concat!(
    "scenic provider version=",
    env!("CARGO_PKG_VERSION"),
    " abi="
);

/// It is exported so that neither the linker nor `strip` drops it.
#[export_name = "scenic_provider_label"]
static LABEL: [u8; TEXT.len() + 2] = {
    assert!(ABI_VERSION < 10, "the label has room for one digit");
    let mut label = [0; TEXT.len() + 2];
    let mut index = 0;
    while index < TEXT.len() {
        label[index] = TEXT.as_bytes()[index];
        index += 1;
    }
    label[index] = b'0' + ABI_VERSION as u8;
    label
};
