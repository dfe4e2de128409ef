// SPDX-License-Identifier: MIT
//! Columnar rows, which the receiver's SCU sorts into partitions as they arrive.

use std::ops::Range;

use crate::connection::{Connection, MessageKind, QpKind};
use crate::deadline::PEER_LEFT;
use crate::error::ensure;
use crate::verbs::{Region, Remote, Transfer};
use crate::{DataType, Deadline, Error, Result};

const MAX_PARTITIONS: usize = 32;
const MAX_COLUMNS: usize = 16;
const COUNTS_BYTES: usize = MAX_PARTITIONS * size_of::<u64>();
/// What the SCU holds of a batch: its keys, and a byte for each row.
const MAX_KEY_BYTES: usize = 2 << 20;
const MAX_BUFFER_BYTES: usize = 1 << 31;

/// How rows are to be partitioned, and where in the receiver's buffer they then are.
#[derive(Clone, Debug)]
pub struct Partitioning {
    widths: Vec<usize>,
    keys: usize,
    partitions: usize,
    capacity: usize,
}

/// The widths as the operator's register has them.
fn pack(widths: &[usize]) -> Result<u64> {
    let count = widths.len();
    ensure!(
        (1..=MAX_COLUMNS).contains(&count),
        "there are {count} columns: give 1 to {MAX_COLUMNS}"
    );
    for (column, width) in widths.iter().enumerate() {
        ensure!(
            [1, 2, 4, 8].contains(width),
            "column {column} has values of {width} bytes: use 1, 2, 4 or 8"
        );
    }
    Ok(widths
        .iter()
        .rev()
        .fold(0, |field, &width| (field << 4) | width as u64))
}

impl Partitioning {
    /// Columns have values of these `widths` in bytes, and the first `keys` are hashed. Each of the
    /// `partitions` has room for `capacity` rows at least.
    pub fn new(
        widths: Vec<usize>,
        keys: usize,
        partitions: usize,
        capacity: usize,
    ) -> Result<Self> {
        pack(&widths)?;
        ensure!(
            (1..=widths.len()).contains(&keys),
            "{keys} of the {} columns cannot be keys",
            widths.len()
        );
        ensure!(
            (1..=MAX_PARTITIONS).contains(&partitions),
            "there cannot be {partitions} partitions: give 1 to {MAX_PARTITIONS}"
        );
        // A multiple of eight keeps every column aligned.
        let most =
            (MAX_BUFFER_BYTES - COUNTS_BYTES) / partitions / widths.iter().sum::<usize>() / 8 * 8;
        ensure!(
            (1..=most).contains(&capacity),
            "the capacity cannot be {capacity} rows: give 1 to {most}"
        );
        Ok(Self {
            widths,
            keys,
            partitions,
            capacity: capacity.next_multiple_of(8),
        })
    }

    fn offset(&self, partition: usize, column: usize) -> usize {
        let bytes = |widths: &[usize]| widths.iter().sum::<usize>();
        COUNTS_BYTES
            + (partition * bytes(&self.widths) + bytes(&self.widths[..column])) * self.capacity
    }

    /// The length of the buffer.
    pub fn buffer_bytes(&self) -> usize {
        self.offset(self.partitions, 0)
    }

    /// For each partition of a filled `buffer`, the bytes that each of its columns has there.
    pub fn contents(&self, buffer: &[u8]) -> Vec<Vec<Range<usize>>> {
        let counts = buffer.chunks_exact(size_of::<u64>()).take(self.partitions);
        let columns = |(partition, count): (usize, &[u8])| {
            let rows = count
                .try_into()
                .map_or(0, u64::from_le_bytes)
                .min(self.capacity as u64);
            let column = |(column, width)| {
                let start = self.offset(partition, column);
                start..start + rows as usize * width
            };
            self.widths.iter().enumerate().map(column).collect()
        };
        counts.enumerate().map(columns).collect()
    }

    /// Checks `buffer`, and empties its partitions.
    pub(crate) fn prepare(&self, buffer: &mut [u8]) -> Result {
        let (has, needs) = (buffer.len(), self.buffer_bytes());
        ensure!(
            has >= needs,
            "the buffer has {has} bytes, and the partitions need {needs}"
        );
        buffer[..COUNTS_BYTES].fill(0);
        Ok(())
    }

    /// The values of the operator's registers, in order.
    pub(crate) fn registers(&self) -> Result<[u64; 4]> {
        Ok([
            self.partitions as u64,
            pack(&self.widths)?,
            self.keys as u64,
            self.capacity as u64,
        ])
    }

    pub(crate) fn receive(
        &self,
        peer: &mut Connection,
        types: &[DataType],
        buffer: &Region,
        deadline: &Deadline,
    ) -> Result {
        peer.send_message(
            MessageKind::Rows,
            [fingerprint(&self.widths, types)?, self.keys as u64],
            buffer.remote(),
        )?;
        let ended = peer
            .receive_message(MessageKind::EndOfRows, deadline)
            .and_then(|_| peer.finish(deadline));
        ended.map_err(|error| match error {
            Error::Connection(why) if why.starts_with(PEER_LEFT) => Error::Connection(format!(
                "{why}, as if a partition is full or the columns differ"
            )),
            error => error,
        })
    }
}

/// What both ends compare, to know that they mean the same table.
fn fingerprint(widths: &[usize], types: &[DataType]) -> Result<u64> {
    Ok(pack(widths)? ^ u64::from(crc32fast::hash(DataType::list(types).as_bytes())))
}

/// Checks that `columns`, each with its values' width, make whole rows, and counts those.
pub fn count_rows(columns: &[(&[u8], usize)]) -> Result<usize> {
    pack(&columns.iter().map(|column| column.1).collect::<Vec<_>>())?;
    let rows = columns[0].0.len() / columns[0].1;
    for (number, (bytes, width)) in columns.iter().enumerate() {
        let has = bytes.len() / width;
        ensure!(
            bytes.len() == rows * width,
            "column {number} has {has} rows, and column 0 has {rows}"
        );
    }
    Ok(rows)
}

pub fn send(
    peer: &mut Connection,
    columns: &[(Region, usize)],
    types: &[DataType],
    rows: usize,
    deadline: &Deadline,
) -> Result {
    let widths: Vec<_> = columns.iter().map(|column| column.1).collect();
    let wanted = peer.receive_message(MessageKind::Rows, deadline)?;
    let keys = widths
        .get(..wanted.arguments[1] as usize)
        .filter(|_| fingerprint(&widths, types).ok() == Some(wanted.arguments[0]));
    let keys = keys.ok_or_else(|| {
        let types = DataType::list(types);
        Error::Connection(format!("the peer expects other columns than {types}"))
    })?;
    let batch = MAX_KEY_BYTES / (keys.iter().sum::<usize>() + 1);
    for first in (0..rows).step_by(batch) {
        let part = |(region, width): &(Region, usize)| {
            region.part(first * width..rows.min(first + batch) * width)
        };
        let list: Vec<_> = columns.iter().map(part).collect();
        peer.post(QpKind::Scu, Transfer::Write(&list, wanted.buffer, 0), true)?;
        peer.finish(deadline)?;
    }
    peer.send_message(MessageKind::EndOfRows, [0; 2], Remote::default())?;
    peer.finish(deadline)
}
