// SPDX-License-Identifier: MIT

//! Send work requests (§8.3).

use scenic_abi::wqe::{AddressVector, Datagram, Operands, Remote, Segment, SendFlags, SendOpcode};

/// A send work request, signalled unless its flags are changed.
#[derive(Clone)]
pub struct Request {
    /// The operation.
    pub opcode: SendOpcode,
    /// The flags of its WQE.
    pub flags: SendFlags,
    /// The immediate data, or what else the opcode puts there.
    pub data: u32,
    /// The operands, whose layout depends on the opcode.
    pub operands: Operands,
    /// The destination, on a UD QP.
    pub address: AddressVector,
    /// The scatter/gather list.
    pub segments: Vec<Segment>,
    /// Inline data, in place of segments.
    pub inline: Vec<u8>,
}

impl Request {
    /// A request without operands.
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

    /// A SEND on a connected QP.
    pub fn send(segments: &[Segment]) -> Self {
        Self::new(SendOpcode::Send, segments)
    }

    /// A request on the peer's memory at `target`.
    pub fn rdma(opcode: SendOpcode, segments: &[Segment], target: Segment) -> Self {
        Self::new(opcode, segments).with(Remote {
            address: target.address,
            key: target.key,
            ..Default::default()
        })
    }

    /// An RDMA WRITE.
    pub fn write(source: Segment, target: Segment) -> Self {
        Self::rdma(SendOpcode::Write, &[source], target)
    }

    /// An RDMA READ.
    pub fn read(sink: Segment, target: Segment) -> Self {
        Self::rdma(SendOpcode::Read, &[sink], target)
    }

    /// A SEND on a UD QP.
    pub fn datagram(segments: &[Segment], address: AddressVector, qp: u32, qkey: u32) -> Self {
        Self {
            address,
            ..Self::send(segments).with(Datagram {
                qp,
                qkey,
                ..Default::default()
            })
        }
    }

    /// Replaces the operands.
    pub fn with(self, operands: impl Into<Operands>) -> Self {
        Self {
            operands: operands.into(),
            ..self
        }
    }

    /// Sets the values of an atomic.
    pub fn values(self, operand: u64, compare: u64) -> Self {
        let remote = Remote {
            operand,
            compare,
            ..self.operands.into()
        };
        self.with(remote)
    }

    /// Changes to an opcode that takes `data`.
    pub fn data(self, opcode: SendOpcode, data: u32) -> Self {
        Self {
            opcode,
            data,
            ..self
        }
    }

    /// Sets or clears a flag.
    pub fn flag(self, flag: SendFlags, on: bool) -> Self {
        Self {
            flags: self.flags.with(flag, on),
            ..self
        }
    }
}
