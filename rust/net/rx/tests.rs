// SPDX-License-Identifier: GPL-2.0

//! The KUnit suite of receive queues.

use super::*;
use crate::{mock, net::mock as net_mock};

const SIZE: u32 = 64;

/// Gives `f` a full queue, and takes its buffers back afterwards. `f` runs as a poll would. A
/// failed assertion ends its thread, so `f` must make none.
fn with_queue<R>(f: impl FnOnce(&mut Queue) -> R) -> Result<R> {
    let parent = mock::Device::new()?;
    let dev = net_mock::register(&parent)?;
    // SAFETY: The device is registered and locked, and no pool here is linked to a NAPI instance.
    dev.with_rtnl(|dev| unsafe {
        let mut queue = Queue::new(dev, 0, SIZE, None)?;
        queue.add_payload(dev, 0, SIZE)?;
        let mut buffers = Buffers::new(&mut queue, bindings::NET_GFP_PREFILL);
        buffers.refill(|_| ())?;
        buffers.refill_payload(|_| ())?;
        Ok(with_bh_disabled(|| f(&mut queue)))
    })
}

/// Builds a frame from buffers of these lengths and `payload`, and gives its length and fragments.
fn frame(queue: &mut Queue, lengths: &[u32], payload: u32, runs_xdp: bool) -> Result<(u32, u8)> {
    // SAFETY: `with_queue` stands in for the poll, and the frame is given back at once.
    unsafe {
        lengths.iter().try_for_each(|&len| queue.take_buffer(len))?;
        if payload != 0 {
            queue.take_payload(payload, runs_xdp)?;
        }
        let raw = queue.finish_frame().ok_or(EMSGSIZE)?;
        let fragments = match bindings::xdp_buff_has_frags(raw) {
            true => (*bindings::xdp_get_shared_info_from_buff(raw)).nr_frags,
            false => 0,
        };
        let size = bindings::xdp_get_buff_len(raw);
        bindings::xdp_return_buff_outside_poll(raw);
        Ok((size, fragments))
    }
}

#[kunit_tests(kext_net_rx)]
mod suite {
    use super::*;

    #[test]
    fn a_frame_has_a_header_and_fits_its_page() -> Result {
        for len in [bindings::ETH_HLEN, PAGE_CAPACITY] {
            assert_eq!(
                with_queue(|queue| frame(queue, &[len], 0, false))?,
                Ok((len, 0))
            );
        }
        for len in [0, bindings::ETH_HLEN - 1, PAGE_CAPACITY + 1, u32::MAX] {
            let bad_then_good =
                with_queue(|queue| [len, 60].map(|len| frame(queue, &[len, 1], 0, false)))?;
            assert_eq!(bad_then_good, [Err(EMSGSIZE), Ok((61, 1))]);
        }
        Ok(())
    }

    #[test]
    fn a_frame_takes_as_many_fragments_as_a_socket_buffer() -> Result {
        let lengths = [100; MAX_BUFFERS + 1];
        let sizes = with_queue(|queue| {
            [&lengths[1..], &lengths[..]].map(|lengths| Ok(frame(queue, lengths, 0, false)?.0))
        })?;
        assert_eq!(sizes, [Ok(100 * MAX_BUFFERS as u32), Err(EMSGSIZE)]);
        Ok(())
    }

    #[test]
    fn no_buffer_is_taken_twice() -> Result {
        let counts = with_queue(|queue| {
            let payload = frame(queue, &[60], SIZE * PAGE + 1, false);
            let good = (0..2 * SIZE).filter(|_| frame(queue, &[60], 0, false).is_ok());
            (payload, good.count() as u32)
        })?;
        assert_eq!(counts, (Err(EINVAL), SIZE - 1));
        Ok(())
    }

    #[test]
    fn each_payload_starts_on_a_page_and_xdp_gets_it_page_by_page() -> Result {
        let (frames, room) = with_queue(|queue| {
            let frames = [(1, false), (2 * PAGE + 1, true)];
            let frames = frames.map(|(len, runs_xdp)| frame(queue, &[60], len, runs_xdp));
            (frames, queue.payload.as_ref().map(Payload::room))
        })?;
        assert_eq!(frames, [Ok((61, 1)), Ok((61 + 2 * PAGE, 3))]);
        assert_eq!(room, Some((SIZE - 4) * PAGE));
        Ok(())
    }
}
