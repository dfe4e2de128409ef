// SPDX-License-Identifier: MIT

//! Commands (§3), the objects that they create, and the data path.

use scenic_abi::command::congestion::{Multipath, ShapeMask, ShapeQp};
use scenic_abi::command::policy::{LoadPolicy, PolicyRefusal, WritePolicy, POLICY_CHUNK_SIZE};
use scenic_abi::command::qp::{CreateQp, ModifyQp, QpAttributes, QpMask, QpState, QpType};
use scenic_abi::command::queue::{CreateCq, CreateEq, CreateSrq};
use scenic_abi::command::{Command, Opcode, Status};
use scenic_abi::cqe::Cqe;
use scenic_abi::doorbell::{Record, Slot, SLOTS_PER_RECORD};
use scenic_abi::encode::{Encoder, WorkQueue};
use scenic_abi::eqe::Eqe;
use scenic_abi::memory::{RingDescriptor, ADDRESSES_PER_LIST_PAGE, LIST_LINK_OFFSET};
use scenic_abi::push::{slot_offset, STAMP_OFFSET};
use scenic_abi::registers::{
    CardStatus, CommandStatus, Control, COMMAND_STATUS, CONTROL, MAILBOX_HIGH, MAILBOX_LOW, STATUS,
};
use scenic_abi::ring::{stamp, Geometry, FIRST_INDEX};
use scenic_abi::wqe::{Segment, BLOCK_SIZE};
use scenic_abi::{Layout, PAGE_SIZE};
use zerocopy::{FromZeros, IntoBytes};

use crate::device::Device;
use crate::queue::{Cq, Eq, Qp, Queue, Ring, Wqe};
use crate::request::Request;

/// Drives one card. It frees nothing, and gives an object the complement of its number as a cookie.
pub struct Driver<D> {
    /// The card and its host.
    pub device: D,
    /// The DMA address of the page for commands, which is the first that it allocates.
    pub mailbox: u64,
    /// The commands submitted so far, with their bodies, unless this is `None`.
    pub trace: Option<Vec<(Opcode, Vec<u8>)>>,
    /// What each word of the records in use holds, since doorbells are write-only (§5).
    doorbells: Vec<u32>,
    /// How many it has started since the last reset.
    commands: u16,
    records: u32,
    /// The entries of the translation table that it has allocated.
    translations: u32,
    cqs: u32,
}

impl<D: Device> Driver<D> {
    /// Allocates the mailbox, and does not touch the card, which must have run no command yet.
    pub fn new(mut device: D) -> Self {
        Self {
            mailbox: device.allocate(PAGE_SIZE),
            device,
            trace: None,
            doorbells: Vec::new(),
            commands: 0,
            records: 0,
            translations: 0,
            cqs: 0,
        }
    }

    /// Tells the card where the mailbox is. It needs that before the first command after a reset.
    pub fn set_mailbox(&mut self, address: u64) {
        self.device.write_register(MAILBOX_LOW, address as u32);
        self.device
            .write_register(MAILBOX_HIGH, (address >> 32) as u32);
    }

    fn card_status(device: &mut D) -> CardStatus {
        CardStatus(device.read_register(STATUS))
    }

    /// Resets the card (§2.2), and says whether it became ready in time.
    #[must_use]
    pub fn reset(&mut self) -> bool {
        let number = Self::card_status(&mut self.device).next_reset();
        self.device
            .write_register(CONTROL, Control::reset(number).0);
        self.commands = 0;
        let ready = |device: &mut D| {
            Self::card_status(device)
                .is_ready_after(number)
                .then_some(())
        };
        self.device.poll_timeout(ready).is_some()
    }

    /// Takes over the count of an idle card that something else has reset or given commands.
    pub fn adopt_command_count(&mut self) {
        self.commands = CommandStatus(self.device.read_register(COMMAND_STATUS)).started();
    }

    /// The status of command `number`, if that has ended.
    fn outcome(device: &mut D, number: u16) -> Option<Status> {
        let register = CommandStatus(device.read_register(COMMAND_STATUS));
        let status = register.status().expect("a defined command status");
        register.has_ended(number).then_some(status)
    }

    /// Writes `value` to a command register, and gives the status right afterwards. A command that
    /// the card has not begun yet counts as running.
    pub fn start(&mut self, register: usize, value: u32) -> Status {
        self.device.write_register(register, value);
        self.commands = self.commands.wrapping_add(1);
        Self::outcome(&mut self.device, self.commands).unwrap_or(Status::Running)
    }

    /// Whether the latest command has ended.
    pub fn has_ended(&mut self) -> bool {
        Self::outcome(&mut self.device, self.commands).is_some()
    }

    /// Waits for the end of the latest command, unless `status` says that it has come.
    fn finish(&mut self, status: Status) -> Status {
        if status != Status::Running {
            return status;
        }
        let number = self.commands;
        let ended = self
            .device
            .poll_timeout(|device| Self::outcome(device, number));
        ended.unwrap_or(Status::Running)
    }

    /// Writes `value` to a command register, and gives the status at the end or at the timeout.
    pub fn execute(&mut self, register: usize, value: u32) -> Status {
        let status = self.start(register, value);
        self.finish(status)
    }

    /// Starts a command, and gives the status right afterwards.
    pub fn submit<C: Command>(&mut self, object: u32, body: C) -> Status {
        self.device.write_memory(self.mailbox, body.as_bytes());
        if let Some(trace) = &mut self.trace {
            trace.push((C::OPCODE, body.as_bytes().to_vec()));
        }
        let value = C::OPCODE.start(object).expect("an object number that fits");
        self.start(C::OPCODE.register(), value)
    }

    /// Runs a command to its end. One that times out fails with [`Status::Running`].
    pub fn command<C: Command>(&mut self, object: u32, body: C) -> Result<C::Reply, Status> {
        let status = self.submit(object, body);
        match self.finish(status) {
            Status::Success => {}
            refusal => return Err(refusal),
        }
        let mut reply = C::Reply::new_zeroed();
        self.device.read_memory(self.mailbox, reply.as_mut_bytes());
        Ok(reply)
    }

    /// Allocates a doorbell record. The first is record 1.
    pub fn record(&mut self) -> Record {
        self.records += 1;
        Record(self.records)
    }

    /// Writes a doorbell of a queue that it has created. The queue goes on from `value`.
    #[inline]
    pub fn ring_doorbell(&mut self, record: Record, slot: Slot, value: u32) {
        self.doorbells[record.word(slot)] = value;
        self.device.write_doorbell(record, slot, value);
    }

    /// What a doorbell of a queue that it has created holds.
    pub fn doorbell(&self, record: Record, slot: Slot) -> u32 {
        self.doorbells[record.word(slot)]
    }

    /// Notes that the card has set these slots to the first index, and the others to zero.
    fn restart(&mut self, record: Record, slots: &[Slot]) {
        let start = record.word(Slot::Send);
        let end = start + SLOTS_PER_RECORD;
        self.doorbells.resize(end.max(self.doorbells.len()), 0);
        self.doorbells[start..end].fill(0);
        for &slot in slots {
            self.doorbells[record.word(slot)] = FIRST_INDEX;
        }
    }

    /// Writes a list of these pages (§4.1), and gives its address.
    pub fn page_list(&mut self, pages: &[u64]) -> u64 {
        // Built from the end, so that each list page can link to the next.
        let chunks = pages.chunks(ADDRESSES_PER_LIST_PAGE).rev();
        chunks.fold(0, |link: u64, chunk| {
            let page = self.device.allocate(PAGE_SIZE);
            self.device.write_memory(page, chunk.as_bytes());
            self.device
                .write_memory(page + LIST_LINK_OFFSET as u64, link.as_bytes());
            page
        })
    }

    /// Allocates `count` entries of the translation table, and gives the first.
    pub fn translations(&mut self, count: usize) -> u32 {
        let first = self.translations;
        self.translations += u32::try_from(count).expect("a count that a table can hold");
        first
    }

    /// Allocates a ring, its page list and its entries of the translation table.
    pub fn ring(&mut self, geometry: Geometry) -> Ring {
        let base = self.device.allocate(geometry.size());
        let pages: Vec<u64> = (base..).step_by(PAGE_SIZE).take(geometry.pages()).collect();
        let first_page = self.translations(pages.len());
        Ring {
            base,
            geometry,
            descriptor: RingDescriptor::new(self.page_list(&pages), first_page, geometry),
        }
    }

    fn queue(&mut self, layout: WorkQueue, record: Record, slot: Slot) -> Queue {
        let ring = self.ring(layout.geometry());
        Queue {
            ring,
            layout,
            record,
            slot,
        }
    }

    /// Creates EQ 0, which interrupts on `vector`.
    pub fn create_eq(&mut self, depth: u32, vector: u16) -> Result<Eq, Status> {
        let ring = self.ring(Eqe::ring(depth).expect("a depth that a ring can have"));
        let record = self.record();
        let context = CreateEq {
            ring: ring.descriptor,
            doorbell: record,
            vector,
            ..Default::default()
        };
        self.command(0, context)?;
        self.restart(record, &[Slot::Consumer]);
        Ok(Eq { ring, record })
    }

    /// Creates a CQ on EQ 0. CQs are numbered from 0.
    pub fn create_cq(&mut self, depth: u32) -> Result<Cq, Status> {
        self.create_cq_of(Cqe::ring(depth).expect("a depth that a ring can have"))
    }

    /// The same with a ring of any shape. [`Self::poll_cq`] reads only those without extensions.
    pub fn create_cq_of(&mut self, geometry: Geometry) -> Result<Cq, Status> {
        let ring = self.ring(geometry);
        let (number, record) = (self.cqs, self.record());
        let context = CreateCq {
            ring: ring.descriptor,
            doorbell: record,
            cookie: !number,
            ..Default::default()
        };
        self.command(number, context)?;
        self.restart(record, &[Slot::Consumer]);
        self.cqs += 1;
        Ok(Cq {
            number,
            ring,
            record,
        })
    }

    /// Creates an SRQ.
    pub fn create_srq(&mut self, number: u32, pd: u32, layout: WorkQueue) -> Result<Queue, Status> {
        let doorbell = self.record();
        let queue = self.queue(layout, doorbell, Slot::Receive);
        let context = CreateSrq {
            ring: queue.ring.descriptor,
            doorbell,
            pd,
            ..Default::default()
        };
        self.command(number, context)?;
        self.restart(doorbell, &[Slot::Receive]);
        Ok(queue)
    }

    /// Creates a QP in PD 0, unless `adjust` changes that or another field of its context. Each
    /// buffer of an Ethernet QP takes a page.
    pub fn create_qp(
        &mut self,
        number: u32,
        kind: QpType,
        (send, receive): (WorkQueue, Option<WorkQueue>),
        cq: Cq,
        adjust: impl FnOnce(&mut CreateQp),
    ) -> Result<Qp, Status> {
        let doorbell = self.record();
        let send = self.queue(send, doorbell, Slot::Send);
        let receive = receive.map(|layout| self.queue(layout, doorbell, Slot::Receive));
        let mut context = CreateQp {
            send_ring: send.ring.descriptor,
            receive_ring: receive.map(|it| it.ring.descriptor).unwrap_or_default(),
            doorbell,
            cookie: !number,
            send_cq: cq.number,
            receive_cq: cq.number,
            buffer_size: match (kind, receive) {
                (QpType::Ethernet, Some(_)) => PAGE_SIZE as u16,
                _ => 0,
            },
            qp_type: kind.raw(),
            ..Default::default()
        };
        adjust(&mut context);
        self.command(number, context)?;
        let record = context.doorbell;
        self.restart(record, &[Slot::Send, Slot::Receive]);
        Ok(Qp {
            number,
            cq,
            record,
            send: Queue { record, ..send },
            receive: receive.map(|queue| Queue { record, ..queue }),
        })
    }

    /// Sets the attributes that `mask` names.
    pub fn modify(&mut self, qp: Qp, mask: QpMask, attributes: QpAttributes) -> Result<(), Status> {
        let body = ModifyQp {
            mask,
            reserved: 0,
            attributes,
        };
        self.command(qp.number, body)?;
        if mask.contains(QpMask::STATE) && attributes.state == QpState::Reset.raw() {
            self.restart(qp.record, &[Slot::Send, Slot::Receive]);
        }
        Ok(())
    }

    /// Changes only a QP's state.
    pub fn move_to(&mut self, qp: Qp, state: QpState) -> Result<(), Status> {
        let attributes = QpAttributes {
            state: state.raw(),
            ..Default::default()
        };
        self.modify(qp, QpMask::STATE, attributes)
    }

    /// Takes a QP from RESET to RTR.
    pub fn reset_to_rtr(&mut self, qp: Qp, attributes: QpAttributes) -> Result<(), Status> {
        let state = QpState::Init.raw();
        self.modify(
            qp,
            QpMask::ALL.with(QpMask::NOTIFY_DRAINED, false),
            QpAttributes {
                state,
                ..attributes
            },
        )?;
        self.move_to(qp, QpState::Rtr)
    }

    /// Takes a QP from RESET to RTS.
    pub fn reset_to_rts(&mut self, qp: Qp, attributes: QpAttributes) -> Result<(), Status> {
        self.reset_to_rtr(qp, attributes)?;
        self.move_to(qp, QpState::Rts)
    }

    /// Sets a QP's use of paths and its rate limit (§13.1).
    pub fn shape(
        &mut self,
        qp: Qp,
        multipath: Multipath,
        rate_limit_kbps: u32,
    ) -> Result<(), Status> {
        let body = ShapeQp {
            mask: ShapeMask::ALL,
            multipath: multipath.raw(),
            reserved: 0,
            rate_limit_kbps,
        };
        self.command(qp.number, body)
    }

    /// Loads a policy. If the card's verifier refuses it, gives the reason and the instruction.
    pub fn load_policy(&mut self, file: &[u8]) -> Result<Option<(PolicyRefusal, u32)>, Status> {
        for (number, chunk) in file.chunks(POLICY_CHUNK_SIZE).enumerate() {
            let mut body = WritePolicy {
                offset: (number * POLICY_CHUNK_SIZE) as u32,
                length: chunk.len() as u32,
                ..Default::default()
            };
            body.bytes[..chunk.len()].copy_from_slice(chunk);
            self.command(0, body)?;
        }
        let reply = self.command(0, LoadPolicy {})?;
        Ok((reply.refusal != 0).then(|| {
            let refusal = PolicyRefusal::from_raw(reply.refusal).expect("a defined refusal");
            (refusal, reply.instruction)
        }))
    }

    /// Posts the WQE that `encode` writes, and gives its index. The queue must have room.
    #[inline]
    pub fn post_with(&mut self, queue: &Queue, encode: impl FnOnce(Encoder<Wqe<D>>)) -> u32 {
        let index = self.encode(queue, encode);
        self.ring_doorbell(queue.record, queue.slot, index.wrapping_add(1));
        index
    }

    #[inline]
    fn encode(&mut self, queue: &Queue, encode: impl FnOnce(Encoder<Wqe<D>>)) -> u32 {
        let index = self.doorbells[queue.record.word(queue.slot)];
        let (device, address) = (&mut self.device, queue.ring.address(index));
        encode(Encoder::new(&queue.layout, Wqe { device, address }));
        index
    }

    /// Posts a send request, and gives its index.
    pub fn post(&mut self, qp: Qp, request: &Request) -> u32 {
        self.post_with(&qp.send, |wqe| encode_send(wqe, request))
    }

    /// The same for a QP with no unfinished send, whose slot in the push window gets a copy.
    pub fn post_pushed(&mut self, qp: Qp, request: &Request) -> u32 {
        let (index, block) = self.prepare_push(qp, request);
        if let Some(offset) = slot_offset(qp.record) {
            self.device.write_push_window(offset, &block);
        }
        self.ring_doorbell(qp.record, Slot::Send, index.wrapping_add(1));
        index
    }

    /// Puts a send request in the ring without posting it. Gives its index, and what to push.
    pub fn prepare_push(&mut self, qp: Qp, request: &Request) -> (u32, [u8; BLOCK_SIZE]) {
        let index = self.encode(&qp.send, |wqe| encode_send(wqe, request));
        let mut block = [0; BLOCK_SIZE];
        self.device
            .read_memory(qp.send.ring.address(index), &mut block);
        block[STAMP_OFFSET..][..size_of::<u32>()].copy_from_slice(stamp(index).as_bytes());
        (index, block)
    }

    /// Posts a receive request, and gives its index.
    pub fn post_receive(&mut self, qp: Qp, segments: &[Segment]) -> u32 {
        self.post_tagged(qp.receive.expect("a receive queue"), segments, 0)
    }

    /// Posts a receive request with a `tag`, which an SRQ's completions give back as their index.
    pub fn post_tagged(&mut self, queue: Queue, segments: &[Segment], tag: u32) -> u32 {
        self.post_with(&queue, |mut wqe| {
            add_segments(&mut wqe, segments);
            wqe.finish_receive(tag);
        })
    }

    fn pop<T: Layout>(&mut self, ring: &Ring, record: Record) -> Option<T> {
        let index = self.doorbells[record.word(Slot::Consumer)];
        let entry = ring.read(&mut self.device, index)?;
        self.ring_doorbell(record, Slot::Consumer, index.wrapping_add(1));
        Some(entry)
    }

    /// Consumes the next completion, if there is one.
    #[inline]
    pub fn poll_cq(&mut self, cq: &Cq) -> Option<Cqe> {
        self.pop(&cq.ring, cq.record)
    }

    /// Consumes the next completion, unless none comes before the timeout.
    pub fn wait_cq(&mut self, cq: &Cq) -> Option<Cqe> {
        let index = self.doorbells[cq.record.word(Slot::Consumer)];
        self.device
            .poll_timeout(|device| cq.ring.read::<Cqe>(device, index))?;
        self.poll_cq(cq)
    }

    /// Asks for an event at the next completion of the kind that `slot` stands for.
    pub fn arm(&mut self, cq: Cq, slot: Slot) {
        let count = self.doorbells[cq.record.word(slot)];
        self.ring_doorbell(cq.record, slot, count.wrapping_add(1));
    }

    /// Consumes the next event, if there is one.
    pub fn poll_eq(&mut self, eq: &Eq) -> Option<Eqe> {
        self.pop(&eq.ring, eq.record)
    }
}

fn encode_send<D: Device>(mut wqe: Encoder<Wqe<D>>, request: &Request) {
    add_segments(&mut wqe, &request.segments);
    if !request.inline.is_empty() {
        wqe.inline(&request.inline).expect("inline data that fits");
    }
    wqe.address(&request.address);
    wqe.finish_send(
        request.opcode,
        request.flags,
        request.data,
        request.operands,
    );
}

fn add_segments<D: Device>(wqe: &mut Encoder<Wqe<D>>, segments: &[Segment]) {
    for &segment in segments {
        wqe.segment(segment).expect("segments that fit");
    }
}
