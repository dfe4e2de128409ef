// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the provider and the driver add to the standard uverbs commands.
//!
//! A process allocates its rings, zeroed and page-aligned, and the driver pins them. So they count
//! against the limit on locked memory, and completions stay readable after the device has gone.
//! Reserved fields must be zero. Verbs that have no structure here carry no driver data.

use crate::command::compute::UnitStatus;
use crate::doorbell::Record;
use crate::ring::Geometry;
use crate::wqe::AddressVector;

/// The version that the driver reports and the provider accepts.
pub const ABI_VERSION: u32 = 2;

/// The `mmap` offset of the [`StatusPage`], which is read-only.
pub const STATUS_PAGE_OFFSET: u64 = 0;

layout! {
    /// What the driver tells every context, including an imported one.
    pub struct StatusPage: 20 {
        /// Zero while the card is dead, and once the context has been taken away. Otherwise it is a
        /// number that is new after each reset. It differs from a CQ's only after the card has
        /// stopped writing to that CQ, and the provider then flushes what the CQ lacks.
        pub generation: u32,
        /// The most entries in a CQ.
        pub completion_depth: u32,
        /// The most entries in a send queue, a receive queue or an SRQ.
        pub work_depth: u32,
        /// What else the device offers.
        pub offers: Offers,
        /// The stream compute units.
        pub compute_units: u32,
    }
}

flags! {
    /// What not every card and driver can do.
    pub struct Offers: u32 {
        /// A QP takes a rate limit, of any number of kbit/s.
        RATE_LIMIT = 0,
        /// An RC QP takes [`ModifyQpMask::MULTIPATH`].
        MULTIPATH = 1,
        /// A QP takes [`ModifyQpMask::COUNTERS`], and an RC QP requests that wait.
        COUNTING = 2,
        /// An RC QP takes compare and swap, and fetch and add.
        ATOMICS = 3,
        /// A connected QP binds windows.
        WINDOWS = 4,
        /// An RC QP takes FLUSH and ATOMIC WRITE.
        FLUSH = 5,
        /// A CQ whose ring has room for extensions gets time stamps.
        TIMESTAMPS = 6,
    }
}

layout! {
    /// A ring in the process's memory, which starts at
    /// [`FIRST_INDEX`](crate::ring::FIRST_INDEX). All zeros stand for no ring.
    pub struct UserRing: 16 {
        /// Its virtual address, or its offset in the dma-buf.
        pub address: u64,
        /// The base-2 logarithm of its depth.
        pub depth_log2: u8,
        /// The base-2 logarithm of its stride.
        pub stride_log2: u8,
        /// One if it lies in a dma-buf, and else zero.
        pub in_dmabuf: u16,
        /// The descriptor of that dma-buf, or zero.
        pub dmabuf: i32,
    }
}

impl UserRing {
    /// Describes the ring at `address`.
    pub const fn new(address: u64, geometry: Geometry) -> Self {
        Self {
            address,
            depth_log2: geometry.depth_log2(),
            stride_log2: geometry.stride_log2(),
            in_dmabuf: 0,
            dmabuf: 0,
        }
    }

    /// Describes the ring at `offset` of the dma-buf with this descriptor.
    pub const fn in_dmabuf(dmabuf: i32, offset: u64, geometry: Geometry) -> Self {
        Self {
            in_dmabuf: 1,
            dmabuf,
            ..Self::new(offset, geometry)
        }
    }

    /// Whether this stands for no ring.
    pub fn is_absent(&self) -> bool {
        *self == Self::default()
    }

    /// The ring's shape, if the description is well formed.
    pub fn geometry(&self) -> Option<Geometry> {
        let is_placed = matches!((self.in_dmabuf, self.dmabuf), (0, 0) | (1, 0..));
        if !is_placed || self.address % crate::PAGE_SIZE as u64 != 0 {
            return None;
        }
        Geometry::from_log2(self.depth_log2, self.stride_log2)
    }
}

layout! {
    /// The request that creates a CQ or an SRQ, or resizes a CQ.
    pub struct RingRequest: 16 {
        /// The queue's ring.
        pub ring: UserRing,
    }
}

layout! {
    /// The request that creates a QP.
    pub struct QpRequest: 32 {
        /// The send queue.
        pub send: UserRing,
        /// The receive queue. A QP on an SRQ has none.
        pub receive: UserRing,
    }
}

flags! {
    /// The fields of a [`ModifyQpRequest`] that count. The others must be zero.
    ///
    /// One request sets at most one, and its standard part may then set only a rate limit, and that
    /// only with `MULTIPATH`.
    pub struct ModifyQpMask: u32 {
        /// `multipath`.
        MULTIPATH = 0,
        /// `units`.
        UNITS = 1,
        /// `counters_key` and `counters_address`.
        COUNTERS = 2,
        /// `units`, which the QP is to share with others.
        SHARED_UNITS = 3,
    }
}

layout! {
    /// What the extended command that modifies a QP may bring. Without it, it is all zeros.
    pub struct ModifyQpRequest: 24 {
        /// Which fields to set.
        pub mask: ModifyQpMask,
        /// A [`Multipath`](crate::command::congestion::Multipath).
        pub multipath: u8,
        /// Zero.
        pub reserved: [u8; 3],
        /// As in [`AttachUnits`](crate::command::compute::AttachUnits). The QP's context must have
        /// claimed them all, or else to share them no context may have claimed any.
        pub units: u32,
        /// As in [`CountQp`](crate::command::qp::CountQp).
        pub counters_key: u32,
        /// The same.
        pub counters_address: u64,
    }
}

layout! {
    /// The response to creating a CQ, a QP or an SRQ.
    pub struct QueueResponse: 32 {
        /// The `mmap` offset of the doorbell page, which may be mapped any number of times.
        pub doorbell_offset: u64,
        /// The queue's record, which lies in that page.
        pub doorbell: Record,
        /// The card's number for the queue.
        pub number: u32,
        /// The `mmap` offset of the page that has a QP's slot in the push window; zero if none.
        pub push_offset: u64,
        /// The value of [`StatusPage::generation`] for as long as the card has the queue.
        pub generation: u32,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// The response to creating an address handle.
    pub struct AhResponse: 32 {
        /// The resolved path, to be copied into WQEs.
        pub address: AddressVector,
    }
}

codes! {
    /// What a [`UnitRequest`] asks for. All but the first two need the context to hold the unit.
    pub enum UnitOperation: u32 {
        /// Tells its `status` and its `holder`.
        Query = 0,
        /// Gives the unit to this context, until it is released or the context is closed.
        Claim = 1,
        /// Wipes it and gives it up. No QP may be attached.
        Release = 2,
        /// Tells the `value` of a register.
        Read = 3,
        /// Sets a register.
        Write = 4,
    }
}

layout! {
    /// The input of the driver's own method of the uverbs ioctl, on a stream compute unit.
    pub struct UnitRequest: 24 {
        /// A [`UnitOperation`].
        pub operation: u32,
        /// The unit's number.
        pub unit: u32,
        /// To read or write, the register's number.
        pub register: u32,
        /// Zero.
        pub reserved: u32,
        /// To write, the value.
        pub value: u64,
    }
}

codes! {
    /// Who has claimed a unit.
    pub enum Holder: u32 {
        /// No one.
        Nobody = 0,
        /// The context that asks.
        Caller = 1,
        /// Another context.
        Other = 2,
    }
}

layout! {
    /// The output of that method. What the operation does not tell is zero.
    pub struct UnitResponse: 88 {
        /// A register's value.
        pub value: u64,
        /// A [`Holder`].
        pub holder: u32,
        /// Zero.
        pub reserved: u32,
        /// What the card says of the unit.
        pub status: UnitStatus,
    }
}
