// SPDX-License-Identifier: MIT

//! The BARs, which every function has.

/// One of a function's two windows. All registers have 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bar {
    /// The DMA core, with the MSI-X table.
    Qdma,
    /// The shell, which is the same through every function.
    Shell,
}

impl Bar {
    /// Its number in configuration space.
    pub const fn index(self) -> u32 {
        match self {
            Self::Qdma => 0,
            Self::Shell => 2,
        }
    }

    /// The BAR that has this number.
    pub fn with_index(index: u32) -> Option<Self> {
        let mut all = [Self::Qdma, Self::Shell].into_iter();
        all.find(|bar| bar.index() == index)
    }

    /// In bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::Qdma => 256 << 10,
            Self::Shell => 4 << 20,
        }
    }
}
