// SPDX-License-Identifier: GPL-2.0

//! Message digests.
//!
//! C header: `include/crypto/sha2.h`

use crate::bindings;

/// The SHA-256 digest of `data`.
///
/// # Examples
///
/// ```
/// fn is_intact(image: &[u8], digest: &[u8; 32]) -> bool {
///     kext::digest::sha256(image) == *digest
/// }
/// ```
pub fn sha256(data: &[u8]) -> [u8; bindings::SHA256_DIGEST_SIZE as usize] {
    let mut digest = [0; bindings::SHA256_DIGEST_SIZE as usize];
    // SAFETY: `data` is valid for its length, and `digest` has the size that is written.
    unsafe { bindings::sha256(data.as_ptr(), data.len(), digest.as_mut_ptr()) };
    digest
}
