// SPDX-License-Identifier: MIT

//! The tests' defaults for QPs and SRQs.

use scenic_abi::command::qp::{CreateQp, QueryQp};
use scenic_abi::encode::WorkQueue;
use scenic_abi::wqe::AddressVector;
use scenic_driver::Queue;

use super::*;

pub const ALL_RIGHTS: Access = Access::ALL.with(Access::ZERO_BASED, false);
pub const QKEY: u32 = 0x1234;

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

/// A SEND to a UD QP that has the usual Q_Key.
pub fn datagram(segments: &[Segment], address: AddressVector, qp: u32) -> Request {
    Request::datagram(segments, address, qp, QKEY)
}

impl Node {
    /// Creates a QP of `depth` entries, after `adjust` has changed the context.
    pub fn try_qp(
        &mut self,
        number: u32,
        kind: QpType,
        depth: u32,
        cq: Cq,
        adjust: impl FnOnce(&mut CreateQp),
    ) -> Result<Qp, Status> {
        let (segments, inline) = if depth < 16 { (1, 0) } else { (16, 256) };
        let send = WorkQueue::for_sends(kind, depth, segments, inline).unwrap();
        let receive = WorkQueue::for_receives(depth, segments).unwrap();
        self.create_qp(number, kind, (send, Some(receive)), cq, |context| {
            context.pd = PD;
            adjust(context);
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

    pub fn connect(&mut self, qp: Qp, attributes: QpAttributes) {
        self.reset_to_rts(qp, attributes).unwrap();
    }

    pub fn query(&mut self, qp: Qp) -> QpAttributes {
        self.command(qp.number, QueryQp {}).unwrap()
    }

    pub fn state(&mut self, qp: Qp) -> QpState {
        QpState::from_raw(self.query(qp).state).unwrap()
    }

    fn wqe(&mut self, Queue { ring, .. }: Queue, index: u32) -> &mut [u8] {
        self.device
            .machine
            .bytes(ring.address(index), ring.geometry.stride())
    }

    pub fn send_wqe(&mut self, qp: Qp, index: u32) -> &mut [u8] {
        self.wqe(qp.send, index)
    }

    pub fn receive_wqe(&mut self, qp: Qp, index: u32) -> &mut [u8] {
        self.wqe(qp.receive.unwrap(), index)
    }

    /// Creates SRQ 0.
    pub fn srq(&mut self, pd: u32) -> Queue {
        let layout = WorkQueue::for_receives(16, 1).unwrap();
        self.create_srq(0, pd, layout).unwrap()
    }
}
