// SPDX-License-Identifier: MIT
//! Two QPs to a peer: one through the SCU, and a plain one that also carries short messages.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::Arc;
use std::time::Duration;

use zerocopy::IntoBytes as _;
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use crate::channel::Channel;
use crate::error::failed;
use crate::offer::Offer;
use crate::secret::random;
use crate::verbs::{Completion, Cq, Device, Exposed, Port, Qp, Region, Remote, Scu, Transfer};
use crate::{sys, Counter, Deadline, Error, Monitor, Operator, Result};

const PSN_MASK: u32 = (1 << 24) - 1;
const RECEIVE_SLOTS: usize = 8;
const MESSAGE_WORDS: usize = size_of::<Message>() / size_of::<u64>();
/// How long a QP stays to repeat its last acknowledgement, for a peer that has not left yet.
const LINGER: Duration = Duration::from_secs(2);

/// One of the two QPs.
#[derive(Clone, Copy)]
pub enum QpKind {
    Scu,
    Plain,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct QpInfo {
    gid: [u8; 16],
    qps: [u32; 2],
    mtu: u32,
    /// The first of both QPs. It is random, so that a third party cannot guess the next.
    psn: u32,
    buffer: Remote,
}

/// Tells the peer that this end is ready for a step, and where its data goes.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Message {
    /// A [`MessageKind`].
    pub kind: u64,
    /// What both ends must agree on.
    pub arguments: [u64; 2],
    pub buffer: Remote,
}

#[derive(Clone, Copy)]
pub enum MessageKind {
    Allreduce = 1,
    Broadcast,
    Rows,
    EndOfRows,
}

type ReceiveBuffers = [AtomicU64; RECEIVE_SLOTS * MESSAGE_WORDS];

pub struct Connection {
    /// First, so that the card is done with them before any region goes.
    qps: [Arc<Qp>; 2],
    cq: Arc<Cq>,
    pub monitor: Arc<Monitor>,
    counter_region: Region<'static>,
    receive_buffers: Arc<ReceiveBuffers>,
    receive_region: Region<'static>,
    /// The slots with unread messages. A peer that is further ahead is held back by RNR NAKs.
    unread: VecDeque<usize>,
    /// The completions to come for sends.
    outstanding: usize,
    own_buffer: Option<Region<'static>>,
    pub peer_buffer: Remote,
    pub own_offer: Offer,
    pub peer_offer: Offer,
    channel: Channel,
    psn: u32,
    /// How many of the peer's WRITEs on each QP earlier collectives account for.
    pub seen_writes: [u64; 2],
    port: Port,
}

impl Connection {
    /// Makes the QPs and describes them to the peer, once both ends' offers are known. Then comes
    /// [`Self::connect`], and then [`Self::await_peer`].
    pub fn new(
        device: &Arc<Device>,
        scu: Option<&Scu>,
        channel: Channel,
        [own_offer, peer_offer]: [Offer; 2],
        monitor: Arc<Monitor>,
        buffer: Option<Exposed>,
    ) -> Result<Self> {
        let socket = channel.stream.socket.clone();
        let address = socket.local_addr().map_err(failed("name the socket"))?;
        let (cq, receive_buffers) = (
            Cq::new(device)?,
            Arc::new([const { AtomicU64::new(0) }; RECEIVE_SLOTS * MESSAGE_WORDS]),
        );
        let write = sys::IBV_ACCESS_REMOTE_WRITE;
        // Rights on the plain one would get around an SCU that encrypts.
        let plain_rights = if own_offer.operator.as_ref().is_some_and(Operator::encrypts) {
            0
        } else {
            write
        };
        let mut this = Self {
            qps: [
                Qp::new(&cq, write | sys::IBV_ACCESS_REMOTE_READ)?.into(),
                Qp::new(&cq, plain_rights)?.into(),
            ],
            cq,
            counter_region: Region::atomics(device, &monitor, |it| it.counters.as_flattened())?,
            monitor,
            receive_region: Region::atomics(device, &receive_buffers, |receive_buffers| {
                &receive_buffers[..]
            })?,
            receive_buffers,
            unread: VecDeque::new(),
            outstanding: 0,
            own_buffer: buffer
                .map(|memory| Region::exposed(device, memory))
                .transpose()?,
            peer_buffer: Remote::default(),
            own_offer,
            peer_offer,
            channel,
            psn: u32::from_ne_bytes(random()?) & PSN_MASK,
            seen_writes: [0; 2],
            port: device.port(address.ip())?,
        };
        scu.map_or(Ok(()), |scu| this.qp(QpKind::Scu).attach(scu.number))?;
        for (qp, counters) in this.qps.iter().zip(&this.monitor.counters) {
            qp.count_into(&this.counter_region, counters)?;
        }
        (0..RECEIVE_SLOTS).try_for_each(|slot| this.post_receive(slot))?;
        let info = QpInfo {
            gid: this.port.gid,
            qps: this.qps.each_ref().map(|qp| qp.number()),
            mtu: this.port.mtu,
            psn: this.psn,
            buffer: this
                .own_buffer
                .as_ref()
                .map(Region::remote)
                .unwrap_or_default(),
        };
        this.monitor
            .start(this.qps[QpKind::Scu as usize].clone(), socket);
        this.channel.send(&info)?;
        Ok(this)
    }

    pub fn connect(&mut self, deadline: &Deadline) -> Result {
        let peer: QpInfo = self.channel.receive(deadline)?;
        self.port.mtu = peer.mtu.min(self.port.mtu);
        self.peer_buffer = peer.buffer;
        for (qp, number) in self.qps.iter().zip(peer.qps) {
            qp.connect(self.port, peer.gid, number, [self.psn, peer.psn])?;
        }
        self.channel.send(&())
    }

    pub fn await_peer(&mut self, deadline: &Deadline) -> Result {
        self.channel.receive(deadline)
    }

    fn qp(&self, qp: QpKind) -> &Qp {
        &self.qps[qp as usize]
    }

    fn post_receive(&self, slot: usize) -> Result {
        let start = slot * size_of::<Message>();
        self.qp(QpKind::Plain).post_receive(
            slot,
            self.receive_region
                .part(start..start + size_of::<Message>()),
        )
    }

    /// Posts a request. The last of those on a QP that [`Self::finish`] is to wait for says so.
    pub fn post(&mut self, qp: QpKind, transfer: Transfer, is_last: bool) -> Result {
        self.qp(qp).post(transfer, is_last)?;
        self.outstanding += usize::from(is_last);
        Ok(())
    }

    /// Has the card hold `qp` back until `count` new WRITEs have come on a QP of `from`.
    pub fn post_wait(&self, qp: QpKind, (from, source): (&Self, QpKind), count: u64) -> Result {
        let word = &from.monitor.counters[source as usize][Counter::RemoteWrite as usize];
        let goal = from.seen_writes[source as usize] + count;
        self.qp(qp)
            .post_wait(from.counter_region.part_of(word), goal)
    }

    pub fn has_writes(&self, qp: QpKind, count: u64) -> bool {
        let writes =
            self.monitor.counters[qp as usize][Counter::RemoteWrite as usize].load(Acquire);
        writes >= self.seen_writes[qp as usize] + count
    }

    /// Takes all completions, and fails if a request has.
    pub fn poll(&mut self) -> Result {
        while let Some(completion) = self.cq.poll()? {
            match completion {
                Completion::Received(slot) => self.unread.push_back(slot),
                _ => self.outstanding = self.outstanding.saturating_sub(1),
            }
        }
        Ok(())
    }

    /// Waits for all that has been posted. The transport itself notices if the peer is gone.
    pub fn finish(&mut self, deadline: &Deadline) -> Result {
        let poll = || self.poll().map(|()| (self.outstanding == 0).then_some(()));
        deadline.wait("a request to complete", || false, poll)
    }

    pub fn send_message(
        &mut self,
        kind: MessageKind,
        arguments: [u64; 2],
        buffer: Remote,
    ) -> Result {
        let message = Message {
            kind: kind as u64,
            arguments,
            buffer,
        };
        self.post(QpKind::Plain, Transfer::Message(message.as_bytes()), true)
    }

    /// Waits for the peer's next message, which must be for `kind`.
    pub fn receive_message(&mut self, kind: MessageKind, deadline: &Deadline) -> Result<Message> {
        let monitor = self.monitor.clone();
        let poll = || self.poll().map(|()| self.unread.pop_front());
        let slot = deadline.wait("the peer's part of the call", || monitor.has_left(), poll)?;
        let word = |at: usize| self.receive_buffers[slot * MESSAGE_WORDS + at].load(Acquire);
        let words: [u64; MESSAGE_WORDS] = std::array::from_fn(word);
        let message: Message = zerocopy::transmute!(words);
        self.post_receive(slot)?;
        match message.kind == kind as u64 {
            true => Ok(message),
            false => Err(Error::Connection("the peer is in a different call".into())),
        }
    }

    /// Tells the peer that this end wants nothing more.
    pub fn shut_down(&self) {
        self.monitor.shut_down(Shutdown::Write);
    }

    pub fn linger(self) {
        let deadline = Deadline::new(Some(LINGER), &|| false);
        let _ = deadline.wait(
            "the peer to leave",
            || self.monitor.has_left(),
            || Ok(None::<()>),
        );
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.monitor.end("the connection was closed");
    }
}
