// SPDX-License-Identifier: MIT

//! The driver's QPs and SRQs.

use scenic_abi::command::qp::{CreateQp, ModifyQp, QueryQp};
use scenic_abi::command::queue::CreateSrq;
use scenic_abi::doorbell::Record;
use scenic_abi::encode::{Encoder, WorkQueue};
use scenic_abi::wqe::{AddressVector, Datagram, Operands, Remote};

use super::*;

pub const ALL_RIGHTS: Access = Access::ALL.with(Access::ZERO_BASED, false);
pub const QKEY: u32 = 0x1234;

/// A QP whose two queues share one CQ, unless it was made with others.
#[derive(Clone, Copy)]
pub struct Qp {
    pub number: u32,
    pub cq: Cq,
    pub record: Record,
    pub send: (Ring, WorkQueue),
    pub receive: (Ring, WorkQueue),
}

#[derive(Clone, Copy)]
pub struct Srq {
    pub record: Record,
    pub queue: (Ring, WorkQueue),
}

/// The attributes that lead to a QP on `side`, with PSNs that soon wrap.
pub fn attributes(side: usize, source_index: u8, remote_qp: u32) -> QpAttributes {
    let (gid, mac) = (gid(side, source_index), mac(side));
    QpAttributes {
        address: AddressVector {
            gid,
            mac,
            source_index,
            hop_limit: 64,
            source_port: 0xc000,
            ..Default::default()
        },
        remote_qp,
        send_psn: 0xff_fffd,
        receive_psn: 0xff_fffd,
        qkey: QKEY,
        access: ALL_RIGHTS,
        mtu: 1024,
        timeout: 14,
        retries: 7,
        rnr_retries: 7,
        rnr_timer: 12,
        requester_reads: 16,
        responder_reads: 16,
        ..Default::default()
    }
}

/// A send request, signalled unless its flags are changed.
#[derive(Clone)]
pub struct Request {
    pub opcode: SendOpcode,
    pub flags: SendFlags,
    pub data: u32,
    pub operands: Operands,
    pub address: AddressVector,
    pub segments: Vec<Segment>,
    pub inline: Vec<u8>,
}

impl Request {
    pub fn new(opcode: SendOpcode, segments: &[Segment]) -> Self {
        Self {
            opcode,
            flags: SendFlags::SIGNALED,
            data: 0,
            operands: Operands::default(),
            address: AddressVector::default(),
            segments: segments.to_vec(),
            inline: vec![],
        }
    }

    pub fn send(segments: &[Segment]) -> Self {
        Self::new(SendOpcode::Send, segments)
    }

    pub fn rdma(opcode: SendOpcode, segments: &[Segment], target: Segment) -> Self {
        Self::new(opcode, segments).with(Remote {
            address: target.address,
            key: target.key,
            ..Default::default()
        })
    }

    pub fn write(source: Segment, target: Segment) -> Self {
        Self::rdma(SendOpcode::Write, &[source], target)
    }

    pub fn read(sink: Segment, target: Segment) -> Self {
        Self::rdma(SendOpcode::Read, &[sink], target)
    }

    pub fn datagram(segments: &[Segment], address: AddressVector, qp: u32) -> Self {
        Self {
            address,
            ..Self::send(segments).with(Datagram {
                qp,
                qkey: QKEY,
                ..Default::default()
            })
        }
    }

    pub fn with(self, operands: impl Into<Operands>) -> Self {
        Self {
            operands: operands.into(),
            ..self
        }
    }

    pub fn values(self, operand: u64, compare: u64) -> Self {
        let remote = Remote {
            operand,
            compare,
            ..self.operands.into()
        };
        self.with(remote)
    }

    pub fn data(self, opcode: SendOpcode, data: u32) -> Self {
        Self {
            opcode,
            data,
            ..self
        }
    }

    pub fn flag(self, flag: SendFlags, on: bool) -> Self {
        Self {
            flags: self.flags.with(flag, on),
            ..self
        }
    }
}

impl Node {
    fn work_ring(&mut self, queue: Option<WorkQueue>) -> (Ring, WorkQueue) {
        (self.ring(queue.unwrap().geometry()), queue.unwrap())
    }

    /// Creates a QP of `depth` entries, after `adjust` has had its way with the context.
    pub fn try_qp(
        &mut self,
        number: u32,
        kind: QpType,
        depth: u32,
        cq: Cq,
        adjust: impl FnOnce(&mut CreateQp),
    ) -> Result<Qp, Status> {
        let (segments, inline) = if depth < 16 { (1, 0) } else { (16, 256) };
        let send = self.work_ring(WorkQueue::for_sends(kind, depth, segments, inline));
        let receive = self.work_ring(WorkQueue::for_receives(depth, segments));
        let mut context = CreateQp {
            send_ring: send.0.descriptor,
            receive_ring: receive.0.descriptor,
            doorbell: self.record(),
            cookie: !number,
            pd: PD,
            send_cq: cq.number,
            receive_cq: cq.number,
            qp_type: kind.raw(),
            ..Default::default()
        };
        adjust(&mut context);
        self.command(number, context)?;
        Ok(Qp {
            number,
            cq,
            record: context.doorbell,
            send,
            receive,
        })
    }

    pub fn qp_number(&mut self) -> u32 {
        self.qps += 1;
        self.qps
    }

    pub fn qp_with(&mut self, kind: QpType, adjust: impl FnOnce(&mut CreateQp)) -> Qp {
        let (number, cq) = (self.qp_number(), self.cq(512));
        self.try_qp(number, kind, 256, cq, adjust).unwrap()
    }

    pub fn qp(&mut self, kind: QpType) -> Qp {
        self.qp_with(kind, |_| {})
    }

    pub fn modify(&mut self, qp: Qp, mask: QpMask, attributes: QpAttributes) -> Result<(), Status> {
        self.command(
            qp.number,
            ModifyQp {
                mask,
                reserved: 0,
                attributes,
            },
        )
    }

    pub fn move_to(&mut self, qp: Qp, state: QpState) -> Result<(), Status> {
        self.modify(
            qp,
            QpMask::STATE,
            QpAttributes {
                state: state.raw(),
                ..Default::default()
            },
        )
    }

    /// Takes a QP from RESET to RTR.
    pub fn listen(&mut self, qp: Qp, attributes: QpAttributes) {
        self.modify(
            qp,
            QpMask::ALL,
            QpAttributes {
                state: QpState::Init.raw(),
                ..attributes
            },
        )
        .unwrap();
        self.move_to(qp, QpState::Rtr).unwrap();
    }

    /// Takes a QP from RESET to RTS.
    pub fn connect(&mut self, qp: Qp, attributes: QpAttributes) {
        self.listen(qp, attributes);
        self.move_to(qp, QpState::Rts).unwrap();
    }

    pub fn query(&mut self, qp: Qp) -> QpAttributes {
        self.command(qp.number, QueryQp {}).unwrap()
    }

    pub fn state(&mut self, qp: Qp) -> QpState {
        QpState::from_raw(self.query(qp).state).unwrap()
    }

    /// Rings for one more entry, and gives its index and an encoder for it.
    fn next_entry<'a>(
        &'a mut self,
        (ring, queue): &'a (Ring, WorkQueue),
        record: Record,
        slot: Slot,
        segments: &[Segment],
    ) -> (u32, Encoder<'a, &'a mut [u8]>) {
        let index = self.machine.slot(record, slot);
        self.machine.ring(record, slot, index.wrapping_add(1));
        let mut encoder = Encoder::new(queue, ring.entry(&mut self.machine, index));
        segments
            .iter()
            .for_each(|&segment| encoder.segment(segment).unwrap());
        (index, encoder)
    }

    pub fn post(&mut self, qp: Qp, request: &Request) -> u32 {
        let (index, mut encoder) =
            self.next_entry(&qp.send, qp.record, Slot::Send, &request.segments);
        if !request.inline.is_empty() {
            encoder.inline(&request.inline).unwrap();
        }
        encoder.address(&request.address);
        encoder.finish_send(
            request.opcode,
            request.flags,
            request.data,
            request.operands,
        );
        index
    }

    pub fn post_receive(&mut self, qp: Qp, segments: &[Segment]) -> u32 {
        let (index, encoder) = self.next_entry(&qp.receive, qp.record, Slot::Receive, segments);
        encoder.finish_receive(0);
        index
    }

    /// Creates SRQ 0.
    pub fn srq(&mut self, pd: u32) -> Srq {
        let (queue, record) = (
            self.work_ring(WorkQueue::for_receives(16, 1)),
            self.record(),
        );
        self.command(
            0,
            CreateSrq {
                ring: queue.0.descriptor,
                doorbell: record,
                pd,
                ..Default::default()
            },
        )
        .unwrap();
        Srq { record, queue }
    }

    pub fn post_shared(&mut self, srq: Srq, segment: Segment, tag: u32) {
        self.next_entry(&srq.queue, srq.record, Slot::Receive, &[segment])
            .1
            .finish_receive(tag);
    }
}
