// SPDX-License-Identifier: MIT

//! The function's BARs.

/// One of the function's three windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bar {
    /// The static layer, which reconfigures the rest.
    Static,
    /// The DMA core, with the MSI-X table.
    Xdma,
    /// The shell and its vFPGAs.
    Shell,
}

impl Bar {
    /// In the order of their indices.
    pub const ALL: [Self; 3] = [Self::Static, Self::Xdma, Self::Shell];

    /// Its number in configuration space.
    pub const fn index(self) -> u32 {
        match self {
            Self::Static => 0,
            Self::Xdma => 2,
            Self::Shell => 4,
        }
    }

    /// The BAR that has this number.
    pub fn with_index(index: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|bar| bar.index() == index)
    }

    /// In bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::Static => 1 << 20,
            Self::Xdma => 64 << 10,
            Self::Shell => 256 << 20,
        }
    }

    /// The bytes in one of its registers.
    pub const fn word_size(self) -> usize {
        match self {
            Self::Static | Self::Xdma => size_of::<u32>(),
            Self::Shell => size_of::<u64>(),
        }
    }
}
