// SPDX-License-Identifier: GPL-2.0

//! Packets for hardware that reaches only fixed buffers, and so has every frame copied.
//!
//! C header: `include/linux/skbuff.h`

use super::{
    napi::Poll,
    skb::{Received, SkBuff},
};
use crate::{bindings, dma::Buffer};
use core::{marker::PhantomData, ops::Range, ptr::NonNull, slice};
use kernel::prelude::*;

/// Cuts `0..len` so that all but a few bytes at `offset` are copied as aligned words.
fn aligned_parts(offset: usize, len: usize) -> [Range<usize>; 3] {
    const WORD: usize = size_of::<u64>();
    let head = (offset.wrapping_neg() % WORD).min(len);
    let tail = len - (len - head) % WORD;
    [0..head, head..tail, tail..len]
}

impl SkBuff {
    /// Copies the packet to `offset` of `buffer`. It must be in one piece, as all are for an
    /// interface without scatter-gather.
    pub fn copy_to(&self, buffer: &Buffer, offset: usize) -> Result {
        let (data, len) = self.head();
        if len != self.size() {
            return Err(EINVAL);
        }
        // SAFETY: The linear part has `len` bytes, which nobody changes while the buffer is ours.
        let bytes = unsafe { slice::from_raw_parts(data.cast::<u8>(), len as usize) };
        for part in aligned_parts(offset, bytes.len()) {
            buffer.write_bytes(offset.saturating_add(part.start), &bytes[part])?;
        }
        Ok(())
    }
}

impl<'a> Poll<'a> {
    /// Makes a packet of the frame of `len` bytes at `offset` of `buffer`. Its checksums are left
    /// for the stack to verify.
    pub fn copy_frame(&mut self, buffer: &Buffer, offset: usize, len: u16) -> Result<Received<'a>> {
        // Netpoll, which gives no budget, may have interrupted a user of NAPI's cache.
        if self.budget == 0 {
            return Err(EAGAIN);
        }
        if u32::from(len) < bindings::ETH_HLEN {
            return Err(EINVAL);
        }
        // SAFETY: This is the instance's poll.
        let raw = unsafe { bindings::napi_alloc_skb(self.napi.as_raw(), len.into()) };
        // SAFETY: The buffer is new, and ours.
        let skb = unsafe { SkBuff::from_raw(NonNull::new(raw).ok_or(ENOMEM)?) };
        // SAFETY: The buffer has room for `len` bytes, which this initialises.
        let bytes = unsafe {
            let data = bindings::skb_put_zero(raw, len.into());
            slice::from_raw_parts_mut(data.cast::<u8>(), len.into())
        };
        for part in aligned_parts(offset, bytes.len()) {
            buffer.read_bytes(offset.saturating_add(part.start), &mut bytes[part])?;
        }
        // SAFETY: The buffer is not shared and holds an Ethernet header, which this pulls.
        unsafe {
            let protocol = bindings::eth_type_trans(raw, self.dev.as_raw());
            bindings::skb_set_protocol_field(raw, protocol);
        }
        Ok(Received(skb, PhantomData))
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_net_copy)]
mod tests {
    use super::*;
    use crate::{mock, net::mock as net_mock};

    #[test]
    fn the_parts_cover_the_frame_and_the_middle_is_aligned() {
        for offset in 0..16 {
            for len in 0..32 {
                let [head, middle, tail] = aligned_parts(offset, len);
                assert_eq!((head.start, head.end), (0, middle.start));
                assert_eq!((tail.start, tail.end), (middle.end, len));
                assert!(head.len() < 8 && tail.len() < 8 && middle.len() % 8 == 0);
                assert!(middle.is_empty() || (offset + middle.start) % 8 == 0);
            }
        }
    }

    #[test]
    fn a_packet_is_read_and_copied_only_within_bounds() -> Result {
        const FRAME: &[u8; 21] = b"twenty-one bytes long";
        let parent = mock::Device::new()?;
        let dev = net_mock::register(&parent)?;
        let (skb, buffer) = (net_mock::packet(&dev, FRAME)?, Buffer::new(&parent, 1)?);
        assert_eq!(skb.read(17), Some(*b"long"));
        assert_eq!(skb.read::<4>(18), None);
        skb.copy_to(&buffer, 3)?;
        assert_eq!(buffer.read(3), Ok(*FRAME));
        assert_eq!(skb.copy_to(&buffer, buffer.size() - 20), Err(EINVAL));
        assert_eq!(skb.copy_to(&buffer, usize::MAX), Err(EINVAL));
        Ok(())
    }
}
