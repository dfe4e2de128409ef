// SPDX-License-Identifier: GPL-2.0

//! A self-test for a port that is looped back.

use super::{skb::SkBuff, Driver, OpsLocked};
use crate::{bindings, sync::Completion};
use core::ptr::NonNull;
use kernel::{prelude::*, time::Delta, types::Opaque};

/// The EtherType that IEEE 802 sets aside for local experiments.
const ETHER_TYPE: u16 = bindings::ETH_P_802_EX1 as u16;
/// Makes a frame of the smallest size, which fits any MTU and is not padded.
const PAYLOAD: &[u8; 46] = b"Loopback probe: this frame must come back home";
const TIMEOUT: Delta = Delta::from_secs(1);

#[repr(C)]
#[pin_data]
struct PacketHandler {
    #[pin]
    handler: Opaque<bindings::packet_type>,
    #[pin]
    received: Completion,
}

impl PacketHandler {
    /// # Safety
    ///
    /// Only for the handler of a `PacketHandler`.
    unsafe extern "C" fn receive(
        skb: *mut bindings::sk_buff,
        _dev: *mut bindings::net_device,
        handler: *mut bindings::packet_type,
        _origin: *mut bindings::net_device,
    ) -> c_int {
        let mut payload = [0; PAYLOAD.len()];
        // SAFETY: The handler starts a live `PacketHandler` and owns a reference to the buffer,
        // and the copy checks the buffer's length.
        unsafe {
            let status = bindings::skb_copy_bits(
                skb,
                0,
                payload.as_mut_ptr().cast(),
                payload.len() as c_int,
            );
            if status == 0 && payload == *PAYLOAD {
                (*handler.cast::<Self>()).received.complete();
            }
            bindings::consume_skb(skb);
        }
        0
    }
}

impl<T: Driver> OpsLocked<T> {
    /// A frame from the interface to itself.
    fn test_frame(&self) -> Result<SkBuff> {
        let address = self.address();
        let parts = [&address[..], &address, &ETHER_TYPE.to_be_bytes(), PAYLOAD];
        // SAFETY: The device is valid.
        let skb = unsafe { bindings::netdev_alloc_skb(self.as_raw(), bindings::ETH_ZLEN) };
        let skb = NonNull::new(skb).ok_or(ENOMEM)?;
        // SAFETY: The buffer is new, and the parts add up to its size.
        unsafe {
            bindings::skb_reset_mac_header(skb.as_ptr());
            for part in parts {
                bindings::skb_put_data(skb.as_ptr(), part.as_ptr().cast(), part.len() as c_uint);
            }
            Ok(SkBuff::from_raw(skb))
        }
    }

    /// Sends a frame to the interface's own address, and waits for it to come back whole.
    pub fn test_loopback(&self) -> Result {
        let frame = self.test_frame()?;
        let handler = bindings::packet_type {
            type_: ETHER_TYPE.to_be(),
            dev: self.as_raw(),
            func: Some(PacketHandler::receive),
            ..pin_init::zeroed()
        };
        pin_init::stack_pin_init!(let receiver = pin_init!(PacketHandler {
            handler: Opaque::new(handler),
            received <- Completion::new(),
        }));
        // SAFETY: The handler is pinned, and removing it waits for its callback. The frame is
        // given up, to a queue that every interface has.
        unsafe {
            bindings::dev_add_pack(receiver.handler.get());
            bindings::dev_direct_xmit(frame.into_raw(), 0);
            let received = receiver.received.wait_timeout(TIMEOUT);
            bindings::dev_remove_pack(receiver.handler.get());
            received
        }
    }
}
