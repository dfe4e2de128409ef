// SPDX-License-Identifier: MIT

//! The format of a sealed message (§15.6): a salt, and then records under AES-GCM.

use aes_gcm::aead::{AeadInPlace, KeyInit};
use aes_gcm::{Aes128Gcm, Aes256Gcm};
use hkdf::Hkdf;
use sha2::Sha256;

use super::operator::{Encoder, Fault, Key, Target};
use crate::roce::Reth;

pub const RANDOM_BYTES: usize = 16;
const LABEL: &[u8] = b"scenic aes-gcm 1";
/// The payload of each record but the last.
const RECORD: usize = 64 << 10;
const TAG: usize = 16;
const TRAILER: usize = 8;

/// A challenge or a salt.
pub type Random = [u8; RANDOM_BYTES];
/// What only the sender of a message, and a receiver that has accepted it, can know.
pub type Receipt = u64;

/// One end of a connection: its GID, and then its QP's number.
pub type Endpoint = [u8; 20];

/// Which message this is, of all that are ever sent.
#[derive(Clone, Copy)]
pub struct MessageId {
    pub challenge: Random,
    pub sender: Endpoint,
    pub receiver: Endpoint,
    pub number: u64,
}

/// What a WRITE tells the receiver's completion.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Trailer {
    pub immediate: Option<[u8; 4]>,
    pub is_solicited: bool,
}

impl Trailer {
    fn encode(self) -> [u8; TRAILER] {
        let [a, b, c, d] = self.immediate.unwrap_or_default();
        let flags = [self.immediate.is_some(), self.is_solicited].map(u8::from);
        [a, b, c, d, flags[0], flags[1], 0, 0]
    }

    /// The same as the headers show it, which is without the immediate data's value.
    fn redacted(self) -> Self {
        Self {
            immediate: self.immediate.map(|_| [0; 4]),
            ..self
        }
    }

    /// Decodes one, if it agrees with what the headers have `shown`.
    fn decode(bytes: [u8; TRAILER], shown: Self) -> Option<Self> {
        let [a, b, c, d, ..] = bytes;
        let found = Self {
            immediate: shown.immediate.map(|_| [a, b, c, d]),
            ..shown
        };
        (found.encode() == bytes && found.redacted() == shown).then_some(found)
    }
}

/// How long a payload of `length` bytes is on the wire.
pub fn sealed_length(length: u32) -> Option<u32> {
    let records = length.div_ceil(RECORD as u32).max(1);
    length.checked_add((RANDOM_BYTES + TRAILER) as u32 + records * TAG as u32)
}

/// The reverse, if there is such a payload.
fn payload_length(sealed: u32) -> Option<u32> {
    let records = sealed.checked_sub((RANDOM_BYTES + TRAILER) as u32)?;
    let length = records.checked_sub(records.div_ceil((RECORD + TAG) as u32) * TAG as u32)?;
    (sealed_length(length) == Some(sealed)).then_some(length)
}

enum Gcm {
    Short(Box<Aes128Gcm>),
    Long(Box<Aes256Gcm>),
}

/// Seals or opens the records of one message, in their order.
struct Cipher {
    gcm: Gcm,
    receipt: Receipt,
    message: u64,
    record: u32,
    associated: Vec<u8>,
}

fn expand<const N: usize>(key: &[u8; N], id: &MessageId, salt: &Random) -> ([u8; N], Receipt) {
    let number = id.number.to_be_bytes();
    let info = [LABEL, &id.sender, &id.receiver, &number];
    let mut output = vec![0; N + size_of::<Receipt>()];
    Hkdf::<Sha256>::new(Some(&[id.challenge, *salt].concat()), key)
        .expand_multi_info(&info, &mut output)
        .expect("HKDF gives up to 8,160 bytes");
    (
        std::array::from_fn(|at| output[at]),
        Receipt::from_be_bytes(std::array::from_fn(|at| output[N + at])),
    )
}

impl Cipher {
    fn new(key: &Key, id: &MessageId, salt: &Random, range: Reth) -> Self {
        let (gcm, receipt) = match key {
            Key::Short(key) => {
                let (key, receipt) = expand(key, id, salt);
                (Gcm::Short(Aes128Gcm::new(&key.into()).into()), receipt)
            }
            Key::Long(key) => {
                let (key, receipt) = expand(key, id, salt);
                (Gcm::Long(Aes256Gcm::new(&key.into()).into()), receipt)
            }
        };
        let mut associated = range.address.to_be_bytes().to_vec();
        associated.extend([range.key, range.length].map(u32::to_be_bytes).concat());
        Self {
            gcm,
            receipt,
            message: id.number,
            record: 0,
            associated,
        }
    }

    fn next_nonce(&mut self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.message.to_be_bytes());
        nonce[8..].copy_from_slice(&self.record.to_be_bytes());
        self.record += 1;
        nonce
    }

    /// Encrypts a record, and appends its tag.
    fn seal(&mut self, record: &mut Vec<u8>) {
        let nonce = self.next_nonce().into();
        match &self.gcm {
            Gcm::Short(gcm) => gcm.encrypt_in_place(&nonce, &self.associated, record),
            Gcm::Long(gcm) => gcm.encrypt_in_place(&nonce, &self.associated, record),
        }
        .expect("GCM takes up to 64 GiB")
    }

    /// Checks and removes a record's tag, and decrypts it.
    fn open(&mut self, record: &mut Vec<u8>) -> Result<(), Fault> {
        let nonce = self.next_nonce().into();
        match &self.gcm {
            Gcm::Short(gcm) => gcm.decrypt_in_place(&nonce, &self.associated, record),
            Gcm::Long(gcm) => gcm.decrypt_in_place(&nonce, &self.associated, record),
        }
        .map_err(|_| Fault::Refused)
    }
}

/// A WRITE that is to be sealed.
pub struct Outgoing {
    /// As the RETH has it.
    pub range: Reth,
    /// Of its payload.
    pub length: u32,
    pub trailer: Trailer,
}

/// Begins to seal a message, and gives the receipt to expect.
pub fn seal(key: &Key, id: &MessageId, salt: Random, message: Outgoing) -> (Encoder, Receipt) {
    let mut cipher = Cipher::new(key, id, &salt, message.range);
    let (receipt, mut left) = (cipher.receipt, message.length as usize);
    let (mut header, mut record) = (salt.to_vec(), Vec::new());
    let encoder = move |input: &[u8], output: &mut Vec<u8>| {
        output.append(&mut header);
        record.extend_from_slice(input);
        left -= input.len();
        if left == 0 {
            record.extend(message.trailer.encode());
        }
        if left == 0 || record.len() == RECORD {
            cipher.seal(&mut record);
            output.append(&mut record);
        }
    };
    (Box::new(encoder), receipt)
}

/// A sealed message that is being received. It holds each record back until its tag is checked.
pub struct Decryptor {
    key: Key,
    id: MessageId,
    range: Reth,
    /// Made once the salt has come.
    cipher: Option<Cipher>,
    record: Vec<u8>,
    length: u32,
    written: usize,
}

impl Decryptor {
    /// One for a WRITE with this RETH, unless no sealed message has its length.
    pub fn new(key: Key, id: MessageId, range: Reth) -> Option<Self> {
        Some(Self {
            key,
            id,
            range,
            cipher: None,
            record: Vec::new(),
            length: payload_length(range.length)?,
            written: 0,
        })
    }

    /// Of the payload.
    pub fn length(&self) -> u32 {
        self.length
    }

    /// The size of its longest record.
    pub fn working_bytes(&self) -> u32 {
        self.length.min(RECORD as u32) + (TRAILER + TAG) as u32
    }

    /// Takes a packet's payload, and what its headers have `shown` of the trailer. With the last
    /// packet it gives the whole trailer, and the receipt.
    pub fn take(
        &mut self,
        mut input: &[u8],
        shown: Trailer,
        target: &mut Target,
    ) -> Result<Option<(Trailer, Receipt)>, Fault> {
        let cipher = match &mut self.cipher {
            Some(cipher) => cipher,
            none => {
                let salt;
                (salt, input) = input.split_first_chunk().ok_or(Fault::Refused)?;
                none.insert(Cipher::new(&self.key, &self.id, salt, self.range))
            }
        };
        loop {
            let left = self.length as usize - self.written;
            let (payload, is_last) = (left.min(RECORD), left <= RECORD);
            let size = payload + usize::from(is_last) * TRAILER + TAG;
            let Some((end, rest)) = input.split_at_checked(size - self.record.len()) else {
                self.record.extend_from_slice(input);
                return Ok(None);
            };
            self.record.extend_from_slice(end);
            cipher.open(&mut self.record)?;
            let trailer = self.record[payload..].first_chunk();
            let trailer = trailer.map(|&bytes| Trailer::decode(bytes, shown).ok_or(Fault::Refused));
            let trailer = trailer.transpose()?;
            target.write(self.written, &self.record[..payload])?;
            self.record.clear();
            (self.written, input) = (self.written + payload, rest);
            if let Some(trailer) = trailer {
                return Ok(Some((trailer, cipher.receipt)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LIMITS;

    #[test]
    fn each_payload_has_one_length_on_the_wire() {
        let edges = [0, 1, 2, LIMITS.message_size / RECORD as u32].map(|it| it * RECORD as u32);
        for length in edges
            .into_iter()
            .flat_map(|it| it.saturating_sub(40)..=it + 40)
        {
            let [sealed, next] = [length, length + 1].map(|it| sealed_length(it).unwrap());
            assert_eq!(payload_length(sealed), Some(length));
            assert!((sealed + 1..next).all(|between| payload_length(between).is_none()));
        }
        assert!((0..40).all(|short| payload_length(short).is_none()));
    }
}
