// SPDX-License-Identifier: MIT

//! Priorities: which one a frame has (§11.1), and which one sends next (§11.2).

use scenic_abi::command::dcb::{SetDcb, Trust, MAX_WEIGHT, PRIORITIES};

use crate::net::{ETHERTYPE_IPV4, ETHERTYPE_IPV6};
use crate::vlan::{Tags, PRIORITY_SHIFT};

/// Where the DSCP stands in a traffic class.
pub const DSCP_SHIFT: u32 = 2;

/// A set of priorities, in which bit `n` stands for priority `n`.
pub type Set = u8;

pub fn contains(set: Set, priority: usize) -> bool {
    set & (1 << priority) != 0
}

pub fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

pub fn set_of(is_member: impl Fn(usize) -> bool) -> Set {
    (0..PRIORITIES).fold(0, |set, priority| {
        set | (Set::from(is_member(priority)) << priority)
    })
}

/// The priority of a frame with this tag and, if it is IP, this traffic class.
pub fn classify(dcb: &SetDcb, tag: Option<u16>, traffic_class: Option<u8>) -> usize {
    match (traffic_class, tag) {
        (Some(class), _) if dcb.trust == Trust::Dscp.raw() => {
            dcb.dscp_priorities[usize::from(class >> DSCP_SHIFT)].into()
        }
        (_, Some(tag)) => (tag >> PRIORITY_SHIFT).into(),
        (_, None) => dcb.default_priority.into(),
    }
}

/// The priority of `frame`, which may have had the tag `stripped` taken off.
#[inline]
pub fn classify_frame(dcb: &SetDcb, frame: &[u8], stripped: Option<u16>) -> usize {
    let word = |at: usize| Some(u16::from_be_bytes(*frame.get(at..)?.first_chunk()?));
    let tags = Tags::of(frame);
    let start = tags.header_bytes();
    let traffic_class = match word(start - size_of::<u16>()) {
        Some(ETHERTYPE_IPV4) => word(start).map(|first| first as u8),
        Some(ETHERTYPE_IPV6) => word(start).map(|first| (first >> 4) as u8),
        _ => None,
    };
    classify(dcb, stripped.or(tags.outer()), traffic_class)
}

/// Shares the link among classes, by start-time fair queueing.
#[derive(Default)]
pub struct Arbiter {
    /// Each class's bytes so far, over its weight.
    served: [u64; PRIORITIES],
    /// That of the weighted class last chosen, before its turn. An idle class saves no credit.
    clock: u64,
    /// The priority that each class last chose.
    latest: [usize; PRIORITIES],
}

impl Arbiter {
    /// Whether it ever matters which priority goes first.
    pub fn is_needed(dcb: &SetDcb) -> bool {
        dcb.lossless != 0 || dcb.classes != [dcb.classes[0]; PRIORITIES]
    }

    /// Chooses among the priorities that have something to send.
    pub fn choose(&self, dcb: &SetDcb, waiting: Set) -> Option<usize> {
        members(waiting).min_by_key(|&priority| {
            let class = usize::from(dcb.classes[priority]);
            let rank = match contains(dcb.strict, class) {
                true => (0, (PRIORITIES - class) as u64),
                false if dcb.weights[class] == 0 => (2, self.served[class]),
                false => (1, self.served[class].max(self.clock)),
            };
            let turn = (priority + PRIORITIES - 1 - self.latest[class]) % PRIORITIES;
            (rank, class, turn)
        })
    }

    /// Accounts for what a priority has sent in its turn.
    pub fn charge(&mut self, dcb: &SetDcb, priority: usize, bytes: u64) {
        let class = usize::from(dcb.classes[priority]);
        self.latest[class] = priority;
        let weight = dcb.weights[class];
        if weight != 0 && !contains(dcb.strict, class) {
            self.clock = self.clock.max(self.served[class]);
            self.served[class] = self.clock;
        }
        self.served[class] += bytes * u64::from(MAX_WEIGHT) / u64::from(weight.max(1));
    }
}
