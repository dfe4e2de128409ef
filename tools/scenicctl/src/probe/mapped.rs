// SPDX-License-Identifier: MIT
//! Typed reads of a BAR, and their raw values for a report.

use std::marker::PhantomData;

use scenic_abi::mmio::{Array, Block, ReadOnly, Reader, Value};
use serde::Serialize;

use crate::pci::{Bar, Device};
use crate::Result;

/// Block `B`, which starts BAR `index`.
pub struct Mapped<B> {
    bar: Bar,
    index: usize,
    block: PhantomData<B>,
}

impl<B: Block> Reader for Mapped<B> {
    type Block = B;

    fn read_raw(&self, offset: usize) -> u64 {
        match B::WIDTH == size_of::<u32>() {
            true => self.bar.read32(offset).into(),
            false => self.bar.read64(offset),
        }
    }
}

impl<B: Block> Mapped<B> {
    pub fn new(device: &Device, index: u8) -> Result<Self> {
        Ok(Self {
            bar: Bar::map(device, index.into(), B::SIZE)?,
            index: index.into(),
            block: PhantomData,
        })
    }

    pub fn dump(&self, offset: usize, values: &[u64]) -> Dump {
        let digits = 2 * B::WIDTH;
        Dump {
            bar: self.index,
            offset,
            bits: 8 * B::WIDTH,
            values: Vec::from_iter(values.iter().map(|value| format!("{value:0digits$x}"))),
        }
    }

    /// Reads each register once, and adds them to `dumps`.
    pub fn copy<V: Value>(
        &self,
        array: Array<ReadOnly<B, V>>,
        dumps: &mut Vec<Dump>,
    ) -> Snapshot<B> {
        let values = Vec::from_iter(array.iter().map(|register| self.read(register).bits()));
        dumps.push(self.dump(array.offset(), &values));
        Snapshot {
            offset: array.offset(),
            values,
            block: PhantomData,
        }
    }
}

/// Adjacent registers of block `B`, from `offset` on.
pub struct Snapshot<B> {
    offset: usize,
    pub values: Vec<u64>,
    block: PhantomData<B>,
}

impl<B: Block> Reader for Snapshot<B> {
    type Block = B;

    fn read_raw(&self, offset: usize) -> u64 {
        self.values[(offset - self.offset) / B::WIDTH]
    }
}

/// A run of registers, as they were read.
#[derive(PartialEq, Serialize)]
pub struct Dump {
    pub bar: usize,
    pub offset: usize,
    pub bits: usize,
    /// In hexadecimal, since many readers of JSON round large numbers.
    pub values: Vec<String>,
}
