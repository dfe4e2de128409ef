// SPDX-License-Identifier: MIT

//! RC traffic between two hosts, as perftest makes it through the provider.

use std::collections::VecDeque;

use scenic_abi::command::key::{CreateRegion, Region};
use scenic_abi::command::qp::{QpAttributes, QpType, FIRST_RDMA_QP};
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::encode::WorkQueue;
use scenic_abi::memory::{self, Access};
use scenic_abi::registers::CORE;
use scenic_abi::ring::FIRST_INDEX;
use scenic_abi::wqe::{AddressVector, Segment, SendFlags};
use scenic_abi::{PAGE_SHIFT, PAGE_SIZE};
use scenic_driver::{pattern, Cq, Qp, Request};

use crate::job::{Job, Work};
use crate::measure::Traffic;
use crate::node::{failed, gid, mac, Node, PRIORITY};
use crate::Result;

/// A processor polls once and posts one request in this many cycles, which are 16 ns.
const POST_CYCLES: u64 = 4;
const MTU: u16 = 4096;
/// A host's buffers for one direction hold this much at least, which is more than a card can. So
/// stale bytes are wrong ones.
const LEAST_MEMORY: u32 = 1 << 20;
const IOVA: u64 = 0x7f00_0000_0000;
const HOP_LIMIT: u8 = 64;
/// A priority's place in a traffic class, where it is the DSCP over 8.
const CLASS_SHIFT: u32 = 5;
const FIRST_SOURCE_PORT: u16 = 0xc000;

// perftest's defaults.
const TIMEOUT: u8 = 14;
const RETRIES: u8 = 7;
const RNR_TIMER: u8 = 12;
const SIGNAL_INTERVAL: u32 = 100;
const LONGEST_UNSIGNALLED: u32 = 8192;
const RECEIVES_PER_SEND: u32 = 4;

/// The buffers of all of an end's QPs for one direction, in one region.
#[derive(Clone, Copy)]
struct Buffers {
    key: u32,
    /// The number of the first in its machine.
    first: usize,
    /// Of each buffer. It holds whole messages.
    length: u32,
}

impl Buffers {
    /// Registers them for the data that host `source` supplies.
    fn new(node: &mut Node, job: &Job, source: usize) -> Result<Self> {
        let length = (LEAST_MEMORY / job.qps).next_multiple_of(job.size);
        let first = node.machine().buffers.len();
        let flows = (source * CORE.qps as usize..).take(job.qps as usize);
        let pages = node.machine().add_buffers(flows, length as usize);
        let region = Region {
            iova: IOVA,
            length: (pages.len() * PAGE_SIZE) as u64,
            page_list: node.driver.page_list(&pages),
            first_page: node.driver.translations(pages.len()),
            access: Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_READ,
            page_shift: PAGE_SHIFT,
            ..Default::default()
        };
        let index = first as u32 + 1;
        node.command(index, CreateRegion { region })?;
        let key = memory::key(index, 0);
        Ok(Self { key, first, length })
    }

    fn offset(&self, message: u64, size: u32) -> u64 {
        message * u64::from(size) % u64::from(self.length)
    }

    fn segment(&self, qp: usize, message: u64, size: u32) -> Segment {
        let start = qp * (self.length as usize).next_multiple_of(PAGE_SIZE);
        Segment {
            address: IOVA + start as u64 + self.offset(message, size),
            length: size,
            key: self.key,
        }
    }
}

/// A QP, and the messages that it has dealt with.
struct Connection {
    qp: Qp,
    posted: u64,
    completed: u64,
    received: u64,
}

struct End {
    host: usize,
    is_requester: bool,
    cq: Cq,
    connections: Vec<Connection>,
    /// Those whose send queues have room, in the order in which they get a request.
    ready: VecDeque<usize>,
    source: Option<Buffers>,
    sink: Option<Buffers>,
}

/// The QPs between two hosts.
pub struct Rdma<'a> {
    job: &'a Job,
    ends: [End; 2],
}

impl<'a> Rdma<'a> {
    /// The first host makes the requests. The second has `earlier` QPs to other hosts.
    pub fn new(job: &'a Job, nodes: &mut [Node], hosts: [usize; 2], earlier: u32) -> Result<Self> {
        let numbers = [FIRST_RDMA_QP, FIRST_RDMA_QP + earlier];
        let mut end = |side: usize| {
            let node = &mut nodes[hosts[side]];
            let peer = (hosts[1 - side], numbers[1 - side]);
            End::new(job, node, side == 0, numbers[side], peer)
        };
        let ends = [end(0)?, end(1)?];
        Ok(Self { job, ends })
    }

    /// Posts a request at this end, if a queue has room.
    pub fn post(&mut self, side: usize, nodes: &mut [Node]) {
        let (job, size) = (self.job, self.job.size);
        let Some(qp) = self.ends[side].ready.pop_front() else {
            return;
        };
        let (own, peer) = (&self.ends[side], &self.ends[1 - side]);
        let message = own.connections[qp].posted;
        let of = |buffers: Option<Buffers>| buffers.expect("buffers").segment(qp, message, size);
        let mut request = match job.work {
            Work::Write => Request::write(of(own.source), of(peer.sink)),
            Work::Read => Request::read(of(own.sink), of(peer.source)),
            _ => Request::send(&[of(own.source)]),
        };
        let node = &mut nodes[own.host];
        if let (true, Some(source)) = (job.inline, own.source) {
            let flow = node.machine().buffers[source.first + qp].flow;
            let offset = source.offset(message, size) as usize;
            request.inline = pattern(flow, offset, size as usize).to_vec();
            request.segments.clear();
        }
        let is_signalled = (message + 1) % signal_interval(job) == 0;
        let own = &mut self.ends[side];
        let connection = &mut own.connections[qp];
        let request = request.flag(SendFlags::SIGNALED, is_signalled);
        match job.pushes && connection.posted == connection.completed {
            true => node.driver.post_pushed(connection.qp, &request),
            false => node.driver.post(connection.qp, &request),
        };
        connection.posted += 1;
        if connection.posted - connection.completed < u64::from(job.depth) {
            own.ready.push_back(qp);
        }
    }

    /// Takes a completion at this end, and tells whether there was one.
    pub fn poll(&mut self, side: usize, nodes: &mut [Node]) -> Result<bool> {
        let End { host, cq, .. } = self.ends[side];
        let Some(entry) = nodes[host].driver.poll_cq(&cq) else {
            return Ok(false);
        };
        self.complete(side, &entry, nodes)
            .map_err(|why| nodes[host].blame(format!("{why}: {entry:?}")))?;
        Ok(true)
    }

    fn complete(&mut self, side: usize, entry: &Cqe, nodes: &mut [Node]) -> Result {
        let job = self.job;
        let Ok((kind, CompletionStatus::Success)) = entry.decode() else {
            return Err("a request has failed".into());
        };
        let own = &mut self.ends[side];
        let qp = entry.qp.wrapping_sub(own.connections[0].qp.number) as usize;
        let connection = own.connections.get_mut(qp).ok_or("the QP is unknown")?;
        let (messages, sink_side) = match (kind, job.work, own.sink) {
            (CompletionKind::Receive, Work::Send, Some(sink)) if entry.length == job.size => {
                let next = connection.received + u64::from(receive_depth(job));
                let segment = sink.segment(qp, next, job.size);
                nodes[own.host]
                    .driver
                    .post_receive(connection.qp, &[segment]);
                connection.received += 1;
                (connection.received, side)
            }
            (CompletionKind::Write, Work::Write, _)
            | (CompletionKind::Read, Work::Read, _)
            | (CompletionKind::Send, Work::Send, _)
                if connection.completed + signal_interval(job) <= connection.posted =>
            {
                if connection.posted - connection.completed == u64::from(job.depth) {
                    own.ready.push_back(qp);
                }
                connection.completed += signal_interval(job);
                let is_read = job.work == Work::Read;
                (connection.completed, if is_read { side } else { 1 - side })
            }
            _ => return Err("no such request is outstanding".into()),
        };
        if entry.index != FIRST_INDEX.wrapping_add(messages as u32).wrapping_sub(1) {
            return Err("a completion is out of order".into());
        }
        let arrived = self.ends[sink_side].received(nodes).nth(qp);
        if arrived < Some(messages * u64::from(job.size)) {
            return Err("a completion has come before its bytes".into());
        }
        Ok(())
    }
}

impl Traffic for Rdma<'_> {
    fn act(&mut self, cycle: u64, nodes: &mut [Node]) -> Result {
        if cycle % POST_CYCLES == 0 {
            for side in 0..2 {
                self.poll(side, nodes)?;
                self.post(side, nodes);
            }
        }
        Ok(())
    }

    fn delivered(&self, nodes: &[Node]) -> Vec<Vec<u64>> {
        let sinks = self.ends.iter().filter(|end| end.sink.is_some());
        sinks.map(|end| end.received(nodes).collect()).collect()
    }
}

fn signal_interval(job: &Job) -> u64 {
    match job.size > LONGEST_UNSIGNALLED {
        true => 1,
        false => SIGNAL_INTERVAL.min(job.depth).into(),
    }
}

fn receive_depth(job: &Job) -> u32 {
    match job.work {
        Work::Send => RECEIVES_PER_SEND * job.depth,
        _ => 1,
    }
}

impl End {
    /// Its QPs count from `first_qp`, and those of the peer's host from the number beside that.
    fn new(
        job: &Job,
        node: &mut Node,
        is_first: bool,
        first_qp: u32,
        (peer, first_remote_qp): (usize, u32),
    ) -> Result<Self> {
        let (host, is_source) = (node.host, is_first != (job.work == Work::Read));
        let mut buffers = |is_needed: bool, source| {
            let buffers = (is_needed || job.both).then(|| Buffers::new(node, job, source));
            buffers.transpose()
        };
        let (source, sink) = (buffers(is_source, host)?, buffers(!is_source, peer)?);
        let entries = job.qps * (job.depth + receive_depth(job));
        let cq = node.driver.create_cq(entries.min(CORE.completion_depth));
        let mut end = Self {
            host,
            is_requester: is_first || job.both,
            cq: cq.map_err(failed("CreateCq"))?,
            connections: Vec::new(),
            ready: VecDeque::new(),
            source,
            sink,
        };
        for nth in 0..job.qps {
            end.connect(job, node, first_qp + nth, (peer, first_remote_qp + nth))?;
        }
        Ok(end)
    }

    fn connect(&mut self, job: &Job, node: &mut Node, number: u32, peer: (usize, u32)) -> Result {
        let inline = if job.inline { job.size } else { 0 };
        let sends = WorkQueue::for_sends(QpType::Rc, job.depth, 1, inline);
        let rings = (
            sends.expect("a depth and a size that the job has checked"),
            WorkQueue::for_receives(receive_depth(job), 1),
        );
        let qp = node
            .driver
            .create_qp(number, QpType::Rc, rings, self.cq, |_| {})
            .map_err(failed("CreateQp"))?;
        let attributes = QpAttributes {
            address: AddressVector {
                gid: gid(peer.0),
                mac: mac(peer.0),
                hop_limit: HOP_LIMIT,
                traffic_class: PRIORITY << CLASS_SHIFT,
                priority: PRIORITY,
                source_port: FIRST_SOURCE_PORT + number as u16,
                ..Default::default()
            },
            remote_qp: peer.1,
            access: Access::REMOTE_WRITE | Access::REMOTE_READ,
            mtu: MTU,
            timeout: TIMEOUT,
            retries: RETRIES,
            rnr_retries: RETRIES,
            rnr_timer: RNR_TIMER,
            requester_reads: CORE.reads_in_flight as u8,
            responder_reads: CORE.reads_in_flight as u8,
            ..Default::default()
        };
        let ready = match self.is_requester {
            true => node.driver.reset_to_rts(qp, attributes),
            false => node.driver.reset_to_rtr(qp, attributes),
        };
        ready.map_err(failed("ModifyQp"))?;

        let nth = self.connections.len();
        if let (Work::Send, Some(sink)) = (job.work, self.sink) {
            node.batch(|node| {
                for message in 0..receive_depth(job).into() {
                    let segment = sink.segment(nth, message, job.size);
                    node.driver.post_receive(qp, &[segment]);
                }
            });
        }
        self.ready.extend(self.is_requester.then_some(nth));
        self.connections.push(Connection {
            qp,
            posted: 0,
            completed: 0,
            received: 0,
        });
        Ok(())
    }

    /// The bytes that have reached the memory of each of its QPs.
    fn received<'a>(&self, nodes: &'a [Node]) -> impl Iterator<Item = u64> + 'a {
        let first = self.sink.expect("a sink").first;
        let buffers = &nodes[self.host].driver.device.machine.buffers[first..];
        (buffers[..self.connections.len()].iter()).map(|buffer| buffer.received)
    }
}
