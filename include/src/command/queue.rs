// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on EQs (§6.1), CQs (§6.2) and SRQs (§8.5).

use crate::doorbell::Record;
use crate::memory::{CacheHint, RingDescriptor};

layout! {
    /// Does nothing, successfully.
    pub struct Nop: 0 {}
}

layout! {
    /// An EQ's context.
    pub struct CreateEq: 40 {
        /// Its ring.
        pub ring: RingDescriptor,
        /// Its doorbell record.
        pub doorbell: Record,
        /// The cache for its entries.
        pub hint: CacheHint,
        /// Its MSI-X vector.
        pub vector: u16,
        /// The least time between two of its interrupts, in microseconds.
        pub interval_us: u16,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// Changes an EQ's interrupt moderation.
    pub struct ModerateEq: 2 {
        /// As in [`CreateEq`].
        pub interval_us: u16,
    }
}

layout! {
    /// Changes an EQ's cache hint.
    pub struct HintEq: 4 {
        /// As in [`CreateEq`].
        pub hint: CacheHint,
    }
}

layout! {
    /// Destroys an EQ that no CQ uses.
    pub struct DestroyEq: 0 {}
}

layout! {
    /// How long an armed CQ holds its event back. With a zero period, it does not.
    pub struct Moderation: 4 {
        /// The completions that end the wait early. Zero is no such number.
        pub count: u16,
        /// The wait in microseconds, from the first completion until [`SetPeriodStart`].
        pub period_us: u16,
    }
}

layout! {
    /// Chooses where a CQ's period of moderation starts.
    pub struct SetPeriodStart: 4 {
        /// Zero for its first unreported entry, and one for its last event.
        pub from_event: u32,
    }
}

layout! {
    /// A CQ's context.
    pub struct CreateCq: 48 {
        /// Its ring.
        pub ring: RingDescriptor,
        /// Its doorbell record.
        pub doorbell: Record,
        /// The cache for its entries.
        pub hint: CacheHint,
        /// The value that its events carry.
        pub cookie: u32,
        /// The EQ for its completion events.
        pub eq: u32,
        /// Its event moderation.
        pub moderation: Moderation,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// Changes a CQ's event moderation.
    pub struct ModerateCq: 4 {
        /// As in [`CreateCq`].
        pub moderation: Moderation,
    }
}

layout! {
    /// Moves a CQ to another ring. Indices run on, and software carries pending entries over.
    pub struct ResizeCq: 24 {
        /// The new ring, whose first index is ignored.
        pub ring: RingDescriptor,
    }
}

layout! {
    /// Changes a CQ's cache hint.
    pub struct HintCq: 4 {
        /// As in [`CreateCq`].
        pub hint: CacheHint,
    }
}

layout! {
    /// Destroys a CQ that no QP uses.
    pub struct DestroyCq: 0 {}
}

layout! {
    /// An SRQ's context.
    pub struct CreateSrq: 40 {
        /// Its ring.
        pub ring: RingDescriptor,
        /// Its doorbell record.
        pub doorbell: Record,
        /// The PD that its segments' keys must belong to.
        pub pd: u32,
        /// The value that its events carry.
        pub cookie: u32,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// Asks for one event when an SRQ runs low.
    pub struct ArmSrq: 4 {
        /// The event comes when fewer requests than this are left. Zero asks for none.
        pub limit: u32,
    }
}

layout! {
    /// Asks for an [`SrqLimit`].
    pub struct QuerySrq: 0 {}
}

layout! {
    /// The reply to [`QuerySrq`].
    pub struct SrqLimit: 4 {
        /// The limit, which is zero again after its event.
        pub limit: u32,
    }
}

layout! {
    /// Destroys an SRQ that no QP uses.
    pub struct DestroySrq: 0 {}
}

layout! {
    /// Wipes the part of the push window that goes with a doorbell page, which is the object.
    pub struct ClearPushPages: 0 {}
}
