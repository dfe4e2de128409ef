// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The PCI function (§1) and its registers in BAR2 (§2).

pub mod typed;

use crate::command::Status;
use crate::memory::Access;
use crate::wqe::SendOpcode;
use crate::Mac;

/// The PCI vendor id.
pub const VENDOR_ID: u16 = 0x1234;
/// The PCI device id.
pub const DEVICE_ID: u16 = 0x5ce1;
/// The PCI class code: an Ethernet controller.
pub const CLASS_CODE: u32 = 0x02_0000;
/// The PCI revision id.
pub const REVISION_ID: u8 = 1;

/// The BAR of doorbell pages.
pub const DOORBELL_BAR: u32 = 0;
/// The BAR of the push window.
pub const PUSH_BAR: u32 = 1;
/// The BAR of registers.
pub const REGISTER_BAR: u32 = 2;
/// The BAR of the MSI-X table.
pub const MSIX_BAR: u32 = 4;
/// The size of [`REGISTER_BAR`] in bytes.
pub const REGISTER_BAR_SIZE: usize = 0x1_0000;
/// The size of [`MSIX_BAR`] in bytes.
pub const MSIX_BAR_SIZE: u32 = 0x1000;
/// Where the MSI-X table starts in its BAR.
pub const MSIX_TABLE: u32 = 0;
/// Where the pending bits start in that BAR.
pub const MSIX_PENDING: u32 = 0x800;

/// Starts a command on a QP.
pub const QP_CTX_DB: usize = 0x000;
/// Starts a command on a CQ.
pub const CQ_DB: usize = 0x010;
/// Starts a command on an EQ.
pub const EQ_DB: usize = 0x020;
/// Starts any other command.
pub const COMMAND_DB: usize = 0x030;
/// Holds a [`CommandStatus`].
pub const COMMAND_STATUS: usize = 0x040;
/// Bits 31:0 of the mailbox's DMA address.
pub const MAILBOX_LOW: usize = 0x048;
/// Bits 63:32 of the mailbox's DMA address.
pub const MAILBOX_HIGH: usize = 0x04c;
/// Reads as [`MAGIC_VALUE`].
pub const MAGIC: usize = 0x080;
/// The [`Version`] of the specification that the card implements.
pub const VERSION: usize = 0x084;
/// The [`Version`] of the card's own logic.
pub const FIRMWARE_VERSION: usize = 0x088;
/// Takes a [`Control`].
pub const CONTROL: usize = 0x090;
/// Holds a [`CardStatus`].
pub const STATUS: usize = 0x094;
/// Holds [`Link`] flags.
pub const LINK: usize = 0x098;
/// The link's speed in Mbit/s.
pub const LINK_SPEED: usize = 0x09c;
/// Bytes 0 to 3 of the factory address; see [`mac_from_words`].
pub const MAC_LOW: usize = 0x0a0;
/// Bytes 4 and 5 of the factory address.
pub const MAC_HIGH: usize = 0x0a4;
/// Frames sent, 64 bits.
pub const TX_PKT_CNT: usize = 0x100;
/// Frames dropped on receipt, for want of a buffer or as bad, 64 bits.
pub const RX_DROP_CNT: usize = 0x110;
/// The clock in nanoseconds, 64 bits (§18).
pub const CLOCK: usize = 0x120;
/// Any write makes the card look at its doorbells at once (§5.3).
pub const WAKE: usize = 0x130;
/// Bit 0 runs the loaded policy in place of the chosen algorithm (§12.5).
pub const HPDE_PROG_CTRL: usize = 0x200;
/// Bits 15:0 are the pause threshold in cells (§11.3).
pub const PFC_XOFF_TH: usize = 0x300;
/// Bits 7:0 are the priorities that the peer pauses, and bits 15:8 those that the card does.
pub const PAUSED: usize = 0x304;
/// The first word of [`Capabilities`].
pub const CAPABILITIES: usize = 0x400;

/// "SCNC" in memory order.
pub const MAGIC_VALUE: u32 = u32::from_le_bytes(*b"SCNC");
/// [`PFC_XOFF_TH`] after a reset.
pub const PFC_XOFF_TH_RESET: u32 = 0x1000;
/// What every register of a vanished card reads as.
pub const ALL_ONES: u32 = u32::MAX;
/// The lowest bit of the sequence number in [`COMMAND_STATUS`], [`CONTROL`] and [`STATUS`].
pub const SEQUENCE_SHIFT: u32 = 16;
/// The longest that a reset takes, in milliseconds.
pub const RESET_TIMEOUT_MS: u32 = 1000;

/// A version number. Software drives any card of its own major version (§1.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// Changes when existing software would break.
    pub major: u16,
    /// Changes when something is added.
    pub minor: u16,
}

impl Version {
    /// The version of the specification that this crate describes.
    pub const CURRENT: Self = Self { major: 2, minor: 0 };

    /// Decodes a register.
    pub const fn from_raw(raw: u32) -> Self {
        let [a, b, c, d] = raw.to_le_bytes();
        Self {
            major: u16::from_le_bytes([c, d]),
            minor: u16::from_le_bytes([a, b]),
        }
    }

    /// The value as it stands in a register.
    pub const fn raw(self) -> u32 {
        ((self.major as u32) << 16) | self.minor as u32
    }
}

/// The contents of [`COMMAND_STATUS`] (§3.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommandStatus(pub u32);

impl CommandStatus {
    /// Says that the latest of `started` commands has this status.
    pub const fn new(started: u16, status: Status) -> Self {
        Self(((started as u32) << SEQUENCE_SHIFT) | status.raw() as u32)
    }

    /// The commands that the card has started since its last reset, modulo 2^16.
    pub const fn started(self) -> u16 {
        (self.0 >> SEQUENCE_SHIFT) as u16
    }

    /// The status of the latest of them, unless it is none that the specification has.
    pub const fn status(self) -> Option<Status> {
        Status::from_raw(self.0.to_le_bytes()[0])
    }

    /// Whether the command that the driver counts as `number` has ended. Until the card has
    /// started it, the register still shows how the one before it ended.
    pub const fn has_ended(self, number: u16) -> bool {
        self.started() == number && !matches!(self.status(), Some(Status::Running))
    }
}

flags! {
    /// What a write to [`CONTROL`] starts. The high half is the reset's number.
    pub struct Control: u32 {
        /// Resets the card, but not its PCI configuration (§2.2).
        RESET = 0,
    }
}

impl Control {
    /// Starts the reset with this number.
    pub const fn reset(number: u16) -> Self {
        Self(((number as u32) << SEQUENCE_SHIFT) | Self::RESET.0)
    }

    /// The number that [`STATUS`] will show once the reset has finished.
    pub const fn number(self) -> u16 {
        (self.0 >> SEQUENCE_SHIFT) as u16
    }
}

flags! {
    /// The contents of [`STATUS`]. The high half is the number of the last reset that finished.
    pub struct CardStatus: u32 {
        /// The last reset is complete, and the card takes commands.
        READY = 0,
        /// The card has stopped all work, and needs a reset.
        FAILED = 1,
    }
}

impl CardStatus {
    /// These flags, after the reset with this number.
    #[must_use]
    pub const fn after_reset(self, number: u16) -> Self {
        Self(((number as u32) << SEQUENCE_SHIFT) | (self.0 & Self::ALL.0))
    }

    /// The number of the last reset that finished, which is zero after power-on and FLR.
    pub const fn last_reset(self) -> u16 {
        (self.0 >> SEQUENCE_SHIFT) as u16
    }

    /// The number that a driver gives its next reset.
    pub const fn next_reset(self) -> u16 {
        self.last_reset().wrapping_add(1)
    }

    /// Whether the reset with this number has finished, and left the card working.
    pub const fn is_ready_after(self, number: u16) -> bool {
        self.last_reset() == number && self.contains(Self::READY) && !self.contains(Self::FAILED)
    }
}

flags! {
    /// The contents of [`LINK`].
    pub struct Link: u32 {
        /// The port has a carrier.
        UP = 0,
    }
}

flags! {
    /// The optional parts of a card (§14).
    pub struct Features: u32 {
        /// The push window in BAR1 (§17.2).
        PUSH_WINDOW = 0,
        /// Priorities, and PFC for one of them (§11).
        PRIORITY_PAUSE = 1,
        /// ECN marks, CNPs and DCQCN (§12.1 to §12.3).
        DCQCN = 2,
        /// Stream compute units (§15).
        STREAM_COMPUTE = 3,
        /// Completion counters, and requests that wait for a count (§16).
        COUNTING = 4,
        /// A TLB that can be warmed, and the counters of accesses (§17.1).
        TRANSLATION_CACHE = 5,
        /// TCP segmentation (§10.2).
        SEGMENTATION = 6,
        /// The joining of received TCP segments (§10.6). It needs [`Self::HEADER_SPLIT`].
        COALESCING = 7,
        /// UC QPs (§9.3).
        UC = 8,
        /// Compare and swap, and fetch and add (§9.2).
        ATOMICS = 9,
        /// Memory windows (§7.4).
        WINDOWS = 10,
        /// FLUSH (§9.6) and ATOMIC WRITE.
        FLUSH = 11,
        /// The state SQD (§8.1).
        SQD = 12,
        /// The resizing of CQs (§6.4).
        RESIZE_CQ = 13,
        /// The replacing of regions (§7.2).
        REPLACE_REGION = 14,
        /// Cache hints (§4.3).
        CACHE_HINTS = 15,
        /// Traffic classes, a buffer for each priority, and PFC for any of them (§11). It needs
        /// [`Self::PRIORITY_PAUSE`].
        TRAFFIC_CLASSES = 16,
        /// The other algorithms, policies, rate limits and multipath (§12, §13). It needs
        /// [`Self::DCQCN`].
        CONGESTION_ENGINE = 17,
        /// A clock, and time stamps on frames and completions (§18).
        CLOCK = 18,
        /// Payload rings, and the splitting of headers from payload (§10.5).
        HEADER_SPLIT = 19,
        /// UDP segmentation (§10.2). It needs [`Self::SEGMENTATION`].
        UDP_SEGMENTATION = 20,
        /// Symmetric hashes, and hashes of the IPv6 flow label (§10.4).
        HASH_OPTIONS = 21,
        /// The card polls its doorbells, and seldom while it is idle (§5.3).
        WAKE = 22,
        /// Moderation whose period runs from a CQ's last event (§6.3).
        PERIOD_FROM_EVENT = 23,
    }
}

impl Features {
    /// Whether a CQ's entries can have an extension (§6.5).
    pub const fn extends_completions(self) -> bool {
        self.intersects(Self(Self::CLOCK.0 | Self::HEADER_SPLIT.0))
    }

    /// The rights that a key can have on a card with these parts.
    pub const fn rights(self) -> Access {
        Access::ALL
            .with(Access::REMOTE_ATOMIC, self.contains(Self::ATOMICS))
            .with(Access::BIND, self.contains(Self::WINDOWS))
            .with(Access::ZERO_BASED, self.contains(Self::WINDOWS))
            .with(Access::FLUSH_GLOBAL, self.contains(Self::FLUSH))
    }

    /// The part, if any, that a request with this opcode belongs to.
    pub const fn needed_for(opcode: SendOpcode) -> Self {
        match opcode {
            SendOpcode::CompareSwap | SendOpcode::FetchAdd => Self::ATOMICS,
            SendOpcode::Flush | SendOpcode::AtomicWrite => Self::FLUSH,
            SendOpcode::Bind => Self::WINDOWS,
            SendOpcode::Wait => Self::COUNTING,
            _ => Self::NONE,
        }
    }
}

layout! {
    /// The card's limits, one register each, from [`CAPABILITIES`] on (§2.3).
    pub struct Capabilities: 96 {
        /// The optional parts that are present.
        pub features: Features,
        /// Pages in BAR0.
        pub doorbell_pages: u32,
        /// EQs, and MSI-X vectors.
        pub eqs: u32,
        /// CQs.
        pub cqs: u32,
        /// RDMA QPs, not counting QP1.
        pub qps: u32,
        /// SRQs.
        pub srqs: u32,
        /// Key indices, counting the reserved index 0.
        pub keys: u32,
        /// Entries of the GID table.
        pub gids: u32,
        /// Entries in an EQ or a CQ.
        pub completion_depth: u32,
        /// Entries in an RDMA send queue, receive queue or SRQ.
        pub work_depth: u32,
        /// Bytes in an RDMA message.
        pub message_size: u32,
        /// READ and atomic requests in flight on a QP, each way.
        pub reads_in_flight: u32,
        /// Entries of the translation table, each for one page of a region or a ring.
        pub translation_pages: u32,
        /// Pages in one fast registration.
        pub fast_region_pages: u32,
        /// RDMA multicast groups.
        pub multicast_groups: u32,
        /// QPs in one multicast group.
        pub multicast_members: u32,
        /// Ethernet QPs.
        pub ethernet_qps: u32,
        /// Ethernet channels.
        pub channels: u32,
        /// Entries in an Ethernet ring.
        pub ethernet_depth: u32,
        /// Bytes in an Ethernet frame's payload.
        pub ethernet_mtu: u32,
        /// Bytes in a TCP packet that the card segments.
        pub segmentation_size: u32,
        /// RSS contexts, counting the default one.
        pub rss_contexts: u32,
        /// Flow rules.
        pub flow_rules: u32,
        /// Stream compute units.
        pub compute_units: u32,
    }
}

/// The core profile (§14.2): a card whose only optional parts are the push window, PFC and DCQCN.
pub const CORE: Capabilities = Capabilities {
    features: Features(Features::PUSH_WINDOW.0 | Features::PRIORITY_PAUSE.0 | Features::DCQCN.0),
    doorbell_pages: 64,
    eqs: 8,
    cqs: 2048,
    qps: 1024,
    srqs: 0,
    keys: 8192,
    gids: 16,
    completion_depth: 65536,
    work_depth: 4096,
    message_size: 1 << 31,
    reads_in_flight: 16,
    translation_pages: 1 << 18,
    fast_region_pages: 64,
    multicast_groups: 0,
    multicast_members: 0,
    ethernet_qps: 2,
    channels: 1,
    ethernet_depth: 4096,
    ethernet_mtu: 9000,
    segmentation_size: 0,
    rss_contexts: 0,
    flow_rules: 0,
    compute_units: 0,
};

/// [`Capabilities`] as the registers that hold it.
pub type CapabilityWords = [u32; size_of::<Capabilities>() / size_of::<u32>()];

impl Capabilities {
    /// Collects the limits through `read`, which is given each register's offset.
    pub fn read<E>(mut read: impl FnMut(usize) -> Result<u32, E>) -> Result<Self, E> {
        let mut words = CapabilityWords::default();
        for (word, offset) in words
            .iter_mut()
            .zip((CAPABILITIES..).step_by(size_of::<u32>()))
        {
            *word = read(offset)?;
        }
        Ok(zerocopy::transmute!(words))
    }

    /// The registers' contents, in order.
    pub fn words(self) -> CapabilityWords {
        zerocopy::transmute!(self)
    }
}

/// The address that [`MAC_LOW`] and [`MAC_HIGH`] hold.
pub const fn mac_from_words(low: u32, high: u32) -> Mac {
    let ([a, b, c, d], [e, f, _, _]) = (low.to_le_bytes(), high.to_le_bytes());
    [a, b, c, d, e, f]
}

/// The contents of [`MAC_LOW`] and [`MAC_HIGH`] for an address.
pub const fn mac_to_words([a, b, c, d, e, f]: Mac) -> (u32, u32) {
    (
        u32::from_le_bytes([a, b, c, d]),
        u32::from_le_bytes([e, f, 0, 0]),
    )
}
