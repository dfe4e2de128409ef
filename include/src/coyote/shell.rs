// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shell's own registers: how it was built, its addresses and its counters.

use crate::mmio::{block, fields, Array, ReadOnly, WriteOnly};

/// Its BAR, which also holds the [vFPGAs](super::vfpga).
pub const BAR: u8 = 4;
/// The least size of that BAR.
pub const BAR_SIZE: u64 = 32 << 20;
/// The most vFPGAs in a shell.
pub const MAX_VFPGAS: u64 = 15;

block! {
    /// The start of the BAR.
    pub enum Shell: [u64; 0x1000]
}

fields! {
    /// How the vFPGAs' command blocks and TLBs were built.
    pub struct Control: u64 {
        /// The command block has its wide form (`EN_AVX`).
        wide_commands: bool = 0,
        /// Completion counts are written to host memory.
        writeback: bool = 3,
        /// The base-2 logarithm of the number of sets in the TLB for small pages.
        small_sets_log2: u8 = 4..=7,
        /// The ways of that TLB.
        small_ways: u8 = 8..=11,
        /// The base-2 logarithm of the number of sets in the TLB for large pages.
        large_sets_log2: u8 = 12..=15,
        /// The ways of that TLB.
        large_ways: u8 = 16..=19,
        /// The base-2 logarithm of a small page's size (`TLBS_BITS`).
        small_page_shift: u8 = 20..=25,
        /// The base-2 logarithm of a large page's size.
        large_page_shift: u8 = 26..=31,
        /// Zero in every shell.
        reserved: u32 = 32..=63,
    }
}

fields! {
    /// The streams of each vFPGA.
    pub struct Streams: u64 {
        /// There are streams to host memory (`EN_STRM`).
        host: bool = 0,
        /// There are streams to the card's memory.
        card: bool = 1,
        /// All numbers of streams. The fork leaves them zero.
        counts: u64 = 2..=63,
        /// The first of those numbers.
        first_count: u8 = 2..=7,
    }
}

fields! {
    /// Whether vFPGAs can be replaced one by one.
    pub struct Reconfiguration: u64 {
        /// They can.
        partial: bool = 0,
    }
}

fields! {
    /// One of the shell's own network stacks.
    pub struct Stack: u64 {
        /// The shell was built with it.
        enabled: bool = 0,
        /// The QSFP port that the shell uses.
        qsfp_port: u8 = 1,
        /// The port and the unused bits above it, which are equal for both stacks upstream.
        common: u64 = 1..=63,
    }
}

fields! {
    /// Two counters that wrap, and cannot be cleared.
    pub struct CounterPair: u64 {
        /// The first that the register's description names.
        low: u32 = 0..=31,
        /// The second.
        high: u32 = 32..=63,
    }
}

/// The number that the bitstream's builder gave it.
pub const PROBE: ReadOnly<Shell, u64> = ReadOnly::at(0x00);
/// The number of DMA channels.
pub const DMA_CHANNELS: ReadOnly<Shell, u64> = ReadOnly::at(0x08);
/// The number of vFPGAs.
pub const VFPGAS: ReadOnly<Shell, u64> = ReadOnly::at(0x10);
/// See [`Control`].
pub const CONTROL: ReadOnly<Shell, Control> = ReadOnly::at(0x18);
/// See [`Streams`].
pub const STREAMS: ReadOnly<Shell, Streams> = ReadOnly::at(0x20);
/// See [`Reconfiguration`].
pub const RECONFIGURATION: ReadOnly<Shell, Reconfiguration> = ReadOnly::at(0x28);
/// In the upstream layout: one if the shell has a pblock, and else zero.
pub const UPSTREAM_PBLOCK: ReadOnly<Shell, u64> = ReadOnly::at(0x30);
/// In the fork's layout: zero.
pub const FORK_UNUSED: ReadOnly<Shell, u64> = ReadOnly::at(0x58);
/// All registers that describe the build, in either layout. Reading changes none.
pub const CONFIGURATION: Array<ReadOnly<Shell, u64>> = Array::at(0x00, 12);

/// The IPv4 address of the shell's own network stacks.
pub const IP_ADDRESS: WriteOnly<Shell, u64> = WriteOnly::at(0x100);
/// Their Ethernet address, with its last byte lowest.
pub const MAC_ADDRESS: WriteOnly<Shell, u64> = WriteOnly::at(0x108);

/// A register with two counters.
pub type Counters = ReadOnly<Shell, CounterPair>;

/// All counters of DMA.
pub const DMA_COUNTERS: Array<Counters> = Array::at(0x200, 6);
/// Requests to read, and to write.
pub const DMA_REQUESTS: Counters = DMA_COUNTERS.get::<0>();
/// Completed reads, and writes.
pub const DMA_COMPLETIONS: Counters = DMA_COUNTERS.get::<1>();
/// Beats of data read, and written.
pub const DMA_BEATS: Counters = DMA_COUNTERS.get::<2>();

/// All counters of the network.
pub const NETWORK_COUNTERS: Array<Counters> = Array::at(0x300, 9);
/// Frames received, and sent.
pub const FRAMES: Counters = NETWORK_COUNTERS.get::<0>();
/// ARP packets received, and sent.
pub const ARP_PACKETS: Counters = NETWORK_COUNTERS.get::<1>();
/// ICMP packets received, and sent.
pub const ICMP_PACKETS: Counters = NETWORK_COUNTERS.get::<2>();
/// TCP packets received, and sent.
pub const TCP_PACKETS: Counters = NETWORK_COUNTERS.get::<3>();
/// RoCE packets received, and sent.
pub const ROCE_PACKETS: Counters = NETWORK_COUNTERS.get::<4>();
/// Packets that the InfiniBand transport has received, and sent.
pub const IB_PACKETS: Counters = NETWORK_COUNTERS.get::<5>();
/// Packets dropped for their PSN, and retransmissions.
pub const IB_ERRORS: Counters = NETWORK_COUNTERS.get::<6>();

/// Where the registers from 0x30 to 0x58 are. Upstream has inserted one before them since
/// the fork, so 0x48 reconnects a vFPGA in one layout and isolates it in the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// That of SCENIC's fork of Coyote.
    Fork,
    /// That of Coyote itself.
    Upstream,
}

impl Layout {
    /// What users call it.
    #[inline]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fork => "fork",
            Self::Upstream => "upstream",
        }
    }

    /// The shell's own RDMA stack.
    #[inline]
    pub const fn rdma(self) -> ReadOnly<Shell, Stack> {
        match self {
            Self::Fork => const { ReadOnly::at(0x30) },
            Self::Upstream => const { ReadOnly::at(0x38) },
        }
    }

    /// The shell's own TCP stack.
    #[inline]
    pub const fn tcp(self) -> ReadOnly<Shell, Stack> {
        match self {
            Self::Fork => const { ReadOnly::at(0x38) },
            Self::Upstream => const { ReadOnly::at(0x40) },
        }
    }

    /// Bit *n* ends the isolation of vFPGA *n*.
    #[inline]
    pub const fn reconnect(self) -> WriteOnly<Shell, u64> {
        match self {
            Self::Fork => const { WriteOnly::at(0x48) },
            Self::Upstream => const { WriteOnly::at(0x50) },
        }
    }
}
