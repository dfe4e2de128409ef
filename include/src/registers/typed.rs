// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The registers as a driver sees them: each with the type of its value, and with its direction.

use super::{CardStatus, CommandStatus, Control, Link, Version, REGISTER_BAR_SIZE};
use crate::command::Opcode;
use crate::mmio::{block, fields, ReadOnly, Register, Value, WriteOnly};
use crate::registers as offset;

block! {
    /// BAR2, in words of 32 bits.
    pub enum Words: [u32; REGISTER_BAR_SIZE]
}

block! {
    /// Its counters, which are read in one access of 64 bits.
    pub enum Counters: [u64; REGISTER_BAR_SIZE]
}

fields! {
    /// The contents of [`PAUSED`], with a bit for each priority.
    pub struct Paused: u32 {
        /// Those that the peer has paused.
        by_peer: u8 = 0..=7,
        /// Those that the card asks the peer to pause.
        by_card: u8 = 8..=15,
    }
}

macro_rules! values {
    ($($type:ty: $decode:expr, $encode:expr;)+) => {$(
        impl Value for $type {
            fn from_bits(bits: u64) -> Self {
                $decode(u32::from_bits(bits))
            }

            fn bits(self) -> u64 {
                $encode(self).into()
            }
        }
    )+};
}

values! {
    Version: Version::from_raw, Version::raw;
    CardStatus: CardStatus, |status: CardStatus| status.0;
    CommandStatus: CommandStatus, |status: CommandStatus| status.0;
    Control: Control, |control: Control| control.0;
    Link: Link, |link: Link| link.0;
}

macro_rules! registers {
    ($($name:ident: $type:ty;)+) => {$(
        #[doc = concat!("See [`super::", stringify!($name), "`].")]
        pub const $name: $type = Register::at(offset::$name);
    )+};
}

registers! {
    COMMAND_STATUS: ReadOnly<Words, CommandStatus>;
    MAILBOX_LOW: WriteOnly<Words, u32>;
    MAILBOX_HIGH: WriteOnly<Words, u32>;
    MAGIC: ReadOnly<Words, u32>;
    VERSION: ReadOnly<Words, Version>;
    FIRMWARE_VERSION: ReadOnly<Words, Version>;
    CONTROL: WriteOnly<Words, Control>;
    STATUS: ReadOnly<Words, CardStatus>;
    LINK: ReadOnly<Words, Link>;
    LINK_SPEED: ReadOnly<Words, u32>;
    MAC_LOW: ReadOnly<Words, u32>;
    MAC_HIGH: ReadOnly<Words, u32>;
    TX_PKT_CNT: ReadOnly<Counters, u64>;
    RX_DROP_CNT: ReadOnly<Counters, u64>;
    CLOCK: ReadOnly<Counters, u64>;
    WAKE: WriteOnly<Words, u32>;
    HPDE_PROG_CTRL: WriteOnly<Words, u32>;
    PFC_XOFF_TH: WriteOnly<Words, u32>;
    PAUSED: ReadOnly<Words, Paused>;
}

/// The register that starts the command `opcode`.
pub const fn command_doorbell(opcode: Opcode) -> WriteOnly<Words, u32> {
    Register::at(opcode.register())
}
