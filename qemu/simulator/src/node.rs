// SPDX-License-Identifier: MIT

//! A host of the simulation: its card, set up for a run, and its QPs.

use std::net::Ipv4Addr;

use scenic_abi::command::ethernet::{PortFlags, SetPort};
use scenic_abi::command::key::{CreateRegion, Region};
use scenic_abi::command::qp::{QpAttributes, QpType, SetGid, FIRST_RDMA_QP};
use scenic_abi::command::{Command, Status};
use scenic_abi::encode::WorkQueue;
use scenic_abi::memory::{self, Access, MAX_PAGE_SHIFT};
use scenic_abi::registers::HPDE_PROG_CTRL;
use scenic_abi::wqe::{AddressVector, Remote, Segment, SendFlags, SendOpcode};
use scenic_abi::{Gid, Mac};
use scenic_card::net::ETHERTYPE_VLAN;
use scenic_card::{Card, Config, LIMITS};
use scenic_driver::{Cq, Device, Driver, Qp};

use crate::machine::{Machine, Model};
use crate::payload::{Stream, LAP};
use crate::policy;
use crate::scenario::{Flow, Run};

/// The messages that a QP can have posted.
pub const DEPTH: u32 = 128;

const EVENTS: u32 = 64;
/// The doorbell records of no QP: the EQ's, the CQ's, and record 0, which the driver leaves free.
const OTHER_RECORDS: usize = 3;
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

/// Says that a card has failed `command`.
fn failed(command: impl std::fmt::Display) -> impl FnOnce(Status) -> String {
    move |status| format!("a card answered {command} with {status:?}")
}

pub struct Node {
    pub driver: Driver<Model>,
    host: usize,
    cq: Cq,
    /// Each QP, and the connection that it serves.
    qps: Vec<(Qp, usize)>,
}

impl Node {
    /// Brings up a card that will have `qps` QPs, of which no more than the card allows.
    pub fn new(host: usize, qps: u32) -> Result<Self, String> {
        let mut machine = Machine::new(OTHER_RECORDS + qps as usize);
        let mut card = Card::new(Config { mac: mac(host) });
        card.set_link(&mut machine, true);
        let mut driver = Driver::new(Model { card, machine });
        driver.set_mailbox(driver.mailbox);
        driver.create_eq(EVENTS, 0).map_err(failed("CreateEq"))?;
        let cq = driver.create_cq(qps.max(1) * DEPTH);
        Ok(Self {
            driver,
            host,
            cq: cq.map_err(failed("CreateCq"))?,
            qps: Vec::new(),
        })
    }

    pub fn model(&mut self) -> &mut Model {
        &mut self.driver.device
    }

    /// Runs a command, as if at the start of time. Once traffic flows, only queries may be run.
    pub fn command<C: Command>(&mut self, object: u32, body: C) -> Result<C::Reply, String> {
        let reply = self.driver.command(object, body);
        reply.map_err(|status| failed(format_args!("{:?}", C::OPCODE))(status))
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
        if let Some(file) = &run.policy {
            policy::load(&mut self.driver, file)?;
            self.model().write_register(HPDE_PROG_CTRL, 1);
        }
        Ok(())
    }

    /// Creates a QP for `connection`, with a region that holds its stream.
    pub fn create_qp(&mut self, connection: usize) -> Result<Endpoint, String> {
        let end = Endpoint {
            host: self.host,
            qp: self.qps.len(),
        };
        let start = self.model().machine.add_stream(Stream::new(connection));
        // A message may start at the very end of a lap, and be as long as one.
        let length = 2 * u64::from(LAP);
        let pages: Vec<u64> = (start..start + length)
            .step_by(1 << MAX_PAGE_SHIFT)
            .collect();
        let region = Region {
            length,
            page_list: self.driver.page_list(&pages),
            first_page: self.driver.translations(pages.len()),
            access: Access::LOCAL_WRITE | Access::REMOTE_WRITE,
            page_shift: MAX_PAGE_SHIFT,
            ..Default::default()
        };
        self.command(memory::key_index(end.key()), CreateRegion { region })?;
        let send = WorkQueue::for_sends(QpType::Rc, DEPTH, 1, 0).expect("one segment fits");
        let qp = self
            .driver
            .create_qp(end.number(), QpType::Rc, (send, None), self.cq, |_| {});
        self.qps.push((qp.map_err(failed("CreateQp"))?, connection));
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
        let (qp, _) = self.qps[own.qp];
        self.driver
            .shape(qp, run.multipath, flow.limit_kbps)
            .map_err(failed("ShapeQp"))?;
        let attributes = QpAttributes {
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
        self.driver
            .reset_to_rts(qp, attributes)
            .map_err(failed("ModifyQp"))
    }

    /// Posts a WRITE of `length` bytes, from `position` in the stream of `own` to that of `peer`.
    pub fn post(&mut self, [own, peer]: [Endpoint; 2], position: u64, length: u32) {
        let (qp, _) = &self.qps[own.qp];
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
        self.driver.post_with(&qp.send, |mut wqe| {
            wqe.segment(source).expect("a lap fits in a message");
            wqe.finish_send(SendOpcode::Write, SendFlags::SIGNALED, 0, target.into());
        });
    }

    /// Takes the next completion, and gives its connection and whether it is a success.
    pub fn poll(&mut self) -> Option<(usize, bool)> {
        let entry = self.driver.poll_cq(&self.cq)?;
        let (_, connection) = self.qps[(entry.qp - FIRST_RDMA_QP) as usize];
        Some((connection, entry.status == 0))
    }
}
