// SPDX-License-Identifier: MIT

//! UDP datagrams between two hosts, on rings as the kernel's driver lays them out.

use std::ops::RangeInclusive;

use scenic_abi::command::ethernet::SetChannels;
use scenic_abi::command::qp::{QpFlags, QpType, FIRST_ETHERNET_QP};
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::encode::WorkQueue;
use scenic_abi::memory::PHYSICAL_KEY;
use scenic_abi::ring::FIRST_INDEX;
use scenic_abi::wqe::{Frame, Offloads, Segment, SendOpcode};
use scenic_abi::PAGE_SIZE;
use scenic_card::net::*;
use scenic_driver::{pattern, Cq, Device, Qp, Request};
use scenic_rtl::timing::CYCLES_PER_US;

use crate::job::Job;
use crate::measure::Traffic;
use crate::node::{failed, ip, mac, Node};
use crate::Result;

pub const FRAME_SIZES: RangeInclusive<u32> = 60..=1514;

// As in `drivers/scenic/net/`, on x86-64.
const SEND_DEPTH: u32 = 256;
const SEND_SEGMENTS: u32 = 18;
const RECEIVE_DEPTH: u32 = 1024;
const HEADROOM: u64 = 256;
const BUFFER_SIZE: u16 = 3520;
/// The network stack aligns the IP header, and not the frame.
const SEND_OFFSET: u64 = 2;

/// A processor sends a frame, with a doorbell, in this many cycles at most.
const SEND_CYCLES: u64 = 4;
/// How often NAPI polls.
const POLL_CYCLES: u64 = 2 * CYCLES_PER_US;

const UDP_START: usize = ETHERNET_HEADER + IPV4_HEADER;
const UDP_CHECKSUM: usize = 6;
/// The payload starts with the frame's number.
const PAYLOAD_START: usize = UDP_START + UDP_HEADER;
const DISCARD_PORT: u16 = 9;

/// The ones' complement sum.
fn sum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)]);
    bytes.chunks(2).map(word).fold(0, |sum, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}

fn set_checksum(frame: &mut [u8], value: u16) {
    frame[UDP_START + UDP_CHECKSUM..][..2].copy_from_slice(&value.to_be_bytes());
}

/// A host's frame with this number. Its UDP checksum covers only the pseudo-header.
fn frame(host: usize, number: u64, size: usize) -> Vec<u8> {
    let length_from = |start| ((size - start) as u16).to_be_bytes();
    let addresses = [ip(host).octets(), ip(1 - host).octets()].concat();
    let mut header = [0; IPV4_HEADER];
    (header[0], header[8], header[9]) = (0x45, 64, PROTOCOL_UDP);
    header[2..4].copy_from_slice(&length_from(ETHERNET_HEADER));
    header[12..].copy_from_slice(&addresses);
    [header[10], header[11]] = ipv4_checksum(&header).to_be_bytes();
    let pseudo_header = [&addresses[..], &[0, PROTOCOL_UDP], &length_from(UDP_START)];
    let mut frame = [
        &mac(1 - host)[..],
        &mac(host),
        &ETHERTYPE_IPV4.to_be_bytes(),
        &header,
        &DISCARD_PORT.to_be_bytes(),
        &DISCARD_PORT.to_be_bytes(),
        &length_from(UDP_START),
        &sum(&pseudo_header.concat()).to_be_bytes(),
        &number.to_le_bytes(),
    ]
    .concat();
    frame.extend(pattern(host, number as usize * size, size - frame.len()));
    frame
}

/// Gives the number of a frame from `host`, if it is whole and has its checksum.
fn verify(host: usize, bytes: &[u8]) -> Option<u64> {
    let number = u64::from_le_bytes(*bytes.get(PAYLOAD_START..)?.first_chunk()?);
    let mut expected = frame(host, u32::try_from(number).ok()?.into(), bytes.len());
    let checksum = !sum(&expected[UDP_START..]);
    set_checksum(&mut expected, if checksum == 0 { !0 } else { checksum });
    (bytes == expected).then_some(number)
}

/// A host's one channel.
struct Channel {
    size: u32,
    is_sender: bool,
    qp: Qp,
    receive_cq: Cq,
    /// The first of a page for each entry of the two rings.
    send_pages: u64,
    receive_pages: u64,
    posted: u64,
    sent: u64,
    received: u64,
    /// Frames may be dropped, but not repeated or reordered.
    least_number: u64,
}

impl Channel {
    fn new(job: &Job, node: &mut Node) -> Result<Self> {
        let driver = &mut node.driver;
        let send_cq = driver.create_cq(SEND_DEPTH).map_err(failed("CreateCq"))?;
        let receive_cq = driver.create_cq(RECEIVE_DEPTH);
        let receive_cq = receive_cq.map_err(failed("CreateCq"))?;
        let sends = WorkQueue::for_sends(QpType::Ethernet, SEND_DEPTH, SEND_SEGMENTS, 0);
        let rings = (
            sends.expect("segments that fit"),
            WorkQueue::for_receives(RECEIVE_DEPTH, 1),
        );
        let qp = driver.create_qp(FIRST_ETHERNET_QP, QpType::Ethernet, rings, send_cq, |qp| {
            qp.flags = QpFlags::PRIVILEGED;
            (qp.receive_cq, qp.buffer_size) = (receive_cq.number, BUFFER_SIZE);
        });
        let channel = Self {
            size: job.size,
            is_sender: node.host == 0 || job.both,
            qp: qp.map_err(failed("CreateQp"))?,
            receive_cq,
            send_pages: driver.device.allocate(SEND_DEPTH as usize * PAGE_SIZE),
            receive_pages: driver.device.allocate(RECEIVE_DEPTH as usize * PAGE_SIZE),
            posted: 0,
            sent: 0,
            received: 0,
            least_number: 0,
        };
        node.batch(|node| (0..RECEIVE_DEPTH).for_each(|nth| channel.refill(node, nth.into())));
        let channels = SetChannels {
            count: 1,
            ..Default::default()
        };
        node.command(0, channels)?;
        Ok(channel)
    }

    fn buffer(&self, nth: u64) -> u64 {
        self.receive_pages + nth % u64::from(RECEIVE_DEPTH) * PAGE_SIZE as u64 + HEADROOM
    }

    fn refill(&self, node: &mut Node, nth: u64) {
        let segment = Segment {
            address: self.buffer(nth),
            length: BUFFER_SIZE.into(),
            key: PHYSICAL_KEY,
        };
        node.driver.post_receive(self.qp, &[segment]);
    }

    fn send(&mut self, node: &mut Node) {
        if !self.is_sender || self.posted - self.sent == u64::from(SEND_DEPTH) {
            return;
        }
        let page = self.posted % u64::from(SEND_DEPTH) * PAGE_SIZE as u64;
        let segment = Segment {
            address: self.send_pages + page + SEND_OFFSET,
            length: self.size,
            key: PHYSICAL_KEY,
        };
        let bytes = frame(node.host, self.posted, self.size as usize);
        node.driver.device.write_memory(segment.address, &bytes);
        let request = Request::new(SendOpcode::Frame, &[segment]).with(Frame {
            offloads: Offloads::CHECKSUM,
            checksum_start: UDP_START as u16,
            checksum_offset: UDP_CHECKSUM as u16,
            ..Default::default()
        });
        node.driver.post(self.qp, &request);
        self.posted += 1;
    }

    fn poll(&mut self, node: &mut Node) -> Result {
        let expect = |entry: &Cqe, kind, nth: u64| {
            let is_next = entry.index == FIRST_INDEX.wrapping_add(nth as u32);
            let is_right = is_next && entry.decode() == Ok((kind, CompletionStatus::Success));
            let wrong = || format!("a completion is wrong: {entry:?}");
            is_right.then_some(()).ok_or_else(wrong)
        };
        while let Some(entry) = node.driver.poll_cq(&self.qp.cq) {
            expect(&entry, CompletionKind::Send, self.sent)?;
            self.sent += 1;
        }
        let first = self.received;
        while let Some(entry) = node.driver.poll_cq(&self.receive_cq) {
            expect(&entry, CompletionKind::Receive, self.received)?;
            let mut bytes = vec![0; self.size as usize];
            let address = self.buffer(self.received);
            node.driver.device.read_memory(address, &mut bytes);
            let number = verify(1 - node.host, &bytes)
                .filter(|&number| number >= self.least_number && entry.length == self.size)
                .ok_or_else(|| format!("a frame is damaged or out of order: {entry:?}"))?;
            (self.received, self.least_number) = (self.received + 1, number + 1);
        }
        (first..self.received).for_each(|nth| self.refill(node, nth));
        Ok(())
    }
}

pub struct Ethernet([Channel; 2]);

impl Ethernet {
    pub fn new(job: &Job, nodes: &mut [Node]) -> Result<Self> {
        let mut channel = |host: usize| Channel::new(job, &mut nodes[host]);
        Ok(Self([channel(0)?, channel(1)?]))
    }
}

impl Traffic for Ethernet {
    fn act(&mut self, cycle: u64, nodes: &mut [Node]) -> Result {
        for (channel, node) in self.0.iter_mut().zip(nodes) {
            if cycle % POLL_CYCLES == 0 {
                let outcome = node.batch(|node| channel.poll(node));
                outcome.map_err(|why| node.blame(why.to_string()))?;
            }
            if cycle % SEND_CYCLES == 0 {
                channel.send(node);
            }
        }
        Ok(())
    }

    fn delivered(&self, _: &[Node]) -> Vec<Vec<u64>> {
        let receivers = (0..2).filter(|host| self.0[1 - host].is_sender);
        let bytes = |channel: &Channel| vec![channel.received * u64::from(channel.size)];
        receivers.map(|host| bytes(&self.0[host])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_needs_its_checksum_and_every_byte() {
        let mut bytes = frame(0, 5, 61);
        assert_eq!(verify(0, &bytes), None);
        let checksum = !sum(&bytes[UDP_START..]);
        set_checksum(&mut bytes, checksum);
        assert_eq!((verify(0, &bytes), verify(1, &bytes)), (Some(5), None));
        for nth in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[nth] ^= 1;
            assert_eq!(verify(0, &damaged), None, "byte {nth}");
        }
    }
}
