// SPDX-License-Identifier: MIT

//! The card's view of its cable.

/// The longest frame that the card sends or takes. Frames carry no FCS.
pub const MAX_FRAME: usize = 9728;

/// The transmit side of the port. Frames are built in place, so the payload is copied once.
pub trait Wire {
    /// Lends the buffer for the next frame, whose contents are arbitrary.
    ///
    /// `None` is back-pressure: the card keeps its work and asks again in a later step. Until
    /// [`Wire::send`], every call lends the same buffer, and the card may leave it unused.
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]>;

    /// Transmits the first `len` bytes of the buffer that was last lent.
    fn send(&mut self, len: usize);
}
