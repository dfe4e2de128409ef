// SPDX-License-Identifier: MIT

//! The least of a driver. Like a real one, it reaches its card by registers, rings and doorbells.

use std::net::Ipv4Addr;

use scenic_abi::command::congestion::{ShapeMask, ShapeQp};
use scenic_abi::command::ethernet::{PortFlags, SetPort};
use scenic_abi::command::key::{CreateRegion, Region};
use scenic_abi::command::policy::{LoadPolicy, PolicyRefusal, WritePolicy, POLICY_CHUNK_SIZE};
use scenic_abi::command::qp::{
    CreateQp, ModifyQp, QpAttributes, QpMask, QpState, QpType, SetGid, FIRST_RDMA_QP,
};
use scenic_abi::command::queue::{CreateCq, CreateEq};
use scenic_abi::command::{Command, Status};
use scenic_abi::cqe::Cqe;
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::encode::{Encoder, WorkQueue};
use scenic_abi::eqe::Eqe;
use scenic_abi::memory::{self, Access, RingDescriptor, MAX_PAGE_SHIFT};
use scenic_abi::registers::{COMMAND_STATUS, HPDE_PROG_CTRL, MAILBOX_LOW};
use scenic_abi::ring::{stamp, Geometry, FIRST_INDEX};
use scenic_abi::wqe::{AddressVector, Remote, Segment, SendFlags, SendOpcode};
use scenic_abi::{Gid, Mac, PAGE_SIZE};
use scenic_card::net::ETHERTYPE_VLAN;
use scenic_card::{Card, Config, Time, LIMITS};
use zerocopy::{FromBytes, IntoBytes};

use crate::machine::Machine;
use crate::payload::{Stream, LAP};
use crate::scenario::{Flow, Run};

/// The messages that a QP can have posted.
pub const DEPTH: u32 = 128;

const EVENTS: u32 = 64;
/// With these a QP waits 67 ms for an answer and tries 7 more times, as perftest's do.
const TIMEOUT: u8 = 14;
const RETRIES: u8 = 7;
const HOP_LIMIT: u8 = 64;
/// A priority's place in a traffic class, where it is the DSCP over 8.
const CLASS_SHIFT: u32 = 5;

pub fn mac(host: usize) -> Mac {
    let [high, low] = (host as u16).to_be_bytes();
    [0x02, 0x5c, 0xe1, 0, high, low]
}

/// An address of the block that RFC 2544 sets aside for benchmarks.
fn gid(host: usize) -> Gid {
    let [high, low] = (host as u16 + 1).to_be_bytes();
    Ipv4Addr::new(198, 18, high, low).to_ipv6_mapped().octets()
}

/// One end of a connection. A host's QPs count from 0, and each has the stream of its number.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub host: usize,
    pub qp: usize,
}

impl Endpoint {
    fn number(self) -> u32 {
        FIRST_RDMA_QP + self.qp as u32
    }

    /// Of the region that holds its stream.
    fn key(self) -> u32 {
        memory::key(self.number(), 0)
    }
}

struct Ring {
    base: u64,
    geometry: Geometry,
    descriptor: RingDescriptor,
    doorbell: Record,
    /// The next entry that the driver fills or takes.
    index: u32,
}

impl Ring {
    fn new(machine: &mut Machine, geometry: Geometry) -> Self {
        let base = machine.allocate(geometry.size());
        let pages: Vec<u64> = (base..).step_by(PAGE_SIZE).take(geometry.pages()).collect();
        Self {
            base,
            geometry,
            descriptor: RingDescriptor::new(machine.list(&pages), geometry),
            doorbell: machine.add_record(),
            index: FIRST_INDEX,
        }
    }

    fn entry<'a>(&self, machine: &'a mut Machine) -> &'a mut [u8] {
        let address = self.base + self.geometry.offset(self.index) as u64;
        machine.bytes(address, self.geometry.stride())
    }

    fn advance(&mut self, machine: &Machine, slot: Slot) {
        self.index = self.index.wrapping_add(1);
        machine.ring(self.doorbell, slot, self.index);
    }
}

/// A card in its machine.
pub struct Driver {
    pub card: Card,
    pub machine: Machine,
    host: usize,
    mailbox: u64,
    /// The one CQ.
    completions: Ring,
    send_queue: WorkQueue,
    /// Each QP's send ring, and the connection that it serves.
    qps: Vec<(Ring, usize)>,
}

impl Driver {
    /// Brings up a card that will have `qps` QPs, of which no more than the card allows.
    pub fn new(host: usize, qps: u32) -> Result<Self, String> {
        let mut machine = Machine::default();
        let mut card = Card::new(Config { mac: mac(host) });
        card.set_link(&mut machine, true);
        let mut ring = |geometry: Option<Geometry>| {
            Ring::new(&mut machine, geometry.expect("the depth is within bounds"))
        };
        let (events, completions) = (ring(Eqe::ring(EVENTS)), ring(Cqe::ring(qps.max(1) * DEPTH)));
        let eq = CreateEq {
            ring: events.descriptor,
            doorbell: events.doorbell,
            ..Default::default()
        };
        let cq = CreateCq {
            ring: completions.descriptor,
            doorbell: completions.doorbell,
            ..Default::default()
        };
        let mut driver = Self {
            mailbox: machine.allocate(PAGE_SIZE),
            card,
            machine,
            host,
            completions,
            send_queue: WorkQueue::for_sends(QpType::Rc, DEPTH, 1, 0).expect("one segment fits"),
            qps: Vec::new(),
        };
        driver.write(MAILBOX_LOW, driver.mailbox as u32);
        driver.command(0, eq)?;
        driver.command(0, cq)?;
        Ok(driver)
    }

    fn write(&mut self, register: usize, value: u32) {
        let (offset, data) = (register as u64, value.to_le_bytes());
        self.card
            .write_register(&mut self.machine, Time(0), offset, &data);
    }

    /// Runs a command, as if at the start of time. Once traffic flows, only queries may be run.
    pub fn command<C: Command>(&mut self, object: u32, body: C) -> Result<C::Reply, String> {
        let refusal = |status| format!("a card answered {:?} with {status:?}", C::OPCODE);
        let start = C::OPCODE.start(object);
        self.machine
            .bytes(self.mailbox, size_of::<C>())
            .copy_from_slice(body.as_bytes());
        self.write(C::OPCODE.register(), start.expect("objects are few"));
        let mut status = 0u32;
        self.card
            .read_register(COMMAND_STATUS as u64, status.as_mut_bytes());
        let reply = self.machine.bytes(self.mailbox, size_of::<C::Reply>());
        match (Status::from_raw(status), C::Reply::read_from_bytes(reply)) {
            (Some(Status::Success), Ok(reply)) => Ok(reply),
            (status, _) => Err(refusal(status)),
        }
    }

    /// Gives the card its address and the settings of `run`.
    pub fn configure(&mut self, run: &Run) -> Result<(), String> {
        let address = SetGid {
            gid: gid(self.host),
            mac: mac(self.host),
            tag_protocols: [run.vlan.map_or(0, |_| ETHERTYPE_VLAN), 0],
            vlans: [run.vlan.unwrap_or(0), 0],
            ..Default::default()
        };
        let port = SetPort {
            mac: mac(self.host),
            flags: PortFlags::ENABLED,
            mtu: LIMITS.ethernet_mtu,
            ..Default::default()
        };
        self.command(0, address)?;
        self.command(0, port)?;
        self.command(0, run.dcb)?;
        self.command(0, run.congestion)?;
        let policy = run.policy.as_deref();
        policy.map_or(Ok(()), |file| self.run_policy(file))
    }

    /// Loads a policy and starts the engine, or tells why the card refuses it.
    pub fn run_policy(&mut self, file: &[u8]) -> Result<(), String> {
        for (number, chunk) in file.chunks(POLICY_CHUNK_SIZE).enumerate() {
            let mut piece = WritePolicy {
                offset: (number * POLICY_CHUNK_SIZE) as u32,
                length: chunk.len() as u32,
                ..Default::default()
            };
            piece.bytes[..chunk.len()].copy_from_slice(chunk);
            self.command(0, piece)?;
        }
        if let Some(refusal) = PolicyRefusal::from_raw(self.command(0, LoadPolicy {})?.refusal) {
            return Err(refusal.sentence().to_string_lossy().into());
        }
        self.write(HPDE_PROG_CTRL, 1);
        Ok(())
    }

    /// Creates a QP for `connection`, with a region that holds its stream.
    pub fn create_qp(&mut self, connection: usize) -> Result<Endpoint, String> {
        let end = Endpoint {
            host: self.host,
            qp: self.qps.len(),
        };
        let start = self.machine.add_stream(Stream::new(connection));
        // A message may start at the very end of a lap, and be as long as one.
        let length = 2 * u64::from(LAP);
        let pages: Vec<u64> = (start..start + length)
            .step_by(1 << MAX_PAGE_SHIFT)
            .collect();
        let region = Region {
            length,
            page_list: self.machine.list(&pages),
            access: Access::LOCAL_WRITE | Access::REMOTE_WRITE,
            page_shift: MAX_PAGE_SHIFT,
            ..Default::default()
        };
        self.command(memory::key_index(end.key()), CreateRegion { region })?;
        let ring = Ring::new(&mut self.machine, self.send_queue.geometry());
        let context = CreateQp {
            send_ring: ring.descriptor,
            doorbell: ring.doorbell,
            qp_type: QpType::Rc.raw(),
            ..Default::default()
        };
        self.command(end.number(), context)?;
        self.qps.push((ring, connection));
        Ok(end)
    }

    /// Takes the QP `own` to RTS.
    pub fn connect(
        &mut self,
        [own, peer]: [Endpoint; 2],
        source_port: u16,
        flow: &Flow,
        run: &Run,
    ) -> Result<(), String> {
        let shape = ShapeQp {
            mask: ShapeMask::ALL,
            multipath: run.multipath.raw(),
            reserved: 0,
            rate_limit_kbps: flow.limit_kbps,
        };
        self.command(own.number(), shape)?;
        let mut attributes = QpAttributes {
            address: AddressVector {
                gid: gid(peer.host),
                mac: mac(peer.host),
                hop_limit: HOP_LIMIT,
                traffic_class: flow.priority << CLASS_SHIFT,
                priority: flow.priority,
                source_port,
                ..Default::default()
            },
            remote_qp: peer.number(),
            access: Access::REMOTE_WRITE,
            mtu: run.mtu,
            timeout: TIMEOUT,
            retries: RETRIES,
            ..Default::default()
        };
        for (state, mask) in [
            (QpState::Init, QpMask::ALL),
            (QpState::Rtr, QpMask::STATE),
            (QpState::Rts, QpMask::STATE),
        ] {
            attributes.state = state.raw();
            let change = ModifyQp {
                mask,
                reserved: 0,
                attributes,
            };
            self.command(own.number(), change)?;
        }
        Ok(())
    }

    /// Posts a WRITE of `length` bytes, from `position` in the stream of `own` to that of `peer`.
    pub fn post(&mut self, [own, peer]: [Endpoint; 2], position: u64, length: u32) {
        let (ring, _) = &mut self.qps[own.qp];
        let address = position % u64::from(LAP);
        let source = Segment {
            address,
            length,
            key: own.key(),
        };
        let target = Remote {
            address,
            key: peer.key(),
            ..Default::default()
        };
        let mut encoder = Encoder::new(&self.send_queue, ring.entry(&mut self.machine));
        encoder.segment(source).expect("a lap fits in a message");
        encoder.finish_send(SendOpcode::Write, SendFlags::SIGNALED, 0, target.into());
        ring.advance(&self.machine, Slot::Send);
    }

    /// Takes the next completion, and gives its connection and whether it is a success.
    pub fn poll(&mut self) -> Option<(usize, bool)> {
        let entry = Cqe::read_from_bytes(self.completions.entry(&mut self.machine)).ok()?;
        if entry.stamp != stamp(self.completions.index) {
            return None;
        }
        self.completions.advance(&self.machine, Slot::Consumer);
        let (_, connection) = self.qps[(entry.qp - FIRST_RDMA_QP) as usize];
        Some((connection, entry.status == 0))
    }
}
