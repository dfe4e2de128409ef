// SPDX-License-Identifier: MIT

//! The bytes that connections carry. They are made up when read and checked when written, so that
//! terabytes need no memory.

use scenic_driver::{pattern, PATTERN_PERIOD};

/// The most bytes in a message. A stream's offsets in memory wrap here, between two messages.
pub const LAP: u32 = 1 << 30;

/// One end of a connection's stream of bytes.
pub struct Stream {
    connection: usize,
    /// The bytes that have been written.
    pub received: u64,
    /// The writes that had the wrong bytes, or did not go on where the last one ended.
    pub damaged: u64,
}

impl Stream {
    pub fn new(connection: usize) -> Self {
        Self {
            connection,
            received: 0,
            damaged: 0,
        }
    }

    pub fn read(&self, offset: u32, data: &mut [u8]) {
        for piece in data.chunks_mut(PATTERN_PERIOD) {
            piece.copy_from_slice(pattern(self.connection, offset as usize, piece.len()));
        }
    }

    pub fn write(&mut self, offset: u32, data: &[u8]) {
        let is_next = u64::from(offset % LAP) == self.received % u64::from(LAP);
        let is_right =
            |piece: &[u8]| piece == pattern(self.connection, offset as usize, piece.len());
        self.damaged += u64::from(!(is_next && data.chunks(PATTERN_PERIOD).all(is_right)));
        self.received += data.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_foreign_repeated_and_skipped_bytes_are_noticed() {
        let packet = |connection, offset| {
            let mut data = [0; 4096];
            Stream::new(connection).read(offset, &mut data);
            data
        };
        let mut flipped = packet(1, 4096);
        flipped[4095] ^= 1;
        for (offset, data, damaged) in [
            (4096, packet(1, 4096), 0),
            (4096, flipped, 1),
            (4096, packet(2, 4096), 1),
            (4096, packet(1, 8192), 1),
            (0, packet(1, 0), 1),
            (8192, packet(1, 8192), 1),
        ] {
            let mut stream = Stream::new(1);
            stream.write(0, &packet(1, 0));
            stream.write(offset, &data);
            assert_eq!((stream.received, stream.damaged), (8192, damaged));
        }
    }
}
