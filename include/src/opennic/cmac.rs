// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A port's 100G MAC, and the packet adapter that joins it to the rest of the shell.

use crate::mmio::{block, fields, Array, ReadOnly, ReadWrite, WriteOnly};

/// The value of [`VERSION`].
pub const CORE_VERSION: u32 = 0x301;
/// The bytes of the frame check sequence, which the MAC adds and strips.
pub const FCS_SIZE: u16 = 4;
/// The longest frame that a bitstream can be built for, with its FCS. No register has its choice.
pub const MAX_FRAME: u16 = 9600;
/// The one length, with its FCS, that lies within the limits of every bitstream.
pub const ALWAYS_ACCEPTED_FRAME: u16 = 256;

block! {
    /// The registers of one port. [`Port::cmac`](super::shell::Port::cmac) places them.
    pub enum Cmac: [u32; 0x4000]
}

fields! {
    /// What the MAC sends.
    pub struct TxControl: u32 {
        /// Frames.
        enabled / with_enabled: bool = 0,
        /// A remote fault, which takes the peer's link down.
        remote_fault / with_remote_fault: bool = 4,
    }
}

fields! {
    /// A register with one switch.
    pub struct Switch: u32 {
        /// It is on.
        on / with_on: bool = 0,
    }
}

fields! {
    /// The state of the receiver. A read shows the worst since the previous read.
    pub struct RxStatus: u32 {
        /// The receiver works.
        good: bool = 0,
        /// All lanes are aligned.
        aligned: bool = 1,
        /// A bit for each kind of fault, local or remote.
        faults: u32 = 2..=31,
    }
}

impl RxStatus {
    /// Whether the link is up.
    pub fn is_up(self) -> bool {
        self.good() && self.aligned() && self.faults() == 0
    }
}

fields! {
    /// Which directions use RS-FEC.
    pub struct Fec: u32 {
        /// The receiver.
        rx / with_rx: bool = 0,
        /// The transmitter.
        tx / with_tx: bool = 1,
    }
}

fields! {
    /// What the receiver does about the errors that RS-FEC finds.
    pub struct FecErrors: u32 {
        /// It corrects those that it can.
        correct / with_correct: bool = 0,
        /// It tells the PCS about the others.
        indicate / with_indicate: bool = 1,
        /// It does so as IEEE 802.3 clause 91 says.
        standard / with_standard: bool = 2,
    }
}

/// See [`TxControl`].
pub const TX_CONTROL: ReadWrite<Cmac, TxControl> = ReadWrite::at(0x00c);
/// Lets frames in.
pub const RX_CONTROL: ReadWrite<Cmac, Switch> = ReadWrite::at(0x014);
/// The version of the core.
pub const VERSION: ReadOnly<Cmac, u32> = ReadOnly::at(0x024);
/// Has the transceivers receive what they send.
pub const LOOPBACK: ReadWrite<Cmac, Switch> = ReadWrite::at(0x090);
/// See [`RxStatus`].
pub const RX_STATUS: ReadOnly<Cmac, RxStatus> = ReadOnly::at(0x204);
/// A bit for each PCS lane that has found its blocks.
pub const BLOCK_LOCK: ReadOnly<Cmac, u32> = ReadOnly::at(0x20c);
/// Moves the MAC's counts to their registers, and starts them again from 0.
pub const SNAPSHOT: WriteOnly<Cmac, Switch> = WriteOnly::at(0x2b0);
/// See [`FecErrors`].
pub const FEC_ERRORS: ReadWrite<Cmac, FecErrors> = ReadWrite::at(0x1000);
/// The alignment of the FEC lanes.
pub const FEC_STATUS: ReadOnly<Cmac, u32> = ReadOnly::at(0x1004);
/// See [`Fec`].
pub const FEC: ReadWrite<Cmac, Fec> = ReadWrite::at(0x107c);

/// The two halves of a counter, the low one first.
pub type CounterWords = Array<ReadOnly<Cmac, u32>>;

/// Declares the counters, so that a driver can keep its totals in an array.
macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident = $offset:literal,)*) => {
        /// A counter. The MAC's hold what the last [`SNAPSHOT`] moved there.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Counter { $($(#[$doc])* $name,)* }

        impl Counter {
            /// All of them, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its registers.
            pub const fn words(self) -> CounterWords {
                match self { $(Self::$name => const { Array::at($offset, 2) },)* }
            }
        }
    };
}

counters! {
    /// Frames sent.
    TxFrames = 0x500,
    /// Good frames sent.
    TxGoodFrames = 0x508,
    /// Their bytes.
    TxGoodBytes = 0x518,
    /// Frames of 64 bytes sent.
    Tx64 = 0x520,
    /// Frames of 65 to 127 bytes sent.
    Tx127 = 0x528,
    /// Frames of 128 to 255 bytes sent.
    Tx255 = 0x530,
    /// Frames of 256 to 511 bytes sent.
    Tx511 = 0x538,
    /// Frames of 512 to 1,023 bytes sent.
    Tx1023 = 0x540,
    /// Frames of 1,024 to 1,518 bytes sent.
    Tx1518 = 0x548,
    /// Frames of 1,519 to 1,522 bytes sent.
    Tx1522 = 0x550,
    /// Frames of 1,523 to 1,548 bytes sent.
    Tx1548 = 0x558,
    /// Frames of 1,549 to 2,047 bytes sent.
    Tx2047 = 0x560,
    /// Frames of 2,048 to 4,095 bytes sent.
    Tx4095 = 0x568,
    /// Frames of 4,096 to 8,191 bytes sent.
    Tx8191 = 0x570,
    /// Frames of 8,192 to 9,215 bytes sent.
    Tx9215 = 0x578,
    /// Frames of 9,216 or more bytes sent.
    TxLarge = 0x580,
    /// Multicast frames sent.
    TxMulticast = 0x5d8,
    /// Broadcast frames sent.
    TxBroadcast = 0x5e0,
    /// Frames received.
    RxFrames = 0x608,
    /// Good frames received.
    RxGoodFrames = 0x610,
    /// Their bytes.
    RxGoodBytes = 0x620,
    /// Frames of 64 bytes received.
    Rx64 = 0x628,
    /// Frames of 65 to 127 bytes received.
    Rx127 = 0x630,
    /// Frames of 128 to 255 bytes received.
    Rx255 = 0x638,
    /// Frames of 256 to 511 bytes received.
    Rx511 = 0x640,
    /// Frames of 512 to 1,023 bytes received.
    Rx1023 = 0x648,
    /// Frames of 1,024 to 1,518 bytes received.
    Rx1518 = 0x650,
    /// Frames of 1,519 to 1,522 bytes received.
    Rx1522 = 0x658,
    /// Frames of 1,523 to 1,548 bytes received.
    Rx1548 = 0x660,
    /// Frames of 1,549 to 2,047 bytes received.
    Rx2047 = 0x668,
    /// Frames of 2,048 to 4,095 bytes received.
    Rx4095 = 0x670,
    /// Frames of 4,096 to 8,191 bytes received.
    Rx8191 = 0x678,
    /// Frames of 8,192 to 9,215 bytes received.
    Rx9215 = 0x680,
    /// Frames of 9,216 or more bytes received.
    RxLarge = 0x688,
    /// Frames that were too short.
    RxUndersize = 0x698,
    /// Frames above the bitstream's limit.
    RxTooLong = 0x6b0,
    /// Frames with a bad FCS.
    RxBadFcs = 0x6c0,
    /// Multicast frames received.
    RxMulticast = 0x6e0,
    /// Broadcast frames received.
    RxBroadcast = 0x6e8,
    /// PAUSE frames received, which the shell ignores.
    RxPause = 0x6f8,
    /// Codewords that RS-FEC corrected.
    FecCorrected = 0x1008,
    /// Codewords that it could not correct.
    FecUncorrected = 0x1010,
    /// Frames that a plug-in sent to the wrong port.
    AdapterTxDropped = 0x3010,
    /// Frames that the adapter dropped, for an error or for want of room.
    AdapterRxDropped = 0x3030,
    /// Frames that the MAC marked with an error.
    AdapterRxErrors = 0x3040,
}

impl Counter {
    /// Whether it is the adapter's. Those run freely, and start again only when it is reset.
    pub const fn is_cumulative(self) -> bool {
        matches!(
            self,
            Self::AdapterTxDropped | Self::AdapterRxDropped | Self::AdapterRxErrors
        )
    }
}
