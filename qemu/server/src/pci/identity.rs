// SPDX-License-Identifier: MIT
//! What tells the PCI functions of the kinds of card apart.

use scenic_abi::push::PAGES_PER_DOORBELL_PAGE;
use scenic_abi::{registers, PAGE_SIZE};
use scenic_card::Profile;

/// A memory BAR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bar {
    pub index: u32,
    pub size: u32,
    pub kind: BarKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BarKind {
    /// 32-bit.
    Narrow,
    /// 64-bit.
    Wide,
    /// 64-bit and prefetchable.
    Prefetchable,
}

pub const DOORBELL_BAR: Bar = Bar {
    index: registers::DOORBELL_BAR,
    size: 4 << 20,
    kind: BarKind::Narrow,
};

pub const PUSH_BAR: Bar = Bar {
    index: registers::PUSH_BAR,
    size: 8 << 20,
    kind: BarKind::Narrow,
};

const REGISTER_BAR: Bar = Bar {
    index: registers::REGISTER_BAR,
    size: registers::REGISTER_BAR_SIZE as u32,
    kind: BarKind::Narrow,
};

const MSIX_BAR: Bar = Bar {
    index: registers::MSIX_BAR,
    size: registers::MSIX_BAR_SIZE,
    kind: BarKind::Narrow,
};

pub struct Identity {
    pub vendor: u16,
    pub device: u16,
    pub subsystem: u16,
    pub class: u32,
    pub revision: u8,
    pub bars: &'static [Bar],
    pub vectors: usize,
    /// The index of the BAR that holds the MSI-X table and the pending bits, and their offsets.
    pub msix_bar: u32,
    pub msix_table: u32,
    pub msix_pending: u32,
    pub has_function_reset: bool,
    pub has_steering_tags: bool,
}

impl Identity {
    pub const NATIVE: Self = Self {
        vendor: registers::VENDOR_ID,
        device: registers::DEVICE_ID,
        subsystem: registers::DEVICE_ID,
        class: registers::CLASS_CODE,
        revision: registers::REVISION_ID,
        bars: &[DOORBELL_BAR, PUSH_BAR, REGISTER_BAR, MSIX_BAR],
        vectors: 64,
        msix_bar: registers::MSIX_BAR,
        msix_table: registers::MSIX_TABLE,
        msix_pending: registers::MSIX_PENDING,
        has_function_reset: true,
        has_steering_tags: true,
    };

    /// The core profile has no cache hints.
    pub const CORE: Self = Self {
        bars: &[
            Bar {
                size: registers::CORE.doorbell_pages * PAGE_SIZE as u32,
                ..DOORBELL_BAR
            },
            Bar {
                size: registers::CORE.doorbell_pages * (PAGES_PER_DOORBELL_PAGE * PAGE_SIZE) as u32,
                ..PUSH_BAR
            },
            REGISTER_BAR,
            MSIX_BAR,
        ],
        vectors: registers::CORE.eqs as usize,
        has_steering_tags: false,
        ..Self::NATIVE
    };

    pub const fn native(profile: Profile) -> &'static Self {
        match profile {
            Profile::Full => &Self::NATIVE,
            Profile::Core => &Self::CORE,
        }
    }

    /// Coyote leaves the ids and the class, that of a serial port, at the XDMA core's defaults.
    pub const COYOTE: Self = Self {
        vendor: 0x10ee,
        device: 0x903f,
        subsystem: 0x0007,
        class: 0x07_00_01,
        revision: 0,
        bars: &[
            shell_bar(scenic_shell::Bar::Static, BarKind::Prefetchable),
            shell_bar(scenic_shell::Bar::Xdma, BarKind::Narrow),
            shell_bar(scenic_shell::Bar::Shell, BarKind::Prefetchable),
        ],
        vectors: 32,
        msix_bar: scenic_shell::Bar::Xdma.index(),
        msix_table: 0x8000,
        msix_pending: 0x8fe0,
        has_function_reset: false,
        has_steering_tags: false,
    };

    /// By function.
    pub const OPENNIC: &[Self] = &[Self::opennic(0), Self::opennic(1)];

    const fn opennic(function: usize) -> Self {
        const BARS: &[Bar] = &[
            opennic_bar(scenic_opennic::Bar::Qdma),
            opennic_bar(scenic_opennic::Bar::Shell),
        ];
        Self {
            vendor: 0x10ee,
            device: [0x903f, 0x913f][function],
            subsystem: 0x0007,
            class: 0x02_80_00,
            revision: 0,
            bars: BARS,
            vectors: scenic_opennic::VECTORS[function],
            msix_bar: scenic_opennic::Bar::Qdma.index(),
            msix_table: 0x3_0000,
            msix_pending: 0x3_4000,
            has_function_reset: false,
            has_steering_tags: false,
        }
    }
}

const fn shell_bar(bar: scenic_shell::Bar, kind: BarKind) -> Bar {
    Bar {
        index: bar.index(),
        size: bar.size(),
        kind,
    }
}

const fn opennic_bar(bar: scenic_opennic::Bar) -> Bar {
    Bar {
        index: bar.index(),
        size: bar.size(),
        kind: BarKind::Wide,
    }
}
