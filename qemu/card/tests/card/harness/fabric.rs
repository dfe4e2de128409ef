// SPDX-License-Identifier: MIT

//! The driver's settings for a lossless fabric, and what a switch would do to frames.

use scenic_abi::command::congestion::{QpFlow, QueryQpFlow, SetCongestion};
use scenic_abi::command::counters::{
    CongestionCounters, PriorityCounters, QueryCongestionCounters, QueryPriorityCounters,
};
use scenic_abi::command::policy::PolicyRefusal;
use scenic_card::net::{ipv4_checksum, ETHERNET_HEADER};
use scenic_card::roce::{Body, FrameBuilder, Headers, Psn, Route, Service};
use scenic_card::vlan::Tags;
use scenic_card::MAX_FRAME;

use super::*;

/// Marks an untagged IPv4 frame "congestion experienced" if it is ECN-capable, and says so.
pub fn mark(frame: &mut [u8]) -> bool {
    let header: &mut [u8; 20] = frame[ETHERNET_HEADER..].first_chunk_mut().unwrap();
    let is_capable = header[1] & 3 != 0;
    if is_capable {
        (header[1], header[10], header[11]) = (header[1] | 3, 0, 0);
        [header[10], header[11]] = ipv4_checksum(header).to_be_bytes();
    }
    is_capable
}

/// A CNP from B for a QP of A.
pub fn cnp(qp: Qp) -> Vec<u8> {
    let route = Route {
        destination_mac: mac(A),
        source_mac: mac(B),
        tags: Tags::NONE,
        source: gid(B, 0).into(),
        destination: gid(A, 0).into(),
        traffic_class: 0,
        hop_limit: 64,
        flow_label: 0,
        source_port: 0xc000,
    };
    let headers = Headers {
        service: Service::Rc,
        destination: qp.number,
        psn: Psn::new(0),
        solicited: false,
        ack_request: false,
        body: Body::Cnp,
    };
    let mut frame = [0; MAX_FRAME];
    let length = FrameBuilder::new(&mut frame, &route, &headers, 0).finish();
    frame[..length].to_vec()
}

/// The least ELF object that holds `code`: the header, a null section's, the code's, and the code.
pub fn policy_file(code: &[u8]) -> Vec<u8> {
    let mut file = vec![0; 192];
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    // The machine, and the sections' offset, size and number; the code's type, flags and offset.
    for (at, byte) in [
        (18, 247),
        (40, 64),
        (58, 64),
        (60, 2),
        (132, 1),
        (136, 6),
        (152, 192),
    ] {
        file[at] = byte;
    }
    file[160..168].copy_from_slice(&(code.len() as u64).to_le_bytes());
    [&file, code].concat()
}

impl Node {
    pub fn set_dcb(&mut self, adjust: impl FnOnce(&mut SetDcb)) {
        let mut dcb = SetDcb::INITIAL;
        adjust(&mut dcb);
        self.command(0, dcb).unwrap();
    }

    pub fn set_congestion(&mut self, algorithm: Algorithm, adjust: impl FnOnce(&mut Tuning)) {
        let (algorithm, mut tuning) = (algorithm.raw(), Tuning::INITIAL);
        adjust(&mut tuning);
        self.command(0, SetCongestion { algorithm, tuning })
            .unwrap();
    }

    pub fn flow(&mut self, qp: Qp) -> QpFlow {
        self.command(qp.number, QueryQpFlow {}).unwrap()
    }

    pub fn congestion_counters(&mut self) -> CongestionCounters {
        self.command(0, QueryCongestionCounters {}).unwrap()
    }

    pub fn priority_counters(&mut self, priority: u8) -> PriorityCounters {
        self.command(priority.into(), QueryPriorityCounters {})
            .unwrap()
    }

    /// Gives a refusal with its instruction.
    pub fn load_policy(&mut self, file: &[u8]) -> Result<(), (PolicyRefusal, u32)> {
        self.driver.load_policy(file).unwrap().map_or(Ok(()), Err)
    }
}

impl Net {
    /// Posts a WRITE of `length` bytes on A, and gives its target.
    pub fn post_write(&mut self, qp: Qp, length: usize) -> Region {
        let (source, target) = (self.a.region_of(&pattern(length, 1)), self.b.region(length));
        self.a.post(
            qp,
            &Request::write(source.segment(0, length), target.segment(0, length)),
        );
        target
    }

    pub fn steps(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.step());
    }

    /// The frames that `side` has sent.
    pub fn sent_by(&self, side: usize) -> impl Iterator<Item = &[u8]> {
        let sent = self.capture.iter().flatten();
        sent.filter(move |(sender, _)| *sender == side)
            .map(|(_, frame)| &frame[..])
    }
}
