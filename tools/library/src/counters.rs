// SPDX-License-Identifier: MIT
//! Completion counters: words that the card writes.

use std::io::ErrorKind;
use std::net::{Shutdown, TcpStream};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::deadline::PEER_LEFT;
use crate::process::Process;
use crate::verbs::{Device, Qp, CARD_FAILED};
use crate::{Deadline, Error, Result};

/// A kind of finished message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// This end's READs.
    LocalRead,
    /// This end's WRITEs.
    LocalWrite,
    /// The peer's READs.
    RemoteRead,
    /// The peer's WRITEs.
    RemoteWrite,
}

impl FromStr for Counter {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "local_read" => Ok(Self::LocalRead),
            "local_write" => Ok(Self::LocalWrite),
            "remote_read" => Ok(Self::RemoteRead),
            "remote_write" => Ok(Self::RemoteWrite),
            _ => Err(Error::Invalid(format!(
                "there is no counter {name:?}: the counters are local_read, local_write, \
                 remote_read and remote_write"
            ))),
        }
    }
}

/// `struct scenicdv_counters`, in the order of [`Counter`].
pub type Counters = [AtomicU64; 4];

/// What the counts depend on.
enum State {
    /// There has been no connection yet.
    New(Arc<Device>),
    /// The QP that is counted, and the socket by whose end each end learns that the other is gone.
    Connected(Arc<Qp>, Arc<TcpStream>),
    /// By what.
    Ended(&'static str),
}

/// The counters of a connection, which any thread can read while another uses the connection.
pub struct Monitor {
    /// Of the QP that goes through the SCU, and of the one that does not.
    pub(crate) counters: [Counters; 2],
    state: Mutex<State>,
    process: Process,
}

/// After the set-up nothing more is sent, so whatever can be read is the end.
fn has_ended(socket: &TcpStream) -> bool {
    !matches!(socket.peek(&mut [0]), Err(error) if error.kind() == ErrorKind::WouldBlock)
}

impl Monitor {
    pub(crate) fn new(device: &Arc<Device>) -> Arc<Self> {
        Arc::new(Self {
            counters: Default::default(),
            state: Mutex::new(State::New(device.clone())),
            process: Process::current(),
        })
    }

    /// Fails in a child that has inherited the thread, whose copy of the counts stands still. This
    /// takes no lock, and makes no system call.
    pub fn check_process(&self) -> Result {
        self.process.check()
    }

    /// The messages of this kind since the connection was made. This reads one word of memory.
    pub fn get(&self, counter: Counter) -> u64 {
        self.counters[0][counter as usize].load(Acquire)
    }

    /// Waits until there have been `count` of them, and gives how many there are. It fails if the
    /// peer leaves first, the card or the connection fails, or the thread is dropped.
    pub fn wait(&self, counter: Counter, count: u64, deadline: &Deadline) -> Result<u64> {
        let reached = || {
            self.check_process()?;
            Ok(Some(self.get(counter)).filter(|&now| now >= count))
        };
        deadline.wait_unless(&format!("count {count}"), || self.failure(), reached)
    }

    /// None in a child, where a thread that is gone may hold the lock.
    fn state(&self) -> Option<MutexGuard<'_, State>> {
        let lock = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.process.is_current().then(lock)
    }

    fn failure(&self) -> Option<&'static str> {
        match &*self.state()? {
            State::New(device) => device.has_failed().then_some(CARD_FAILED),
            State::Connected(qp, socket) => qp
                .failure()
                .or_else(|| has_ended(socket).then_some(PEER_LEFT)),
            State::Ended(cause) => Some(cause),
        }
    }

    pub(crate) fn has_left(&self) -> bool {
        match self.state().as_deref() {
            Some(State::Connected(_, socket)) => has_ended(socket),
            _ => true,
        }
    }

    pub(crate) fn start(&self, qp: Arc<Qp>, socket: Arc<TcpStream>) {
        if let Some(mut state) = self.state() {
            *state = State::Connected(qp, socket);
        }
    }

    /// Tells the peer, which closing the socket would not do while a child process has it too.
    pub(crate) fn shut_down(&self, how: Shutdown) {
        if let Some(State::Connected(_, socket)) = self.state().as_deref() {
            let _ = socket.shutdown(how);
        }
    }

    /// Lets go of the QP and the device, and ends all waits.
    pub(crate) fn end(&self, cause: &'static str) {
        self.shut_down(Shutdown::Both);
        if let Some(mut state) = self.state() {
            *state = State::Ended(cause);
        }
    }
}
