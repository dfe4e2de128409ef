// SPDX-License-Identifier: MIT
//! QEMU's `-netdev stream`: frames on a stream socket, each behind its big-endian 32-bit length.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use scenic_card::{Time, Wire, MAX_FRAME};

use super::NetBackend;
use crate::os::PollFd;

const LENGTH_SIZE: usize = size_of::<u32>();

/// Room for the longest frame that QEMU sends, which is 68 KiB.
const INPUT_SIZE: usize = 128 << 10;

/// QEMU stops reading while its guest takes no frames. A busy guest deserves the back-pressure,
/// but one whose interface is down must not stall our card until its driver's watchdog bites.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// A listening socket that serves one peer at a time.
pub struct Stream {
    listener: UnixListener,
    peer: Option<Peer>,
}

struct Peer {
    socket: UnixStream,
    input: Box<[u8]>,
    /// How much of `input` has been read from the socket and not yet passed on.
    filled: usize,
    output: Vec<u8>,
    /// When `output` was last empty or getting shorter.
    last_progress: Time,
}

impl Stream {
    pub fn new(listener: UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            peer: None,
        })
    }

    fn accept(&self) -> io::Result<Peer> {
        let (socket, _) = self.listener.accept()?;
        socket.set_nonblocking(true)?;
        Ok(Peer {
            socket,
            input: vec![0; INPUT_SIZE].into(),
            filled: 0,
            output: Vec::new(),
            last_progress: Time::default(),
        })
    }

    fn with_peer(&mut self, action: impl FnOnce(&mut Peer) -> io::Result<()>) {
        let Some(Err(error)) = self.peer.as_mut().map(action) else {
            return;
        };
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => return,
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {}
            _ => log::warn!("dropping the peer of a stream wire: {error}"),
        }
        self.peer = None;
    }
}

impl NetBackend for Stream {
    fn is_connected(&self) -> bool {
        self.peer.is_some()
    }

    fn receive(&mut self, wire: &mut dyn Wire) {
        if self.peer.is_none() {
            self.peer = self.accept().ok();
        }
        self.with_peer(|peer| peer.receive(wire));
    }

    fn is_congested(&self, now: Time) -> bool {
        let waits =
            |peer: &Peer| !peer.output.is_empty() && now.since(peer.last_progress) < STALL_TIMEOUT;
        self.peer.as_ref().is_some_and(waits)
    }

    fn send(&mut self, frame: &[u8], now: Time) {
        let Some(peer) = &mut self.peer else { return };
        if peer.output.is_empty() {
            peer.last_progress = now;
        }
        if now.since(peer.last_progress) < STALL_TIMEOUT {
            peer.output.extend((frame.len() as u32).to_be_bytes());
            peer.output.extend(frame);
        }
    }

    fn flush(&mut self, now: Time) {
        self.with_peer(|peer| peer.flush(now));
    }

    fn poll_fd(&self) -> PollFd {
        match &self.peer {
            Some(peer) => PollFd::new(peer.socket.as_raw_fd(), !peer.output.is_empty()),
            None => PollFd::new(self.listener.as_raw_fd(), false),
        }
    }
}

impl Peer {
    fn receive(&mut self, wire: &mut dyn Wire) -> io::Result<()> {
        if !self.forward_frames(wire)? {
            return Ok(());
        }
        match self.socket.read(&mut self.input[self.filled..])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => self.filled += count,
        }
        self.forward_frames(wire).map(drop)
    }

    /// Moves whole frames from `input` to `wire`, and tells whether it had room for them all.
    fn forward_frames(&mut self, wire: &mut dyn Wire) -> io::Result<bool> {
        let mut rest = &self.input[..self.filled];
        let mut had_room = true;
        while let Some((frame, later)) = split_frame(rest)? {
            let Some(buffer) = wire.buffer() else {
                had_room = false;
                break;
            };
            if frame.len() <= MAX_FRAME {
                buffer[..frame.len()].copy_from_slice(frame);
                wire.send(frame.len());
            }
            rest = later;
        }
        let left = rest.len();
        self.input.copy_within(self.filled - left..self.filled, 0);
        self.filled = left;
        Ok(had_room)
    }

    fn flush(&mut self, now: Time) -> io::Result<()> {
        if !self.output.is_empty() {
            let count = self.socket.write(&self.output)?;
            self.output.drain(..count);
            self.last_progress = now;
        }
        Ok(())
    }
}

/// The first frame of `bytes` and what follows it, if all of it is there.
fn split_frame(bytes: &[u8]) -> io::Result<Option<(&[u8], &[u8])>> {
    let Some((length, rest)) = bytes.split_first_chunk::<LENGTH_SIZE>() else {
        return Ok(None);
    };
    let len = u32::from_be_bytes(*length) as usize;
    if len > INPUT_SIZE - LENGTH_SIZE {
        let why = format!("it announced a frame of {len} bytes");
        return Err(io::Error::new(ErrorKind::InvalidData, why));
    }
    Ok(rest.split_at_checked(len))
}
