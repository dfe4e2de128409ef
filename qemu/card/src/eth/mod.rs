// SPDX-License-Identifier: MIT

//! The Ethernet port and its offloads (§10).
//!
//! The port deals in frames. Ethernet QPs are queues like any other, and stay outside it: their
//! owner feeds it packets through [`Port::send`], and it fills their buffers through [`Queues`].

mod checksum;
mod coalesce;
mod delivery;
mod filter;
mod headers;
mod mac;
mod packet;
mod pauses;
pub mod pfc;
mod receive;
mod segment;
mod steering;
mod toeplitz;
mod transmit;

pub use self::delivery::{Description, Queues};
pub(crate) use self::mac::MacTx;
pub(crate) use self::pauses::watchdog;

use std::time::Duration;

use scenic_abi::command::counters::{PortCounters, PriorityCounters};
use scenic_abi::command::dcb::{SetDcb, PRIORITIES};
use scenic_abi::command::ethernet::{
    PortFlags, SetAddressFilter, SetChannels, SetFlowRule, SetPort, SetRss, SetVlanFilter,
    MAX_CHANNELS,
};
use scenic_abi::command::qp::FIRST_ETHERNET_QP;
use scenic_abi::command::split::{SetReceive, MAX_COALESCING_US};
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::wqe::{SendHeader, SendOpcode};

use self::delivery::{Placement, RxPath};
use self::filter::Filter;
use self::mac::MacController;
use self::receive::Receiver;
use self::transmit::Transmitter;
use crate::net::Mac;
use crate::priority::{self, Set};
use crate::roce::telemetry::HOP_BYTES;
use crate::roce::Datagram;
use crate::{Time, Wire, MAX_FRAME};

/// How many Ethernet QPs there can be: two sets, for a swap.
pub const QPS: u32 = 512;
/// How many channels there can be.
pub const CHANNELS: u32 = MAX_CHANNELS as u32;
/// The most entries in an Ethernet ring.
pub const DEPTH: u32 = 4096;
/// The most bytes in a frame's payload.
pub const MTU: u32 = 9000;
/// The most bytes in a packet that the port segments.
pub const SEGMENTATION_SIZE: u32 = 256 << 10;
/// How many RSS contexts there can be.
pub const RSS_CONTEXTS: u32 = 64;
/// How many flow rules there can be.
pub const FLOW_RULES: u32 = 256;

/// The speed that the port reports. It sends as fast as its wire takes frames.
pub const SPEED_MBITS: u32 = 100_000;

/// The card's one port.
pub struct Port {
    controller: MacController,
    /// One for each priority, so that a paused packet holds up no other.
    transmitters: [Transmitter; PRIORITIES],
    /// The priorities whose transmitter holds a packet.
    sending: Set,
    segmented_flows: u64,
    receiver: Receiver,
    placement: Placement,
    /// The QPs whose stamped frame has left, and when it did.
    departures: Vec<(u32, Time)>,
    /// Where a frame is built that is looped back.
    looped: Box<[u8; MAX_FRAME]>,
}

impl Port {
    /// The port after a reset: disabled, and with no carrier.
    pub fn new(address: Mac) -> Self {
        Self {
            controller: MacController::default(),
            transmitters: Default::default(),
            sending: 0,
            segmented_flows: 0,
            receiver: Receiver::new(Filter::new(address)),
            placement: Placement {
                channels: Vec::new(),
                split_threshold: SetReceive::INITIAL.split_threshold as usize,
            },
            departures: Vec::new(),
            looped: Box::new([0; MAX_FRAME]),
        }
    }

    /// Whether there is a carrier.
    pub fn link(&self) -> bool {
        self.controller.link
    }

    /// Without a carrier, frames that are sent are dropped.
    pub fn set_link(&mut self, up: bool) {
        self.controller.link = up;
    }

    /// Whether it is enabled and has a carrier.
    pub(crate) fn is_up(&self) -> bool {
        self.controller.is_up()
    }

    /// Whether a frame is within the MTU, but for the hops that switches have added to it (§12.4).
    pub(crate) fn fits_transport(&self, frame: &[u8]) -> bool {
        let filter = &self.receiver.filter;
        filter.fits(frame) || {
            let telemetry = Datagram::parse(frame).and_then(|datagram| datagram.telemetry());
            let added = telemetry.map_or(0, |trailer| trailer.hops().len() * HOP_BYTES);
            filter.fits(&frame[..frame.len() - added])
        }
    }

    /// The reply to `QueryPortCounters`.
    pub fn counters(&self) -> PortCounters {
        self.controller.counters
    }

    /// The port's share of `RX_DROP_CNT`.
    pub fn rx_drops(&self) -> u64 {
        let counters = &self.controller.counters;
        counters.rx_undersize + counters.rx_oversize + counters.rx_no_buffer
    }

    /// Runs `SetPort`.
    pub fn set_port(&mut self, port: &SetPort) -> Result<(), Status> {
        self.receiver.filter.set_port(port)?;
        self.controller.is_enabled = port.flags.contains(PortFlags::ENABLED);
        self.controller.obeys_pause = port.flags.contains(PortFlags::OBEY_PAUSE);
        Ok(())
    }

    /// Takes the settings of a valid `SetDcb`.
    pub(crate) fn set_dcb(&mut self, dcb: SetDcb) {
        self.controller.dcb = dcb;
    }

    /// The port's share of the reply to `QueryPriorityCounters`.
    pub(crate) fn priority_counters(&self, priority: usize) -> Option<PriorityCounters> {
        self.controller.priority_counters(priority)
    }

    /// Runs `SetChannels`. `exists` tells whether a number is that of an Ethernet QP.
    pub fn set_channels(
        &mut self,
        channels: &SetChannels,
        exists: impl Fn(u32) -> bool,
    ) -> Result<(), Status> {
        let qps = channels
            .qps
            .get(..channels.count as usize)
            .ok_or(Status::BadField)?;
        let qps = qps.iter().map(|&qp| FIRST_ETHERNET_QP + u32::from(qp));
        require(qps.clone().all(exists), Status::BadField)?;
        self.placement.channels = qps.map(Some).collect();
        Ok(())
    }

    /// The QPs of its channels.
    pub(crate) fn channel_qps(&self) -> impl Iterator<Item = u32> + '_ {
        self.placement.channels.iter().flatten().copied()
    }

    /// Leaves the channels of a destroyed QP without one (§10.4).
    pub fn detach_qp(&mut self, qp: u32) {
        for channel in &mut self.placement.channels {
            channel.take_if(|number| *number == qp);
        }
        for transmitter in &mut self.transmitters {
            transmitter.stamped_for.take_if(|number| *number == qp);
        }
        self.take_departure(qp);
    }

    /// Runs `SetReceive`.
    pub fn set_receive(&mut self, settings: &SetReceive) -> Result<(), Status> {
        require(
            settings.coalescing_us <= MAX_COALESCING_US,
            Status::BadField,
        )?;
        self.placement.split_threshold = settings.split_threshold as usize;
        self.receiver.coalescer.timeout = Duration::from_micros(settings.coalescing_us.into());
        Ok(())
    }

    /// Runs `SetAddressFilter`.
    pub fn set_address_filter(&mut self, filter: &SetAddressFilter) -> Result<(), Status> {
        self.receiver.filter.set_addresses(filter)
    }

    /// Runs `SetVlanFilter`.
    pub fn set_vlan_filter(&mut self, filter: &SetVlanFilter) {
        self.receiver.filter.set_vlans(filter);
    }

    /// Runs `SetRss`.
    pub fn set_rss(&mut self, number: u32, context: &SetRss) -> Result<(), Status> {
        self.receiver.steering.set_rss(number, context)
    }

    /// Runs `ClearRss`.
    pub fn clear_rss(&mut self, number: u32) -> Result<(), Status> {
        self.receiver.steering.clear_rss(number)
    }

    /// Runs `SetFlowRule`.
    pub fn set_flow_rule(&mut self, number: u32, rule: &SetFlowRule) -> Result<(), Status> {
        self.receiver.steering.set_flow_rule(number, rule)
    }

    /// Runs `ClearFlowRule`.
    pub fn clear_flow_rule(&mut self, number: u32) -> Result<(), Status> {
        self.receiver.steering.clear_flow_rule(number)
    }

    /// Counts a frame from the wire, and gives whether it is for the transport or [`Self::receive`].
    pub fn admit(&mut self, frame: &[u8], now: Time) -> bool {
        self.controller.admit(frame, now)
    }

    /// Takes an admitted frame that is not the transport's.
    pub fn receive(&mut self, frame: &[u8], now: Time, queues: &mut dyn Queues) {
        if !self.is_looped_back() {
            let mut delivery = RxPath::new(&self.placement, queues, &mut self.controller.counters);
            self.receiver.receive(frame, now, &mut delivery);
        }
    }

    /// Delivers the coalesced frames that have waited long enough. This is called once a step, and
    /// gives when to call it next if frames are still held.
    pub fn flush_idle_flows(&mut self, now: Time, queues: &mut dyn Queues) -> Option<Time> {
        let mut delivery = RxPath::new(&self.placement, queues, &mut self.controller.counters);
        self.receiver.coalescer.flush_idle(now, &mut delivery)
    }

    /// `wire` as the transport must use it, so that its frames are padded, paused and counted.
    pub(crate) fn mac<'a>(&'a mut self, wire: &'a mut dyn Wire, now: Time) -> MacTx<'a> {
        self.controller.sender(wire, self.receiver.filter.mtu, now)
    }

    /// Sends a PFC frame, and says whether the wire had room.
    pub(crate) fn send_pfc(&mut self, wire: &mut dyn Wire, pfc: pfc::Pfc, now: Time) -> bool {
        let source = self.receiver.filter.own_address;
        self.mac(wire, now).send_pfc(pfc, source)
    }

    /// Ends the pauses that are over, and gives when the next one is.
    #[inline]
    pub(crate) fn advance(&mut self, now: Time) -> Option<Time> {
        self.controller.advance(now)
    }

    /// The priorities that the peer holds back.
    pub(crate) fn paused(&self, now: Time) -> Set {
        self.controller.paused(now)
    }

    /// The priorities whose packet has frames left.
    pub(crate) fn sending(&self) -> Set {
        self.sending
    }

    pub(crate) fn bytes_sent(&self) -> u64 {
        self.controller.counters.tx_bytes
    }

    /// Whether this priority's last packet has left, so that [`Self::send`] can take another.
    pub fn can_send(&self, priority: usize) -> bool {
        !priority::contains(self.sending, priority)
    }

    /// Takes the packet of a send WQE, which `gather` fetches. The WQE is then complete.
    pub fn send(
        &mut self,
        priority: usize,
        header: &SendHeader,
        gather: impl FnOnce(&mut [u8]) -> Result<(), CompletionStatus>,
    ) -> Result<(), CompletionStatus> {
        require(
            header.opcode == SendOpcode::Frame.raw(),
            CompletionStatus::LocalOperation,
        )?;
        let (len, operands) = (header.length as usize, header.operands.into());
        if let Some(segments) = self.transmitters[priority].load(len, &operands, gather)? {
            self.controller.counters.tx_segmented_packets += 1;
            self.controller.counters.tx_segments += segments as u64;
        }
        if let Some(ports) = self.transmitters[priority].ports() {
            // A prime, so that both ports count and even ones use every bit.
            self.segmented_flows |= 1 << (ports % 61);
        }
        self.sending |= 1 << priority;
        Ok(())
    }

    /// A bit for each flow that it has segmented since the last call. Flows can share a bit.
    pub fn take_segmented_flows(&mut self) -> u64 {
        std::mem::take(&mut self.segmented_flows)
    }

    /// Has the port note for `qp` when the packet that it has just taken leaves.
    pub(crate) fn record_departure(&mut self, priority: usize, qp: u32) {
        self.transmitters[priority].stamped_for = Some(qp);
    }

    /// When the last frame of that packet left, if it has.
    pub(crate) fn take_departure(&mut self, qp: u32) -> Option<Time> {
        let position = self.departures.iter().position(|&(of, _)| of == qp)?;
        Some(self.departures.swap_remove(position).1)
    }

    /// Gives the only packet that the port holds the priority that its own headers say (§11.5).
    pub(crate) fn classify(&mut self, priority: usize) {
        if let Some((packet, tag)) = self.transmitters[priority].packet() {
            let own = priority::classify_frame(&self.controller.dcb, packet, tag);
            self.transmitters.swap(priority, own);
            self.sending = 1 << own;
        }
    }

    /// Sends this priority's next frame, and gives whether there was one and the wire had room.
    pub fn transmit(
        &mut self,
        priority: usize,
        wire: &mut dyn Wire,
        queues: &mut dyn Queues,
        now: Time,
    ) -> bool {
        let is_sent = if self.can_send(priority) {
            false
        } else if self.is_looped_back() {
            self.loop_back(priority, now, queues)
        } else {
            let mut sender = self.controller.sender(wire, self.receiver.filter.mtu, now);
            let len = sender
                .buffer(priority)
                .and_then(|buffer| self.transmitters[priority].next_frame(buffer));
            len.map(|len| sender.send(priority, len)).is_some()
        };
        if self.transmitters[priority].is_idle() {
            self.sending &= !(1 << priority);
            let stamped_for = self.transmitters[priority].stamped_for.take();
            self.departures.extend(stamped_for.map(|qp| (qp, now)));
        }
        is_sent
    }

    pub(crate) fn is_looped_back(&self) -> bool {
        self.receiver.filter.flags.contains(PortFlags::LOOPBACK)
    }

    fn loop_back(&mut self, priority: usize, now: Time, queues: &mut dyn Queues) -> bool {
        let Some(len) = self.transmitters[priority].next_frame(&mut self.looped) else {
            return false;
        };
        let mut delivery = RxPath::new(&self.placement, queues, &mut self.controller.counters);
        self.receiver
            .receive(mac::pad(&mut self.looped, len), now, &mut delivery);
        true
    }
}

fn require<E>(condition: bool, error: E) -> Result<(), E> {
    condition.then_some(()).ok_or(error)
}
