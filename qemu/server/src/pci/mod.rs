// SPDX-License-Identifier: MIT
//! The PCI Express function that the card sits behind (§1).

mod config;
mod falsify;
mod identity;
mod memory;
mod shared_bar;
mod slow;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::AtomicU32;

use scenic_card::{Atomic, CacheHint, DmaError, Entry, Host, Tag};
use zerocopy::IntoBytes;

pub use self::config::{ConfigSpace, Effect, SIZE as CONFIG_SIZE};
pub use self::falsify::Falsification;
pub use self::identity::{Bar, Identity, DOORBELL_BAR, PUSH_BAR};
pub use self::memory::{GuestMemory, Permissions};
pub use self::shared_bar::SharedBar;
pub use self::slow::SlowDevices;

/// Faults after this many are logged only at level `debug`.
const MAX_FAULT_WARNINGS: u64 = 10;

/// What the function has done on the bus, for the control socket.
#[derive(Default)]
pub struct BusCounters {
    pub dma_faults: u64,
    pub interrupts: u64,
    pub register_reads: u64,
    pub bar_writes: u64,
    pub config_writes: u64,
    /// These three count only the accesses that QEMU traps.
    pub doorbell_reads: u64,
    pub doorbell_writes: u64,
    pub send_doorbells: u64,
    pub last_hint: Option<u16>,
    /// How many writes carried each cache hint.
    pub hinted_writes: BTreeMap<u16, u64>,
}

/// The machine as one card reaches it.
pub struct Bus {
    pub identity: &'static Identity,
    pub config: ConfigSpace,
    pub memory: GuestMemory,
    pub doorbells: Option<SharedBar>,
    pub push_window: Option<SharedBar>,
    /// QEMU's event file for each vector. QEMU keeps the MSI-X table, masks and pending bits.
    pub vectors: Vec<Option<File>>,
    pub activity: BusCounters,
    /// How many of the next interrupts get lost.
    pub interrupts_to_drop: u64,
    /// How many of the next CQEs, and of the next EQEs, are written as nonsense.
    pub completions_to_garble: u64,
    pub events_to_garble: u64,
    pub falsification: Falsification,
    pub slow_devices: SlowDevices,
    card_number: usize,
}

impl Bus {
    pub fn new(card_number: usize, identity: &'static Identity) -> Self {
        Self {
            identity,
            config: ConfigSpace::new(identity),
            memory: GuestMemory::default(),
            doorbells: None,
            push_window: None,
            vectors: (0..identity.vectors).map(|_| None).collect(),
            activity: BusCounters::default(),
            interrupts_to_drop: 0,
            completions_to_garble: 0,
            events_to_garble: 0,
            falsification: Falsification::default(),
            slow_devices: SlowDevices::default(),
            card_number,
        }
    }

    pub fn reset_config(&mut self) {
        self.config = ConfigSpace::new(self.identity);
    }

    /// Forgets all that a departed QEMU had given.
    pub fn detach(&mut self) {
        self.memory = GuestMemory::default();
        self.vectors.fill_with(|| None);
    }

    fn dma<T>(
        &mut self,
        kind: &str,
        access: impl FnOnce(&GuestMemory, &mut SlowDevices) -> Result<T, memory::Fault>,
    ) -> Result<T, DmaError> {
        if !self.config.is_bus_master() {
            return Err(DmaError);
        }
        access(&self.memory, &mut self.slow_devices).map_err(|fault| self.report(kind, fault))
    }

    #[cold]
    fn report(&mut self, kind: &str, fault: memory::Fault) -> DmaError {
        self.activity.dma_faults += 1;
        let level = match self.activity.dma_faults {
            ..=MAX_FAULT_WARNINGS => log::Level::Warn,
            _ => log::Level::Debug,
        };
        let (card, address) = (self.card_number, fault.address);
        log::log!(
            level,
            "card {card}: DMA fault: {address:#x} is not mapped for {kind}"
        );
        if self.memory.is_empty() {
            log::log!(level, "card {card}: QEMU shares no memory; see --help");
        }
        DmaError
    }
}

impl Host for Bus {
    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        self.dma("reading", |memory, slow| {
            slow.flush(address, |address, data| memory.write(address, data))?;
            memory.read(address, data)
        })
    }

    fn write(&mut self, address: u64, data: &[u8], hint: CacheHint) -> Result<(), DmaError> {
        self.dma("writing", |memory, slow| {
            slow.write(address, data, |address, data| memory.write(address, data))
        })?;
        let tag = match hint {
            Some(Tag::Dca(tag)) => tag,
            Some(Tag::Tph(tag)) if self.config.steering_tags_enabled() => tag,
            _ => return Ok(()),
        };
        self.activity.last_hint = Some(tag);
        *self.activity.hinted_writes.entry(tag).or_default() += 1;
        Ok(())
    }

    fn write_entry(
        &mut self,
        kind: Entry,
        address: u64,
        body: &[u8],
        hint: CacheHint,
    ) -> Result<(), DmaError> {
        if kind == Entry::Completion {
            if let Some(cqe) = self.falsification.inject(body) {
                return self.write(address, &cqe.as_bytes()[..body.len()], hint);
            }
        }
        let to_garble = match kind {
            Entry::Completion => &mut self.completions_to_garble,
            Entry::Event => &mut self.events_to_garble,
        };
        if *to_garble == 0 {
            return self.write(address, body, hint);
        }
        *to_garble -= 1;
        let inverted: Vec<u8> = body.iter().map(|byte| !byte).collect();
        self.write(address, &inverted, hint)
    }

    fn atomic(&mut self, address: u64, operation: Atomic) -> Result<u64, DmaError> {
        let change = |old: u64| match operation {
            Atomic::FetchAdd(addend) => old.wrapping_add(addend),
            Atomic::Swap(new) => new,
            Atomic::CompareSwap { compare, swap } if old == compare => swap,
            Atomic::CompareSwap { .. } => old,
        };
        self.dma("an atomic", |memory, slow| {
            slow.flush(address, |address, data| memory.write(address, data))?;
            memory.update(address, change)
        })
    }

    fn prefetch(&self) {
        self.memory.prefetch();
    }

    fn interrupt(&mut self, vector: u16) {
        let Some(Some(event)) = self.vectors.get_mut(usize::from(vector)) else {
            return;
        };
        if !self.config.is_bus_master() {
            return;
        }
        if self.interrupts_to_drop > 0 {
            self.interrupts_to_drop -= 1;
            return;
        }
        self.activity.interrupts += 1;
        if let Err(error) = event.write_all(&1u64.to_ne_bytes()) {
            log::warn!(
                "card {}: vector {vector} is lost: {error}",
                self.card_number
            );
        }
    }

    fn doorbells(&self) -> &[AtomicU32] {
        self.doorbells.as_ref().map_or(&[], SharedBar::words)
    }

    fn push_window(&self) -> &[AtomicU32] {
        self.push_window.as_ref().map_or(&[], SharedBar::words)
    }
}
