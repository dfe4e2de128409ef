// SPDX-License-Identifier: MIT

//! The key table: regions, fast regions and windows (§7).

use std::collections::BTreeSet;

use scenic_abi::command::key::{CreateFastRegion, CreateWindow, Region, WarmRegion};
use scenic_abi::command::Status;
use scenic_abi::memory::{
    key_index, key_variant, Access, WindowType, MAX_PAGE_SHIFT, PHYSICAL_KEY,
};
use scenic_abi::registers::Capabilities;
use scenic_abi::wqe::{Bind, FastRegister, Segment};
use scenic_abi::PAGE_SHIFT;

use super::tlb::{Mapping, Tag, Tlb};
use super::view::offset_within;
use super::{PeerRanges, TranslationTable, View};
use crate::limits::require;
use crate::roce::Reth;
use crate::table::Table;
use crate::Host;

/// The rights with which a peer changes memory.
const REMOTE_CHANGE: Access = Access(Access::REMOTE_WRITE.0 | Access::REMOTE_ATOMIC.0);

/// On whose behalf a key is used.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub pd: u32,
    pub qp: u32,
    pub privileged: bool,
}

struct Key {
    pd: u32,
    variant: u8,
    access: Access,
    kind: Kind,
}

enum Kind {
    Region(MemoryRegion),
    Window(WindowType, Option<Binding>),
}

struct MemoryRegion {
    mapping: Mapping,
    /// Whether WQEs fill and invalidate it.
    fast: bool,
    valid: bool,
    windows: u32,
}

#[derive(Clone, Copy)]
struct Binding {
    region: u32,
    address: u64,
    length: u64,
    qp: u32,
}

pub struct KeyTable {
    table: Table<Key>,
    /// Those that a key can have.
    rights: Access,
    fast_region_pages: u32,
    pub tlb: Tlb,
    pub peers: PeerRanges,
    /// The bound windows, as region and index.
    bound: BTreeSet<(u32, u32)>,
    /// Those of type 2, as QP and index.
    tied: BTreeSet<(u32, u32)>,
}

/// Checks that a region can have `access` on a card whose regions have no rights but `offered`.
fn check_region_access(access: Access, offered: Access) -> Result<(), Status> {
    let writable = access.contains(Access::LOCAL_WRITE) || !access.intersects(REMOTE_CHANGE);
    require(offered.contains(access) && writable)
}

/// A region's offset in its first page and the number of its pages, if its shape can exist.
fn page_span(iova: u64, length: u64, page_shift: u8) -> Result<(u64, u64), Status> {
    require((PAGE_SHIFT..=MAX_PAGE_SHIFT).contains(&page_shift))?;
    require(iova.checked_add(length.saturating_sub(1)).is_some())?;
    let offset = iova % (1 << page_shift);
    let end = offset.checked_add(length).ok_or(Status::BadField)?;
    let count = match length {
        0 => 0,
        _ => end.div_ceil(1 << page_shift),
    };
    Ok((offset, count))
}

fn load_region(
    host: &mut dyn Host,
    translations: &TranslationTable,
    region: &Region,
    rights: Access,
    tag: Tag,
) -> Result<Key, Status> {
    let &Region {
        iova,
        length,
        page_shift,
        pd,
        variant,
        access,
        ..
    } = region;
    require(region.reserved == 0)?;
    check_region_access(access, rights)?;
    let (offset, count) = page_span(iova, length, page_shift)?;
    let pages = translations.load(host, region.page_list, region.first_page, count, page_shift)?;
    let mapping = Mapping {
        iova: if access.contains(Access::ZERO_BASED) {
            0
        } else {
            iova
        },
        length,
        offset,
        page_shift,
        pages,
        tag,
    };
    let kind = Kind::Region(MemoryRegion {
        mapping,
        fast: false,
        valid: true,
        windows: 0,
    });
    Ok(Key {
        pd,
        variant,
        access,
        kind,
    })
}

/// The commands.
impl KeyTable {
    pub fn new(caps: &Capabilities) -> Self {
        Self {
            table: Table::new(1..caps.keys),
            rights: caps.features.rights(),
            fast_region_pages: caps.fast_region_pages,
            tlb: Tlb::default(),
            peers: PeerRanges::default(),
            bound: BTreeSet::new(),
            tied: BTreeSet::new(),
        }
    }

    pub fn create_region(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        index: u32,
        region: &Region,
    ) -> Result<(), Status> {
        self.table.check_vacant(index)?;
        let key = load_region(host, translations, region, self.rights, self.tlb.new_tag())?;
        self.table.insert(index, key);
        Ok(())
    }

    pub fn replace_region(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        index: u32,
        region: &Region,
    ) -> Result<(), Status> {
        let key = self.table.object(index)?;
        match key.kind {
            Kind::Region(MemoryRegion {
                fast: false,
                windows: 0,
                ..
            }) => {}
            Kind::Region(MemoryRegion { fast: false, .. }) => return Err(Status::InUse),
            _ => return Err(Status::BadObject),
        }
        if region.page_list == 0 {
            require(region.reserved == 0)?;
            check_region_access(region.access, self.rights)?;
            (key.pd, key.access, key.variant) = (region.pd, region.access, region.variant);
        } else {
            *key = load_region(host, translations, region, self.rights, self.tlb.new_tag())?;
        }
        Ok(())
    }

    pub fn create_fast_region(
        &mut self,
        translations: &TranslationTable,
        index: u32,
        command: CreateFastRegion,
    ) -> Result<(), Status> {
        self.table.check_vacant(index)?;
        require(command.pages <= self.fast_region_pages)?;
        let pages = translations.reserve(command.first_page, command.pages.into())?;
        let mapping = Mapping {
            iova: 0,
            length: 0,
            offset: 0,
            page_shift: PAGE_SHIFT,
            pages,
            tag: self.tlb.new_tag(),
        };
        let kind = Kind::Region(MemoryRegion {
            mapping,
            fast: true,
            valid: false,
            windows: 0,
        });
        self.table.insert(
            index,
            Key {
                pd: command.pd,
                variant: 0,
                access: Access::NONE,
                kind,
            },
        );
        Ok(())
    }

    pub fn create_window(&mut self, index: u32, command: CreateWindow) -> Result<(), Status> {
        self.table.check_vacant(index)?;
        require(command.reserved == 0)?;
        let window_type = WindowType::from_raw(command.window_type).ok_or(Status::BadField)?;
        let CreateWindow { pd, variant, .. } = command;
        let kind = Kind::Window(window_type, None);
        self.table.insert(
            index,
            Key {
                pd,
                variant,
                access: Access::NONE,
                kind,
            },
        );
        Ok(())
    }

    pub fn prefetch(&self, command: WarmRegion) -> Result<(), Status> {
        require(command.reserved == 0 && command.segment.length != 0)?;
        let domain = Domain {
            pd: command.pd,
            qp: 0,
            privileged: false,
        };
        let view = self.local(domain, &command.segment, Access::NONE);
        view.map(|view| view.prefetch(command.segment.length))
            .ok_or(Status::BadField)
    }

    pub fn destroy(&mut self, index: u32) -> Result<(), Status> {
        if let Kind::Region(MemoryRegion { windows: 1.., .. }) = self.table.object(index)?.kind {
            return Err(Status::InUse);
        }
        self.rebind(index, None);
        self.table.remove(index).map(drop)
    }

    pub fn revoke(&mut self, index: u32) -> Result<(), Status> {
        while let Some(&(_, window)) = self.bound.range((index, 0)..=(index, u32::MAX)).next() {
            self.rebind(window, None);
        }
        self.destroy(index)
    }
}

/// The checks on every access.
impl KeyTable {
    fn find(&self, domain: Domain, key: u32, need: Access) -> Option<&Key> {
        self.table.get(key_index(key)).filter(|found| {
            found.variant == key_variant(key)
                && found.pd == domain.pd
                && found.access.contains(need)
        })
    }

    /// Grants a segment of a local request.
    pub fn local(&self, domain: Domain, segment: &Segment, need: Access) -> Option<View<'_>> {
        if segment.key == PHYSICAL_KEY && domain.privileged {
            return Some(View::physical(&self.peers, segment.address));
        }
        self.find(domain, segment.key, need)?.mapping()?.view(
            &self.tlb,
            segment.address,
            segment.length.into(),
        )
    }

    /// Grants the range of a peer's request.
    pub fn remote(&self, domain: Domain, range: Reth, need: Access) -> Option<View<'_>> {
        let key = self.find(domain, range.key, need)?;
        let length = range.length.into();
        let Some(binding) = key.binding(domain) else {
            return key.mapping()?.view(&self.tlb, range.address, length);
        };
        let base = if key.access.contains(Access::ZERO_BASED) {
            0
        } else {
            binding.address
        };
        let offset = offset_within(base, binding.length, range.address, length)?;
        self.table.get(binding.region)?.mapping()?.view(
            &self.tlb,
            binding.address.wrapping_add(offset),
            length,
        )
    }

    /// Whether a peer's key grants `need` on whatever it covers.
    pub fn allows(&self, domain: Domain, key: u32, need: Access) -> bool {
        let key = self.find(domain, key, need);
        key.is_some_and(|key| key.mapping().is_some() || key.binding(domain).is_some())
    }
}

impl Key {
    /// Where this lies, if it is a valid region.
    fn mapping(&self) -> Option<&Mapping> {
        match &self.kind {
            Kind::Region(mr) if mr.valid => Some(&mr.mapping),
            _ => None,
        }
    }

    /// What this is bound to, if it is a window that `domain` may use.
    fn binding(&self, domain: Domain) -> Option<Binding> {
        match self.kind {
            Kind::Window(WindowType::One, binding) => binding,
            Kind::Window(WindowType::Two, binding) => binding.filter(|it| it.qp == domain.qp),
            Kind::Region(_) => None,
        }
    }
}

/// The work requests. `None` is a refusal.
impl KeyTable {
    pub fn fast_register(
        &mut self,
        host: &mut dyn Host,
        domain: Domain,
        request: FastRegister,
    ) -> Option<()> {
        let FastRegister {
            iova,
            length,
            page_shift,
            access,
            ..
        } = request;
        let key = self.table.get_mut(key_index(request.key))?;
        let Kind::Region(
            mr @ MemoryRegion {
                fast: true,
                windows: 0,
                ..
            },
        ) = &mut key.kind
        else {
            return None;
        };
        require(domain.privileged && key.pd == domain.pd).ok()?;
        check_region_access(access, self.rights.with(Access::ZERO_BASED, false)).ok()?;
        let (offset, count) = page_span(iova, length, page_shift).ok()?;

        mr.valid = false;
        let mapping = &mut mr.mapping;
        mapping
            .pages
            .load(host, request.page_list, count, page_shift)
            .ok()?;
        mapping.pages.mark(&self.peers);
        (mapping.iova, mapping.length) = (iova, length);
        (mapping.offset, mapping.page_shift) = (offset, page_shift);
        (mapping.tag, mr.valid) = (self.tlb.new_tag(), true);
        (key.variant, key.access) = (key_variant(request.key), access);
        Some(())
    }

    pub fn bind(&mut self, domain: Domain, request: Bind) -> Option<()> {
        let index = key_index(request.window_key);
        let window = self
            .table
            .get(index)
            .filter(|window| window.pd == domain.pd)?;
        let Kind::Window(window_type, bound) = window.kind else {
            return None;
        };
        let allowed = match window_type {
            WindowType::One => !request.access.contains(Access::ZERO_BASED),
            WindowType::Two => bound.is_none() && request.length != 0,
        };
        require(
            allowed
                && request.window_type == window_type.raw()
                && self.rights.contains(request.access),
        )
        .ok()?;
        let binding = match request.length {
            0 => None,
            _ => Some(self.binding_for(domain, &request)?),
        };
        self.rebind(index, binding);
        let window = self.table.get_mut(index)?;
        (window.variant, window.access) = (key_variant(request.window_key), request.access);
        Some(())
    }

    fn binding_for(&self, domain: Domain, request: &Bind) -> Option<Binding> {
        let &Bind {
            address,
            length,
            region_key,
            ..
        } = request;
        let need = Access::BIND.with(
            Access::LOCAL_WRITE,
            request.access.intersects(REMOTE_CHANGE),
        );
        self.find(domain, region_key, need)?
            .mapping()?
            .view(&self.tlb, address, length)?;
        Some(Binding {
            region: key_index(region_key),
            address,
            length,
            qp: domain.qp,
        })
    }

    /// Invalidates a valid fast region or a bound window of type 2.
    pub fn invalidate(&mut self, domain: Domain, key: u32) -> Option<()> {
        self.find(domain, key, Access::NONE)?;
        match &mut self.table.get_mut(key_index(key))?.kind {
            Kind::Region(
                mr @ MemoryRegion {
                    fast: true,
                    valid: true,
                    windows: 0,
                    ..
                },
            ) => mr.valid = false,
            Kind::Window(WindowType::Two, Some(_)) => self.rebind(key_index(key), None),
            _ => return None,
        }
        Some(())
    }

    /// Invalidates for a local request, which may also name a key that is invalid already.
    pub fn invalidate_locally(&mut self, domain: Domain, key: u32) -> Option<()> {
        match self
            .table
            .get(key_index(key))
            .filter(|found| found.pd == domain.pd)?
            .kind
        {
            Kind::Region(MemoryRegion { valid: false, .. })
            | Kind::Window(WindowType::Two, None) => Some(()),
            _ => self.invalidate(domain, key),
        }
    }

    /// Unbinds the windows of type 2 that serve `qp`.
    pub fn unbind_windows(&mut self, qp: u32) {
        while let Some(&(_, index)) = self.tied.range((qp, 0)..=(qp, u32::MAX)).next() {
            self.rebind(index, None);
        }
    }

    /// Changes what a window is bound to, and keeps the regions' counts of windows.
    fn rebind(&mut self, index: u32, new: Option<Binding>) {
        let Some(Key {
            kind: Kind::Window(window_type, binding),
            ..
        }) = self.table.get_mut(index)
        else {
            return;
        };
        let old = std::mem::replace(binding, new);
        if let Some(old) = old {
            self.bound.remove(&(old.region, index));
        }
        self.bound.extend(new.map(|new| (new.region, index)));
        if *window_type == WindowType::Two {
            if let Some(old) = old {
                self.tied.remove(&(old.qp, index));
            }
            self.tied.extend(new.map(|new| (new.qp, index)));
        }
        for (binding, change) in [(old, -1), (new, 1)] {
            let region = binding.and_then(|binding| self.table.get_mut(binding.region));
            if let Some(Key {
                kind: Kind::Region(mr),
                ..
            }) = region
            {
                mr.windows = mr.windows.saturating_add_signed(change);
            }
        }
    }
}
