// SPDX-License-Identifier: MIT
//! A TAP device of the host.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;

use scenic_card::{Time, Wire, MAX_FRAME};

use super::NetBackend;
use crate::os::{self, PollFd};

/// Bounds one visit, also when every frame is lost and so the wire never fills.
const BURST: usize = 64;

/// Holds no file once the device has been deleted.
pub struct Tap(Option<File>);

impl Tap {
    pub fn open(name: &str) -> io::Result<Self> {
        let file = os::open_tap(name)
            .map_err(|error| crate::failed(format!("attach to TAP device {name}"), error))?;
        Ok(Self(Some(file)))
    }
}

impl NetBackend for Tap {
    fn is_connected(&self) -> bool {
        self.0.is_some()
    }

    fn receive(&mut self, wire: &mut dyn Wire) {
        for _ in 0..BURST {
            let (Some(file), Some(buffer)) = (&mut self.0, wire.buffer()) else {
                return;
            };
            match file.read(buffer) {
                // The kernel cuts a frame that is too long, so a full buffer may hold a stump.
                Ok(MAX_FRAME..) => {}
                Ok(len) => wire.send(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    log::warn!("a TAP device is gone: {error}");
                    self.0 = None;
                }
            }
        }
    }

    fn send(&mut self, frame: &[u8], _now: Time) {
        // A device that is down refuses frames, which are then lost as on any wire.
        if let Some(Err(error)) = self.0.as_mut().map(|file| file.write(frame)) {
            log::trace!("a TAP device refused a frame: {error}");
        }
    }

    fn poll_fd(&self) -> PollFd {
        let file = self.0.as_ref();
        file.map_or(PollFd::NOTHING, |file| PollFd::new(file.as_raw_fd(), false))
    }
}
