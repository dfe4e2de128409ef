// SPDX-License-Identifier: MIT

//! A ring in host memory (§4.2).

use scenic_abi::command::Status;
use scenic_abi::memory::RingDescriptor;
use scenic_abi::ring::Geometry;
use scenic_abi::PAGE_SHIFT;

use super::ordering::Target;
use super::pages::{Pages, TranslationTable};
use crate::limits::require;
use crate::{CacheHint, DmaError, Entry, Host};

pub struct Ring {
    geometry: Geometry,
    pages: Pages,
}

impl Ring {
    /// Takes in a ring of at most `max_depth` entries.
    pub fn load(
        host: &mut dyn Host,
        translations: &TranslationTable,
        descriptor: &RingDescriptor,
        max_depth: u32,
    ) -> Result<Self, Status> {
        let geometry = descriptor.geometry().ok_or(Status::BadField)?;
        require(geometry.depth() <= max_depth)?;
        let count = geometry.pages() as u64;
        let pages = translations.load(
            host,
            descriptor.page_list,
            descriptor.first_page,
            count,
            PAGE_SHIFT,
        )?;
        Ok(Self { geometry, pages })
    }

    /// Takes in a ring whose entries are of type `T`.
    pub fn load_for<T>(
        host: &mut dyn Host,
        translations: &TranslationTable,
        descriptor: &RingDescriptor,
        max_depth: u32,
    ) -> Result<Self, Status> {
        require(u32::from(descriptor.stride_log2) == size_of::<T>().ilog2())?;
        Self::load(host, translations, descriptor, max_depth)
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn target(&self, index: u32, offset: usize) -> Result<Target, DmaError> {
        let offset = self.geometry.offset(index) + offset;
        self.pages.target(offset as u64, PAGE_SHIFT).ok_or(DmaError)
    }

    /// Where an entry leads that has the form of a page list's.
    pub fn target_of(&self, entry: u64) -> Target {
        self.pages.target_in(entry, 0)
    }

    /// Reads from `offset` of entry `index` on. The caller stays within the stride.
    pub fn read(
        &self,
        host: &mut dyn Host,
        index: u32,
        offset: usize,
        data: &mut [u8],
    ) -> Result<(), DmaError> {
        host.read(self.target(index, offset)?.address, data)
    }

    /// Writes a CQE or an EQE after its `extension`, with the stamp that ends it last of all.
    pub fn publish(
        &self,
        host: &mut dyn Host,
        kind: Entry,
        index: u32,
        (extension, entry): (&[u8], &[u8]),
        hint: CacheHint,
    ) -> Result<(), DmaError> {
        let (body, stamp) = entry.split_at(entry.len() - size_of::<u32>());
        self.target(index, 0)?.in_order(host, |host, start| {
            if !extension.is_empty() {
                host.write(start, extension, hint)?;
            }
            let address = start + extension.len() as u64;
            host.write_entry(kind, address, body, hint)?;
            host.write(address + body.len() as u64, stamp, hint)
        })
    }
}
