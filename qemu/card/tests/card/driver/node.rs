// SPDX-License-Identifier: MIT

//! One card with its driver: commands, EQs, CQs and regions.

use std::net::{Ipv4Addr, Ipv6Addr};

use scenic_abi::command::counters::{QueryRdmaCounters, RdmaCounters};
use scenic_abi::command::ethernet::{PortFlags, SetPort};
use scenic_abi::command::qp::SetGid;
use scenic_abi::command::queue::{CreateCq, CreateEq};
use scenic_abi::command::{key, Command, Opcode};
use scenic_abi::doorbell::Record;
use scenic_abi::eqe::Eqe;
use scenic_abi::memory::{self, RingDescriptor, ADDRESSES_PER_LIST_PAGE};
use scenic_abi::registers::{COMMAND_STATUS, MAILBOX_HIGH, MAILBOX_LOW};
use scenic_abi::ring::{stamp, Geometry, FIRST_INDEX};
use scenic_abi::{Layout, PAGE_SHIFT, PAGE_SIZE};
use scenic_card::net::ETHERTYPE_VLAN;
use scenic_card::{Card, Config, Time, LIMITS};
use zerocopy::{FromBytes, IntoBytes};

use super::*;

pub const PD: u32 = 7;

pub fn mac(side: usize) -> [u8; 6] {
    [2, 0, 0, 0, 0, side as u8 + 1]
}

/// Entry 0 of a node's GID table is IPv4, and entry 4 is IPv6 on VLAN 100.
pub fn gid(side: usize, index: u8) -> [u8; 16] {
    match index {
        0 => Ipv4Addr::new(192, 0, 2, side as u8 + 1)
            .to_ipv6_mapped()
            .octets(),
        _ => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, side as u16 + 1).octets(),
    }
}

#[derive(Clone, Copy)]
pub struct Ring {
    pub base: u64,
    pub geometry: Geometry,
    pub descriptor: RingDescriptor,
}

impl Ring {
    pub fn entry<'a>(&self, machine: &'a mut Machine, index: u32) -> &'a mut [u8] {
        machine.bytes(
            self.base + self.geometry.offset(index) as u64,
            self.geometry.stride(),
        )
    }

    /// Consumes the next CQE or EQE, if the card has written it.
    fn pop<T: Layout>(&self, machine: &mut Machine, record: Record) -> Option<T> {
        let index = machine.slot(record, Slot::Consumer);
        let entry = self.entry(machine, index);
        let value = entry
            .ends_with(&stamp(index).to_le_bytes())
            .then(|| T::read_from_bytes(entry).ok())??;
        machine.ring(record, Slot::Consumer, index.wrapping_add(1));
        Some(value)
    }
}

#[derive(Clone, Copy)]
pub struct Cq {
    pub number: u32,
    pub ring: Ring,
    pub record: Record,
}

/// A region whose pages lie in memory in reverse, and which starts in the middle of the first.
#[derive(Clone)]
pub struct Region {
    pub key: u32,
    pub context: key::Region,
    pub pages: Vec<u64>,
}

impl Region {
    pub fn index(&self) -> u32 {
        memory::key_index(self.key)
    }

    pub fn segment(&self, offset: usize, length: usize) -> Segment {
        Segment {
            address: self.context.iova + offset as u64,
            length: length as u32,
            key: self.key,
        }
    }

    /// The address and length of each contiguous piece.
    fn runs(&self) -> impl Iterator<Item = (u64, usize)> + '_ {
        let start = self.context.offset as usize;
        let end = start + self.context.length as usize;
        self.pages
            .iter()
            .zip((0..).step_by(PAGE_SIZE))
            .map(move |(page, at)| {
                let skip = start.saturating_sub(at);
                (page + skip as u64, PAGE_SIZE.min(end - at) - skip)
            })
    }
}

pub struct Node {
    pub card: Card,
    pub machine: Machine,
    pub now: Time,
    pub mailbox: u64,
    /// The commands run so far, with their bodies.
    pub bodies: Vec<(Opcode, Vec<u8>)>,
    /// EQ 0, as a ring and a record.
    eq: Option<(Ring, Record)>,
    records: u32,
    cqs: u32,
    keys: u32,
    pub(super) qps: u32,
}

impl Node {
    /// A card that has been given nothing.
    pub fn bare(side: usize) -> Self {
        let mut machine = Machine::default();
        let mailbox = machine.allocate(PAGE_SIZE);
        let card = Card::new(Config { mac: mac(side) });
        Self {
            card,
            machine,
            now: Time(0),
            mailbox,
            bodies: vec![],
            eq: None,
            records: 0,
            cqs: 0,
            keys: 0,
            qps: 1,
        }
    }

    /// A card with a carrier, an enabled port, a mailbox, EQ 0 and two GIDs.
    pub fn new(side: usize) -> Self {
        let mut node = Self::bare(side);
        node.set_link(true);
        node.set_mailbox(node.mailbox);
        let (ring, doorbell) = (node.ring(Eqe::ring(16).unwrap()), node.record());
        node.command(
            0,
            CreateEq {
                ring: ring.descriptor,
                doorbell,
                ..Default::default()
            },
        )
        .unwrap();
        node.eq = Some((ring, doorbell));
        node.set_port(side, PortFlags::ENABLED, LIMITS.ethernet_mtu);
        node.set_gid(side, 0, &[]).unwrap();
        node.set_gid(side, 4, &[[ETHERTYPE_VLAN, 100]]).unwrap();
        node
    }

    pub fn set_port(&mut self, side: usize, flags: PortFlags, mtu: u32) {
        let port = SetPort {
            mac: mac(side),
            flags,
            mtu,
            ..Default::default()
        };
        self.command(0, port).unwrap();
    }

    /// Fills an entry of the GID table. A tag is a protocol and a VLAN.
    pub fn set_gid(&mut self, side: usize, index: u8, tags: &[[u16; 2]]) -> Result<(), Status> {
        let field = |field| std::array::from_fn(|tag| tags.get(tag).map_or(0, |tag| tag[field]));
        let entry = SetGid {
            gid: gid(side, index),
            mac: mac(side),
            tag_protocols: field(0),
            vlans: field(1),
            ..Default::default()
        };
        self.command(index.into(), entry)
    }

    pub fn set_link(&mut self, up: bool) {
        self.card.set_link(&mut self.machine, up);
    }

    pub fn read_bytes(&mut self, offset: usize, data: &mut [u8]) {
        self.card.read_register(offset as u64, data);
    }

    pub fn read(&mut self, offset: usize) -> u32 {
        let mut word = [0; 4];
        self.read_bytes(offset, &mut word);
        u32::from_le_bytes(word)
    }

    pub fn write(&mut self, offset: usize, value: u32) {
        self.card.write_register(
            &mut self.machine,
            self.now,
            offset as u64,
            &value.to_le_bytes(),
        );
    }

    pub fn set_mailbox(&mut self, address: u64) {
        self.write(MAILBOX_LOW, address as u32);
        self.write(MAILBOX_HIGH, (address >> 32) as u32);
    }

    /// Writes `value` to a command register, and gives the status.
    pub fn start(&mut self, register: usize, value: u32) -> Status {
        self.write(register, value);
        Status::from_raw(self.read(COMMAND_STATUS)).unwrap()
    }

    pub fn command<C: Command>(&mut self, object: u32, body: C) -> Result<C::Reply, Status> {
        self.machine
            .bytes(self.mailbox, size_of::<C>())
            .copy_from_slice(body.as_bytes());
        self.bodies.push((C::OPCODE, body.as_bytes().to_vec()));
        match self.start(C::OPCODE.register(), C::OPCODE.start(object).unwrap()) {
            Status::Success => {
                let reply = self.machine.bytes(self.mailbox, size_of::<C::Reply>());
                Ok(C::Reply::read_from_bytes(reply).ok().unwrap())
            }
            status => Err(status),
        }
    }

    pub fn counters(&mut self) -> RdmaCounters {
        self.command(0, QueryRdmaCounters {}).unwrap()
    }

    pub fn record(&mut self) -> Record {
        self.records += 1;
        Record(self.records)
    }

    pub fn key_index(&mut self) -> u32 {
        self.keys += 1;
        self.keys
    }

    pub fn page_list(&mut self, pages: &[u64]) -> u64 {
        // Built from the end, so that each list page can link to the next.
        pages
            .chunks(ADDRESSES_PER_LIST_PAGE)
            .rev()
            .fold(0, |link: u64, chunk| {
                let page = self.machine.allocate(PAGE_SIZE);
                let bytes = self.machine.bytes(page, PAGE_SIZE);
                chunk.write_to_prefix(bytes).unwrap();
                link.write_to_suffix(bytes).unwrap();
                page
            })
    }

    pub fn ring(&mut self, geometry: Geometry) -> Ring {
        let base = self.machine.allocate(geometry.size());
        let pages: Vec<u64> = (base..).step_by(PAGE_SIZE).take(geometry.pages()).collect();
        Ring {
            base,
            geometry,
            descriptor: RingDescriptor::new(self.page_list(&pages), geometry),
        }
    }

    pub fn cq(&mut self, depth: u32) -> Cq {
        let (number, ring, record) = (
            self.cqs,
            self.ring(Cqe::ring(depth).unwrap()),
            self.record(),
        );
        self.cqs += 1;
        let context = CreateCq {
            ring: ring.descriptor,
            doorbell: record,
            cookie: !number,
            ..Default::default()
        };
        self.command(number, context).unwrap();
        assert_eq!(self.machine.slot(record, Slot::Consumer), FIRST_INDEX);
        Cq {
            number,
            ring,
            record,
        }
    }

    pub fn poll_one(&mut self, cq: Cq) -> Option<Cqe> {
        cq.ring.pop(&mut self.machine, cq.record)
    }

    pub fn poll(&mut self, cq: Cq) -> Vec<Cqe> {
        std::iter::from_fn(|| self.poll_one(cq)).collect()
    }

    pub fn statuses(&mut self, cq: Cq) -> Vec<CompletionStatus> {
        self.poll(cq)
            .iter()
            .map(|entry| entry.decode().unwrap().1)
            .collect()
    }

    /// Consumes the one completion that there must be, which must be a success.
    #[track_caller]
    pub fn success(&mut self, cq: Cq) -> Cqe {
        let entries = self.poll(cq);
        assert!(
            matches!(entries[..], [Cqe { status: 0, .. }]),
            "{entries:?}"
        );
        entries[0]
    }

    pub fn arm(&mut self, cq: Cq, slot: Slot) {
        self.machine
            .ring(cq.record, slot, self.machine.slot(cq.record, slot) + 1);
    }

    pub fn event_entries(&mut self) -> Vec<Eqe> {
        let (ring, record) = self.eq.unwrap();
        std::iter::from_fn(|| ring.pop(&mut self.machine, record)).collect()
    }

    pub fn events(&mut self) -> Vec<EventKind> {
        self.event_entries()
            .iter()
            .map(|entry| EventKind::from_raw(entry.kind).unwrap())
            .collect()
    }

    /// Lays a region out, and leaves registering it to the caller.
    pub fn unregistered(&mut self, length: usize, access: Access) -> Region {
        let (offset, variant) = (0x808, 0x5a);
        let base = self.machine.allocate(offset + length);
        let count = (offset + length).div_ceil(PAGE_SIZE);
        let pages: Vec<u64> = (0..count)
            .rev()
            .map(|page| base + (page * PAGE_SIZE) as u64)
            .collect();
        let context = key::Region {
            iova: 0x7f00_0000_0010,
            length: length as u64,
            page_list: self.page_list(&pages),
            offset: offset as u32,
            pd: PD,
            access,
            page_shift: PAGE_SHIFT,
            variant,
            reserved: 0,
        };
        Region {
            key: memory::key(self.key_index(), variant),
            context,
            pages,
        }
    }

    pub fn region_with(&mut self, length: usize, access: Access) -> Region {
        let region = self.unregistered(length, access);
        self.command(
            region.index(),
            key::CreateRegion {
                region: region.context,
            },
        )
        .unwrap();
        region
    }

    pub fn region(&mut self, length: usize) -> Region {
        self.region_with(length, ALL_RIGHTS)
    }

    pub fn region_of(&mut self, mut bytes: &[u8]) -> Region {
        let region = self.region(bytes.len());
        for (address, length) in region.runs() {
            self.machine
                .bytes(address, length)
                .copy_from_slice(&bytes[..length]);
            bytes = &bytes[length..];
        }
        region
    }

    pub fn contents(&mut self, region: &Region) -> Vec<u8> {
        let runs = region
            .runs()
            .map(|(address, length)| self.machine.bytes(address, length).to_vec());
        runs.collect::<Vec<_>>().concat()
    }
}
