// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands (§3): each is a layout in the mailbox, started by a write to a register.

use crate::registers::{Capabilities, Features, COMMAND_DB, CQ_DB, EQ_DB, QP_CTX_DB};
use crate::Layout;

pub mod clock;
pub mod compute;
pub mod congestion;
pub mod counters;
pub mod dcb;
pub mod ethernet;
pub mod key;
pub mod policy;
pub mod qp;
pub mod queue;
pub mod split;

/// The largest object number that a command can name.
pub const MAX_OBJECT: u32 = (1 << 24) - 1;

/// The longest that a command takes, in milliseconds.
pub const TIMEOUT_MS: u32 = 4000;

/// What software puts in the mailbox.
pub trait Command: Layout {
    /// The command's code.
    const OPCODE: Opcode;

    /// What the card leaves in the mailbox on success.
    type Reply: Layout;
}

/// Lists every command once: its code, its layout and, after an arrow, its reply.
macro_rules! commands {
    ($($value:literal $module:ident::$name:ident $(-> $reply:ty)?,)*) => {
        codes! {
            /// A command's code. The high four bits choose the register that starts it.
            pub enum Opcode: u8 {
                $(#[doc = concat!("[`", stringify!($module), "::", stringify!($name), "`].")] $name = $value,)*
            }
        }

        $(impl Command for $module::$name {
            const OPCODE: Opcode = Opcode::$name;
            type Reply = commands!(@reply $($reply)?);
        })*
    };
    (@reply) => { () };
    (@reply $reply:ty) => { $reply };
}

commands! {
    0x01 qp::CreateQp,
    0x02 qp::ModifyQp,
    0x03 qp::QueryQp -> qp::QpAttributes,
    0x04 qp::DestroyQp,
    0x05 qp::HintQp,
    0x06 qp::AttachMulticast,
    0x07 qp::DetachMulticast,
    0x08 congestion::ShapeQp,
    0x09 congestion::QueryQpFlow -> congestion::QpFlow,
    0x0a compute::AttachUnits,
    0x0b compute::QueryQpUnit -> compute::QpUnit,
    0x0c qp::CountQp,
    0x0d split::AttachPayloadRing,
    0x11 queue::CreateCq,
    0x12 queue::ModerateCq,
    0x13 queue::ResizeCq,
    0x14 queue::DestroyCq,
    0x15 queue::HintCq,
    0x16 queue::SetPeriodStart,
    0x21 queue::CreateEq,
    0x22 queue::ModerateEq,
    0x24 queue::DestroyEq,
    0x25 queue::HintEq,
    0x30 queue::Nop,
    0x31 queue::CreateSrq,
    0x32 queue::ArmSrq,
    0x33 queue::QuerySrq -> queue::SrqLimit,
    0x34 queue::DestroySrq,
    0x35 queue::ClearPushPages,
    0x41 key::CreateRegion,
    0x42 key::ReplaceRegion,
    0x43 key::CreateFastRegion,
    0x44 key::DestroyKey,
    0x45 key::CreateWindow,
    0x46 key::RevokeKey,
    0x47 key::WarmRegion,
    0x48 key::SetPeerRanges,
    0x51 qp::SetGid,
    0x52 qp::ClearGid,
    0x61 ethernet::SetPort,
    0x62 ethernet::SetChannels,
    0x63 ethernet::SetAddressFilter,
    0x64 ethernet::SetVlanFilter,
    0x65 ethernet::SetRss,
    0x66 ethernet::ClearRss,
    0x67 ethernet::SetFlowRule,
    0x68 ethernet::ClearFlowRule,
    0x69 split::SetReceive,
    0x71 counters::QueryPortCounters -> counters::PortCounters,
    0x72 counters::QueryRdmaCounters -> counters::RdmaCounters,
    0x73 counters::QueryCongestionCounters -> counters::CongestionCounters,
    0x74 counters::QueryPriorityCounters -> counters::PriorityCounters,
    0x75 counters::QueryAccessCounters -> counters::AccessCounters,
    0x81 dcb::SetDcb,
    0x82 congestion::SetCongestion,
    0x83 policy::WritePolicy,
    0x84 policy::LoadPolicy -> policy::PolicyVerdict,
    0x91 compute::LoadUnit -> compute::ImageVerdict,
    0x92 compute::QueryUnit -> compute::UnitStatus,
    0x93 compute::ClearUnit,
    0x94 compute::WriteUnit,
    0x95 compute::ReadUnit -> compute::UnitRegister,
    0xa1 clock::SetClock,
    0xa2 clock::StepClock,
    0xa3 clock::TuneClock,
}

impl Opcode {
    /// The offset of the register that starts this command.
    pub const fn register(self) -> usize {
        match self.raw() >> 4 {
            0 => QP_CTX_DB,
            1 => CQ_DB,
            2 => EQ_DB,
            _ => COMMAND_DB,
        }
    }

    /// Whether a card with these capabilities has this command (§14).
    pub const fn is_offered(self, card: &Capabilities) -> bool {
        let feature = match self {
            Self::CreateSrq | Self::ArmSrq | Self::QuerySrq | Self::DestroySrq => {
                return card.srqs > 0
            }
            Self::AttachMulticast | Self::DetachMulticast => return card.multicast_groups > 0,
            Self::SetRss | Self::ClearRss => return card.rss_contexts > 0,
            Self::SetFlowRule | Self::ClearFlowRule => return card.flow_rules > 0,
            Self::AttachUnits
            | Self::QueryQpUnit
            | Self::LoadUnit
            | Self::QueryUnit
            | Self::ClearUnit
            | Self::WriteUnit
            | Self::ReadUnit => {
                return card.compute_units > 0 && card.features.contains(Features::STREAM_COMPUTE)
            }
            Self::ClearPushPages => Features::PUSH_WINDOW,
            Self::SetDcb | Self::QueryPriorityCounters => Features::PRIORITY_PAUSE,
            Self::SetCongestion | Self::QueryCongestionCounters => Features::DCQCN,
            Self::ShapeQp | Self::QueryQpFlow | Self::WritePolicy | Self::LoadPolicy => {
                Features::CONGESTION_ENGINE
            }
            Self::CountQp => Features::COUNTING,
            Self::WarmRegion | Self::QueryAccessCounters => Features::TRANSLATION_CACHE,
            Self::CreateWindow | Self::RevokeKey => Features::WINDOWS,
            Self::ResizeCq => Features::RESIZE_CQ,
            Self::ReplaceRegion => Features::REPLACE_REGION,
            Self::HintQp | Self::HintCq | Self::HintEq => Features::CACHE_HINTS,
            Self::SetPeriodStart => Features::PERIOD_FROM_EVENT,
            Self::SetClock | Self::StepClock | Self::TuneClock => Features::CLOCK,
            Self::AttachPayloadRing | Self::SetReceive => Features::HEADER_SPLIT,
            _ => Features::NONE,
        };
        card.features.contains(feature)
    }

    /// The value that starts this command on `object`, if a command can name that object.
    pub const fn start(self, object: u32) -> Option<u32> {
        if object > MAX_OBJECT {
            return None;
        }
        Some(((self.raw() as u32) << 24) | object)
    }

    /// The command and the object that writing `value` to `register` names.
    pub const fn decode(register: usize, value: u32) -> Option<(Self, u32)> {
        match Self::from_raw(value.to_be_bytes()[0]) {
            Some(opcode) if opcode.register() == register => Some((opcode, value & MAX_OBJECT)),
            _ => None,
        }
    }
}

codes! {
    /// How a command stands. One that fails has changed nothing but the range of the translation
    /// table that it was given.
    pub enum Status: u8 {
        /// The command succeeded, or none has run.
        Success = 0,
        /// The command is still running.
        Running = 1,
        /// The code is unknown, belongs to a part that the card lacks, or was written to the
        /// wrong register.
        BadOpcode = 2,
        /// The object's number is out of range, or names none; or, to create, names one.
        BadObject = 3,
        /// A field is malformed, over a limit, or names an object that does not exist.
        BadField = 4,
        /// The object's state does not allow the command.
        BadState = 5,
        /// Something else depends on the object.
        InUse = 6,
        /// One of the card's tables is full.
        NoResources = 7,
        /// The mailbox is not set, or it or a page list cannot be reached.
        BadAddress = 8,
        /// The card failed for a reason of its own.
        Internal = 9,
    }
}
