// SPDX-License-Identifier: MIT
//! A card and one of its SCUs, with a connection to a peer and a rank in a ring.

mod setup;

use std::io::ErrorKind;
use std::sync::Arc;

use crate::collective::Ring;
use crate::connection::{Connection, QpKind};
use crate::error::ensure;
use crate::registers::{self, ShadowRegisters};
use crate::verbs::{Device, Region, Scu, Transfer, CARD_FAILED};
use crate::{
    partition, DataType, Deadline, Element, Error, Monitor, Operation, Operator, Partitioning,
    Result, Secret, WireFormat,
};

const MAX_MESSAGE: usize = 1 << 31;
const NO_PEER: &str = "connect to a peer first";
const NO_RING: &str = "join a ring first";

/// A user of the card. Its SCU is its own until it is dropped, and is wiped then.
///
/// A call that fails once it has begun closes the connection or the ring that it used, which the
/// peers notice. Either can then be made again.
///
/// A child process that has inherited it can only drop it, which does nothing to the parent's.
pub struct Thread {
    peer: Option<Connection>,
    ring: Option<Ring>,
    monitor: Arc<Monitor>,
    scu: Option<Scu>,
    device: Arc<Device>,
    shadow: ShadowRegisters,
    secret: Option<Secret>,
    job: Option<String>,
    wire_format: Option<WireFormat>,
}

/// Runs `call` on what is in `slot`, and closes that if it fails.
fn close_on_error<C, T>(
    slot: &mut Option<C>,
    advice: &str,
    call: impl FnOnce(&mut C) -> Result<T>,
) -> Result<T> {
    let missing = || Error::Invalid(advice.into());
    call(slot.as_mut().ok_or_else(missing)?).inspect_err(|_| *slot = None)
}

fn check_size(bytes: usize) -> Result {
    ensure!(
        bytes <= MAX_MESSAGE,
        "{bytes} bytes are more than the {MAX_MESSAGE} of one call"
    );
    Ok(())
}

impl Thread {
    /// Opens the card named `device`, or the first, and claims `scu` if there is one.
    pub fn new(device: Option<&str>, scu: Option<u32>) -> Result<Self> {
        let device = Device::open(device)?;
        Ok(Self {
            peer: None,
            ring: None,
            monitor: Monitor::new(&device),
            scu: scu.map(|scu| device.claim(scu)).transpose()?,
            device,
            shadow: ShadowRegisters::default(),
            secret: None,
            job: None,
            wire_format: None,
        })
    }

    /// What its SCU runs.
    pub fn operator(&self) -> Option<&Operator> {
        self.scu.as_ref().map(|scu| &scu.operator)
    }

    /// The counters of its connection, now and later.
    pub fn monitor(&self) -> Arc<Monitor> {
        self.monitor.clone()
    }

    /// Fails, with a message that names the SCU, unless that runs `operator`.
    pub fn require_operator(&self, operator: &Operator) -> Result {
        match &self.scu {
            Some(Scu {
                number: scu,
                operator: runs,
            }) => ensure!(
                runs == operator,
                "SCU {scu} runs {runs}, and this needs one that runs {operator}"
            ),
            None => ensure!(
                false,
                "this needs an SCU that runs {operator}, and the thread has none"
            ),
        }
        Ok(())
    }

    /// A claim does not outlast a failure of the card.
    fn check_claim(&self) -> Result {
        match &self.scu {
            Some(Scu { number, .. }) if self.device.has_failed() => Err(Error::Connection(
                format!("{CARD_FAILED}, which took SCU {number} away: make a new thread"),
            )),
            _ => Ok(()),
        }
    }

    fn on_register<T>(
        &self,
        register: u32,
        what: &str,
        access: impl FnOnce(u32) -> Result<T>,
    ) -> Result<T> {
        self.device.process.check()?;
        let Scu {
            number: scu,
            operator,
        } = self
            .scu
            .as_ref()
            .ok_or(Error::Invalid("the thread has no SCU".into()))?;
        let outcome = access(*scu).or_else(|error| self.check_claim().and(Err(error)));
        outcome.map_err(|error| match error {
            Error::System(_, why) if why.kind() == ErrorKind::InvalidInput => Error::Invalid(
                format!("SCU {scu} runs {operator}, which has no register {register}{what}"),
            ),
            error => error,
        })
    }

    /// Reads a register of its SCU.
    pub fn register(&self, register: u32) -> Result<u64> {
        self.on_register(register, "", |scu| self.device.read_register(scu, register))
    }

    /// Writes one.
    pub fn set_register(&self, register: u32, value: u64) -> Result {
        self.write_register(register, value)?;
        self.shadow.record(register, value);
        Ok(())
    }

    /// Gives an SCU that runs `aes` a key of 16 or 32 bytes. The card chooses the nonces.
    pub fn set_key(&self, key: &[u8]) -> Result {
        self.require_operator(&Operator::Aes)?;
        let [short, long] = registers::KEY_LENGTHS;
        ensure!(
            registers::KEY_LENGTHS.contains(&key.len()),
            "the key has {} bytes, and needs {short} or {long}",
            key.len()
        );
        for (register, word) in (0..).zip(key.chunks_exact(size_of::<u64>())) {
            let word = word.try_into().expect("the chunks are words");
            self.set_register(register, u64::from_le_bytes(word))?;
        }
        self.set_register(registers::KEY_BITS, 8 * key.len() as u64)
    }

    fn write_register(&self, register: u32, value: u64) -> Result {
        let write = |scu| self.device.write_register(scu, register, value);
        self.on_register(register, " that takes this value", write)
    }

    fn set_registers(&self, values: &[u64]) -> Result {
        (0..)
            .zip(values)
            .try_for_each(|(register, &value)| self.write_register(register, value))
    }

    fn with_peer<T>(&mut self, call: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        close_on_error(&mut self.peer, NO_PEER, call)
    }

    /// Checks a transfer as far as this end can, since an SCU may change its length.
    fn check_transfer(&self, bytes: usize, offset: u64, is_exact: bool) -> Result {
        check_size(bytes)?;
        let Some(size) = self.peer.as_ref().map(|peer| peer.peer_buffer.length) else {
            return Ok(());
        };
        let least = if is_exact { bytes } else { bytes.min(1) };
        let fits = offset
            .checked_add(least as u64)
            .is_some_and(|end| end <= size);
        ensure!(
            fits,
            "{bytes} bytes at offset {offset} do not fit in the peer's buffer of {size}"
        );
        Ok(())
    }

    /// Writes `data` through the SCUs of both ends to `offset` of the peer's buffer.
    pub fn write(&mut self, data: &[u8], offset: u64, deadline: &Deadline) -> Result {
        self.post_write(data, &DataType::Bytes, offset, deadline)
    }

    /// The same for values of `dtype`, which the SCUs of both ends must take.
    pub fn write_values(
        &mut self,
        data: &[u8],
        dtype: &DataType,
        offset: u64,
        deadline: &Deadline,
    ) -> Result {
        if let Some(Scu { number, operator }) = &self.scu {
            let taken = operator.memory_type().map(Element::dtype);
            if let Some(taken) = taken.filter(|taken| taken != dtype) {
                return Err(Error::Type(format!(
                    "SCU {number} compresses {taken}, and not {dtype}"
                )));
            }
        }
        self.post_write(data, dtype, offset, deadline)
    }

    fn post_write(
        &mut self,
        data: &[u8],
        dtype: &DataType,
        offset: u64,
        deadline: &Deadline,
    ) -> Result {
        let mut is_exact = true;
        if let Some(Connection {
            own_offer,
            peer_offer,
            ..
        }) = &self.peer
        {
            peer_offer.check_arrival(own_offer, dtype)?;
            is_exact = own_offer.keeps_lengths_with(peer_offer);
        }
        if let Some(element) = self.operator().and_then(Operator::memory_type) {
            ensure!(
                data.len() % element.size() == 0,
                "{} bytes are no whole number of {}",
                data.len(),
                element.dtype()
            );
        }
        self.check_transfer(data.len(), offset, is_exact)?;
        let source = Region::source(&self.device, data)?;
        self.with_peer(|peer| {
            let parts = [source.part(0..data.len())];
            let write = Transfer::Write(&parts, peer.peer_buffer, offset);
            peer.post(QpKind::Scu, write, true)?;
            peer.finish(deadline)
        })
    }

    /// Fills `data` from `offset` of the peer's buffer. No SCU works on that.
    pub fn read(&mut self, data: &mut [u8], offset: u64, deadline: &Deadline) -> Result {
        let length = data.len();
        self.check_transfer(length, offset, true)?;
        let sink = Region::sink(&self.device, data)?;
        self.with_peer(|peer| {
            let parts = [sink.part(0..length)];
            let read = Transfer::Read(&parts, peer.peer_buffer, offset);
            peer.post(QpKind::Scu, read, true)?;
            peer.finish(deadline)
        })
    }

    /// Sends rows to a peer that calls [`Self::receive_rows`]. Each column comes with its values'
    /// width. Both ends must give the same `types` for the columns.
    pub fn send_rows(
        &mut self,
        columns: &[(&[u8], usize)],
        types: &[DataType],
        deadline: &Deadline,
    ) -> Result {
        ensure!(
            self.operator().is_none_or(Operator::has_plain_wire),
            "rows cannot go through an SCU that changes what it sends"
        );
        let rows = partition::count_rows(columns)?;
        if let Some(Connection {
            own_offer,
            peer_offer,
            ..
        }) = &self.peer
        {
            ensure!(
                peer_offer.runs(Operator::Partition),
                "rows need a peer that runs partition: this end {}, and the peer {}",
                own_offer.describe(),
                peer_offer.describe()
            );
        }
        let register = |&(bytes, width)| Ok((Region::source(&self.device, bytes)?, width));
        let columns = columns.iter().map(register).collect::<Result<Vec<_>>>()?;
        self.with_peer(|peer| partition::send(peer, &columns, types, rows, deadline))
    }

    /// Has the SCU sort the rows of the peer's [`Self::send_rows`] into `buffer`.
    pub fn receive_rows(
        &mut self,
        layout: &Partitioning,
        types: &[DataType],
        buffer: &mut [u8],
        deadline: &Deadline,
    ) -> Result {
        self.require_operator(&Operator::Partition)?;
        ensure!(self.peer.is_some(), "{NO_PEER}");
        layout.prepare(buffer)?;
        self.set_registers(&layout.registers()?)?;
        let buffer = Region::shared(&self.device, &mut buffer[..layout.buffer_bytes()])?;
        self.with_peer(|peer| layout.receive(peer, types, &buffer, deadline))
    }

    /// Replaces `array` on every rank by the combination of all. Each gets the same bits.
    pub fn allreduce(
        &mut self,
        array: &mut [u8],
        operation: Operation,
        element: Element,
        deadline: &Deadline,
    ) -> Result {
        self.require_operator(&Operator::Reduce)?;
        check_size(array.len())?;
        ensure!(
            array.len() % element.size() == 0,
            "{} bytes are no whole number of {element:?}",
            array.len()
        );
        ensure!(self.ring.is_some(), "{NO_RING}");
        let settings = [operation as u64, element as u64];
        let combines = |peer: &Connection| peer.own_offer.element_for(&peer.peer_offer).is_some();
        if self.peer.as_ref().is_some_and(combines) {
            ensure!(
                settings
                    == [
                        self.register(registers::OPERATION)?,
                        self.register(registers::ELEMENT)?
                    ],
                "the SCU also combines the peer's writes with the buffer that is lent to it, by \
                 another operation or type: give each its own SCU"
            );
        }
        self.set_registers(&settings)?;
        let array = Region::shared(&self.device, array)?;
        close_on_error(&mut self.ring, NO_RING, |ring| {
            ring.allreduce(&array, operation, element, deadline)
        })
    }

    /// Replaces `array` on every rank by that of `root`.
    pub fn broadcast(&mut self, array: &mut [u8], root: usize, deadline: &Deadline) -> Result {
        self.broadcast_values(array, &DataType::Bytes, root, deadline)
    }

    /// The same for values of `dtype`, which neighbours must agree on.
    pub fn broadcast_values(
        &mut self,
        array: &mut [u8],
        dtype: &DataType,
        root: usize,
        deadline: &Deadline,
    ) -> Result {
        check_size(array.len())?;
        if let Some(Ring { ranks, .. }) = self.ring {
            ensure!(root < ranks, "there is no rank {root} among {ranks}");
        }
        ensure!(
            !self.operator().is_some_and(Operator::encrypts),
            "a broadcast would get around the SCU that encrypts"
        );
        let array = Region::shared(&self.device, array)?;
        close_on_error(&mut self.ring, NO_RING, |ring| {
            ring.broadcast(&array, dtype, root, deadline)
        })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let neighbours = self.ring.take().map(|ring| [ring.previous, ring.next]);
        let all: Vec<_> = neighbours
            .into_iter()
            .flatten()
            .chain(self.peer.take())
            .collect();
        all.iter().for_each(Connection::shut_down);
        all.into_iter().for_each(Connection::linger);
        self.monitor.end("the thread was closed");
        if let Some(scu) = &self.scu {
            self.device.release(scu);
        }
    }
}
