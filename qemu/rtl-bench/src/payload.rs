// SPDX-License-Identifier: MIT

//! The buffers that QPs write to, which check their bytes and keep none.

use scenic_driver::pattern;

/// The buffer at one end of a flow. Messages follow each other through it, and then start again.
pub struct Buffer {
    pub flow: usize,
    pub length: usize,
    /// The bytes that have been written to it.
    pub received: u64,
}

impl Buffer {
    /// Takes a write only if it has the right bytes, and goes on where the last one ended.
    pub fn write(&mut self, offset: usize, data: &[u8]) -> Result<(), String> {
        let (flow, next) = (self.flow, (self.received % self.length as u64) as usize);
        if offset != next {
            return Err(format!("flow {flow} is written at {offset}, not at {next}"));
        }
        if data != pattern(flow, offset, data.len()) {
            return Err(format!("flow {flow} has wrong bytes from {offset} on"));
        }
        self.received += data.len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_foreign_repeated_and_skipped_bytes_are_refused() {
        let mut buffer = Buffer {
            flow: 1,
            length: 768,
            received: 0,
        };
        buffer.write(0, pattern(1, 0, 256)).unwrap();
        let mut flipped = pattern(1, 256, 256).to_vec();
        flipped[255] ^= 1;
        for (offset, data) in [
            (256, &flipped[..]),
            (256, pattern(2, 256, 256)),
            (256, pattern(1, 512, 256)),
            (0, pattern(1, 0, 256)),
            (512, pattern(1, 512, 256)),
        ] {
            assert!(buffer.write(offset, data).is_err());
        }
        buffer.write(256, pattern(1, 256, 512)).unwrap();
        buffer.write(0, pattern(1, 0, 256)).unwrap();
        assert_eq!(buffer.received, 1024);
    }
}
