// SPDX-License-Identifier: MIT

//! Stream compute units (§15): their images, registers and buffers. [`Stream`] is a QP's part.

mod arbiter;
mod operator;
mod registry;
mod seal;
mod session;
mod stream;

pub use operator::Fault;
pub use seal::{Outgoing, Receipt, Trailer};
pub use session::{Session, CHALLENGE};
pub use stream::Stream;

use std::collections::BTreeMap;

use scenic_abi::command::compute::{LoadUnit, UnitStatus, WriteUnit};
use scenic_abi::command::Status;
use scenic_abi::image::{self, ImageHeader, ImageRefusal, MAX_IMAGE_SIZE};
use scenic_abi::memory::PEER_PAGE;
use scenic_abi::{PAGE_SHIFT, PAGE_SIZE};

use self::arbiter::Arbiter;
use self::operator::Operator;
use self::registry::Constructor;
use crate::limits::{require, LIMITS};
use crate::memory::read_pages;
use crate::schedule::Schedule;
use crate::Host;

/// What each unit runs after a reset.
const BUILT_IN: [&str; LIMITS.compute_units as usize] = [
    "pass",
    "reduce",
    "aes",
    "partition",
    "compress",
    "pass",
    "pass",
    "pass",
];

/// Half of a unit's buffer holds what it has sent until that is acknowledged, and the other half
/// is its operator's for what it receives.
const HALF_BUFFER: u32 = 4 << 20;

/// An image that has passed its checks.
#[derive(Clone, Copy)]
pub struct Image {
    header: ImageHeader,
    new: Constructor,
}

impl Image {
    fn built_in(name: &str) -> Option<Self> {
        let header = ImageHeader {
            operator: image::operator_field(name)?,
            ..ImageHeader::default()
        };
        registry::find(name).map(|new| Self { header, new })
    }

    /// Fetches and judges the file that `command` names. The model has no use for its payload.
    pub fn fetch(
        host: &mut dyn Host,
        command: LoadUnit,
    ) -> Result<Result<Self, ImageRefusal>, Status> {
        require(command.reserved == 0 && command.length as usize <= MAX_IMAGE_SIZE)?;
        let mut file = vec![0; command.length as usize];
        let mut entries = vec![0; file.len().div_ceil(PAGE_SIZE)];
        read_pages(host, command.page_list, &mut entries, PAGE_SHIFT)?;
        for (page, entry) in file.chunks_mut(PAGE_SIZE).zip(entries) {
            host.read(entry & !PEER_PAGE, page)?;
        }
        Ok(ImageHeader::of(&file, crc32).and_then(|header| {
            let new = image::operator_name(&header.operator).and_then(registry::find);
            new.map(|new| Self { header, new })
                .ok_or(ImageRefusal::Operator)
        }))
    }
}

fn crc32(parts: [&[u8]; 2]) -> u32 {
    let mut crc = libdeflater::Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum()
}

pub struct Unit {
    image: Image,
    operator: Box<dyn Operator>,
    status: UnitStatus,
    arbiter: Arbiter,
    /// Whether a staged fault has it take and give nothing.
    is_stalled: bool,
}

impl Unit {
    fn new(image: Image) -> Self {
        Self {
            image,
            operator: (image.new)(),
            status: UnitStatus {
                operator: image.header.operator,
                version: image.header.version,
                send_credits: HALF_BUFFER,
                receive_credits: HALF_BUFFER,
                ..UnitStatus::default()
            },
            arbiter: Arbiter::default(),
            is_stalled: false,
        }
    }

    pub fn status(&self) -> UnitStatus {
        self.status
    }

    pub fn require_unused(&self) -> Result<(), Status> {
        (self.status.qps == 0).then_some(()).ok_or(Status::InUse)
    }

    /// Starts afresh, with `image` or else with the one that it has.
    pub fn restart(&mut self, image: Option<Image>) -> Result<(), Status> {
        self.require_unused()?;
        *self = Self::new(image.unwrap_or(self.image));
        Ok(())
    }

    pub fn read(&self, register: u32) -> Result<u64, Status> {
        self.operator.read(register).ok_or(Status::BadField)
    }

    pub fn write(&mut self, command: WriteUnit) -> Result<(), Status> {
        require(command.reserved == 0)?;
        let written = self.operator.write(command.register, command.value);
        written.ok_or(Status::BadField)
    }

    pub fn stall(&mut self, schedule: &mut Schedule, is_stalled: bool) {
        self.is_stalled = is_stalled;
        self.arbiter.credits_returned(schedule);
    }
}

pub struct Units {
    all: Vec<Unit>,
    /// The PDs that have QPs attached to units that seal, and how many.
    sealed_domains: BTreeMap<u32, u32>,
}

impl Default for Units {
    fn default() -> Self {
        let images = BUILT_IN.into_iter().filter_map(Image::built_in);
        Self {
            all: images.map(Unit::new).collect(),
            sealed_domains: BTreeMap::new(),
        }
    }
}

impl Units {
    /// The unit that a command names.
    pub fn object(&mut self, number: u32) -> Result<&mut Unit, Status> {
        self.all.get_mut(number as usize).ok_or(Status::BadObject)
    }

    fn those_that(&self, test: impl Fn(&dyn Operator) -> bool) -> u32 {
        let units = self.all.iter().enumerate();
        let passing = units.filter(|(_, unit)| test(&*unit.operator));
        passing.map(|(number, _)| 1 << number).sum()
    }

    /// The part of a set whose operators seal.
    pub fn sealing(&self, set: u32) -> u32 {
        set & self.those_that(|operator| operator.seals())
    }

    /// The units that QPs can share.
    pub fn shareable(&self) -> u32 {
        self.those_that(|operator| operator.for_tags().is_some())
    }

    #[inline]
    pub fn seals_domain(&self, pd: u32) -> bool {
        self.sealed_domains.contains_key(&pd)
    }

    /// Counts one QP of `pd` more, or one less, for each unit in a set.
    pub fn count_user(&mut self, set: u32, pd: u32, change: i32) {
        for (number, unit) in self.all.iter_mut().enumerate() {
            if set & (1 << number) != 0 {
                unit.status.qps = unit.status.qps.saturating_add_signed(change);
            }
        }
        if self.sealing(set) != 0 {
            let count = self.sealed_domains.entry(pd).or_default();
            *count = count.saturating_add_signed(change);
            if *count == 0 {
                self.sealed_domains.remove(&pd);
            }
        }
    }
}
