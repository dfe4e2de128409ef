// SPDX-License-Identifier: MIT

//! Cursors over big-endian headers.

/// Takes fields off the front of untrusted bytes.
pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }
}

/// Appends fields to a frame buffer, which is far longer than any run of headers.
pub struct Writer<'a> {
    pub buffer: &'a mut [u8; crate::MAX_FRAME],
    pub at: usize,
}

impl Writer<'_> {
    pub fn array<const N: usize>(&mut self, field: [u8; N]) {
        self.buffer[self.at..][..N].copy_from_slice(&field);
        self.at += N;
    }

    pub fn u16(&mut self, field: u16) {
        self.array(field.to_be_bytes());
    }

    pub fn u32(&mut self, field: u32) {
        self.array(field.to_be_bytes());
    }

    pub fn u64(&mut self, field: u64) {
        self.array(field.to_be_bytes());
    }
}
