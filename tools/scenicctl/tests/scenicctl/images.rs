// SPDX-License-Identifier: MIT
//! The size of SCU images.

use std::fs;

use scenic_abi::image::{ImageHeader, MAX_IMAGE_SIZE};

use crate::tree::Tree;

#[test]
fn a_payload_may_fill_the_image_and_no_more() {
    let tree = Tree::empty();
    let most = MAX_IMAGE_SIZE - size_of::<ImageHeader>();
    let (image, payload) = (tree.path("/image"), tree.path("/payload"));
    let pack = |payload: &str| format!("scu pack pass 1 {} {payload}", image.display());
    let refusal = format!("at most {most} bytes");

    tree.refuses(&pack("/dev/zero"), &refusal);
    let file = fs::File::create(&payload).unwrap();
    let line = pack(payload.to_str().unwrap());
    for size in [1 << 40, most as u64 + 1] {
        file.set_len(size).unwrap();
        tree.refuses(&line, &refusal);
    }
    assert!(!image.exists());
    file.set_len(most as u64).unwrap();
    tree.succeeds(&line);
    assert_eq!(fs::metadata(&image).unwrap().len(), MAX_IMAGE_SIZE as u64);
}
