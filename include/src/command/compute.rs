// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on stream compute units (§15). Unless one says otherwise, its object is the unit.

use crate::image::OperatorName;

/// The most units that a card can have, since a set of them is one word.
pub const MAX_UNITS: u32 = u32::BITS;

layout! {
    /// Has the card check an image and, if it passes, load the unit with it.
    pub struct LoadUnit: 16 {
        /// The image's 4,096-byte pages.
        pub page_list: u64,
        /// Its length in bytes.
        pub length: u32,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// What became of a [`LoadUnit`].
    pub struct ImageVerdict: 4 {
        /// Zero if the image is loaded, and else an [`ImageRefusal`](crate::image::ImageRefusal).
        pub refusal: u32,
    }
}

layout! {
    /// Asks for the [`UnitStatus`].
    pub struct QueryUnit: 0 {}
}

layout! {
    /// What a unit runs, and what it has done since it was last loaded or cleared.
    pub struct UnitStatus: 72 {
        /// Its operator.
        pub operator: OperatorName,
        /// Its image's version.
        pub version: u32,
        /// The QPs that are attached to it.
        pub qps: u32,
        /// The free bytes of its buffer for what it sends.
        pub send_credits: u32,
        /// Those for what it receives.
        pub receive_credits: u32,
        /// The payload that it has made for the wire.
        pub sent_bytes: u64,
        /// The payload that it has taken from the wire.
        pub received_bytes: u64,
        /// The messages that its operator has refused, either way.
        pub refusals: u64,
    }
}

layout! {
    /// Wipes a unit's registers, buffer and counters.
    pub struct ClearUnit: 0 {}
}

layout! {
    /// Writes one of the operator's registers.
    pub struct WriteUnit: 16 {
        /// Its number.
        pub register: u32,
        /// Zero.
        pub reserved: u32,
        /// Its new value.
        pub value: u64,
    }
}

layout! {
    /// Reads one of the operator's registers.
    pub struct ReadUnit: 4 {
        /// Its number.
        pub register: u32,
    }
}

layout! {
    /// The reply to a [`ReadUnit`].
    pub struct UnitRegister: 8 {
        /// The register's value.
        pub value: u64,
    }
}

layout! {
    /// Leads a QP's WRITEs through a unit. The object is the QP.
    pub struct AttachUnits: 8 {
        /// A bit for each unit among which its flow's hash chooses; zero for none.
        pub units: u32,
        /// 1 if the QP shares them, and so obeys tags and not their registers (§15.7); else 0.
        pub shared: u32,
    }
}

layout! {
    /// Asks for the [`QpUnit`]. The object is the QP.
    pub struct QueryQpUnit: 0 {}
}

layout! {
    /// The reply to a [`QueryQpUnit`].
    pub struct QpUnit: 4 {
        /// The bit of the unit that serves the QP; zero if none does, or none is chosen yet.
        pub unit: u32,
    }
}
