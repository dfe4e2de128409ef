// SPDX-License-Identifier: MIT
//! A fault that leaves CQEs well formed, but with wrong values in chosen fields.

use std::str::FromStr;

use scenic_abi::command::qp::{FIRST_ETHERNET_QP, FIRST_RDMA_QP};
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use zerocopy::IntoBytes;

/// Which CQEs are falsified, and how. The default falsifies none.
#[derive(Default)]
pub struct Falsification {
    /// How many more entries it strikes.
    pub left: u64,
    /// Without one, it strikes the RDMA QPs but QP 1, whose traffic a test does not control.
    qp: Option<u32>,
    /// Whether it strikes receives or sends, if not both.
    receives: Option<bool>,
    changes: Vec<Change>,
}

impl Falsification {
    /// Parses `COUNT [qp NUMBER] [sends|receives] CHANGE...`.
    pub fn parse(count: &str, words: &[&str]) -> Result<Self, String> {
        let (qp, words) = match *words {
            ["qp", qp, ref rest @ ..] => (Some(number(qp)?), rest),
            _ => (None, words),
        };
        let (receives, words) = match *words {
            [side @ ("sends" | "receives"), ref rest @ ..] => (Some(side == "receives"), rest),
            _ => (None, words),
        };
        let left = number(count)?.into();
        if words.is_empty() && left != 0 {
            return Err("name a change, such as `length+1`".into());
        }
        let changes = words.iter().map(|word| word.parse());
        Ok(Self {
            left,
            qp,
            receives,
            changes: changes.collect::<Result<_, _>>()?,
        })
    }

    /// Gives the entry to write in place of `body`, which is a CQE less its stamp, if any.
    pub fn inject(&mut self, body: &[u8]) -> Option<Cqe> {
        let left = self.left.checked_sub(1)?;
        let mut cqe = Cqe::default();
        cqe.as_mut_bytes()[..body.len()].copy_from_slice(body);
        let is_chosen = match self.qp {
            Some(qp) => cqe.qp == qp,
            None => (FIRST_RDMA_QP..FIRST_ETHERNET_QP).contains(&cqe.qp),
        };
        let is_receive = CompletionKind::from_raw(cqe.kind)?.is_receive();
        if !is_chosen || self.receives == Some(!is_receive) {
            return None;
        }
        self.left = left;
        self.changes.iter().for_each(|it| it.apply(&mut cqe));
        Some(cqe)
    }
}

enum Change {
    /// Makes a field `old * keep + add`, wrapping at its width.
    Number {
        field: Field,
        keep: u32,
        add: u32,
    },
    Flags {
        clear: u16,
        set: u16,
    },
    Kind(CompletionKind),
    Status(CompletionStatus),
}

#[derive(Clone, Copy)]
enum Field {
    Qp,
    Index,
    Length,
    Data,
    Source,
    VlanTci,
    Checksum,
}

impl Change {
    fn apply(&self, cqe: &mut Cqe) {
        match *self {
            Self::Number { field, keep, add } => {
                let wide = |old: u32| (old * keep).wrapping_add(add);
                let narrow = |old: u16| wide(old.into()) as u16;
                match field {
                    Field::Qp => cqe.qp = wide(cqe.qp),
                    Field::Index => cqe.index = wide(cqe.index),
                    Field::Length => cqe.length = wide(cqe.length),
                    Field::Data => cqe.data = wide(cqe.data),
                    Field::Source => cqe.source = wide(cqe.source),
                    Field::VlanTci => cqe.vlan_tci = narrow(cqe.vlan_tci),
                    Field::Checksum => {
                        cqe.checksum = narrow(u16::from_be_bytes(cqe.checksum)).to_be_bytes();
                    }
                }
            }
            Self::Flags { clear, set } => cqe.flags.0 = cqe.flags.0 & !clear | set,
            Self::Kind(kind) => cqe.kind = kind.raw(),
            Self::Status(status) => cqe.status = status.raw(),
        }
    }
}

impl FromStr for Change {
    type Err = String;

    /// Parses `FIELD=VALUE`, `FIELD+VALUE` or `FIELD-VALUE`.
    fn from_str(word: &str) -> Result<Self, String> {
        let refusal = |why: &str| format!("`{word}`: {why}");
        let at = word.find(['=', '+', '-']);
        let at = at.ok_or_else(|| refusal("a change is a field, one of `=+-` and a number"))?;
        let (name, sign, value) = (&word[..at], &word[at..=at], number(&word[at + 1..])?);
        let undefined = || refusal("the specification has no such value");
        let byte = || match sign {
            "=" => u8::try_from(value).map_err(|_| undefined()),
            _ => Err(refusal("this field can only be set with `=`")),
        };
        let field = match name {
            "qp" => Field::Qp,
            "index" => Field::Index,
            "length" => Field::Length,
            "data" => Field::Data,
            "source" => Field::Source,
            "vlan_tci" | "checksum" if value > u16::MAX.into() => return Err(undefined()),
            "vlan_tci" => Field::VlanTci,
            "checksum" => Field::Checksum,
            "kind" => {
                let kind = CompletionKind::from_raw(byte()?);
                return kind.map(Self::Kind).ok_or_else(undefined);
            }
            "status" => {
                let status = CompletionStatus::from_raw(byte()?);
                return status.map(Self::Status).ok_or_else(undefined);
            }
            "flags" => {
                let bits = u16::try_from(value).ok();
                let (clear, set) = match (sign, bits.ok_or_else(undefined)?) {
                    ("=", bits) => (u16::MAX, bits),
                    ("+", bits) => (0, bits),
                    (_, bits) => (bits, 0),
                };
                return Ok(Self::Flags { clear, set });
            }
            _ => return Err(refusal("a CQE has no such field")),
        };
        let (keep, add) = match sign {
            "=" => (0, value),
            "+" => (1, value),
            _ => (1, value.wrapping_neg()),
        };
        Ok(Self::Number { field, keep, add })
    }
}

/// Parses a decimal number, or a hexadecimal one after `0x`.
fn number(word: &str) -> Result<u32, String> {
    word.strip_prefix("0x")
        .map_or_else(|| word.parse(), |digits| u32::from_str_radix(digits, 16))
        .map_err(|why| format!("`{word}`: {why}"))
}

#[cfg(test)]
mod tests {
    use scenic_abi::cqe::CompletionFlags;

    use super::*;

    const RECEIVE: Cqe = Cqe {
        qp: 5,
        index: 0,
        length: 100,
        data: 7,
        source: 9,
        vlan_tci: 0xffff,
        checksum: [1, 2],
        flags: CompletionFlags::IMMEDIATE,
        kind: CompletionKind::Receive.raw(),
        status: 0,
        stamp: 0,
    };

    fn parse(request: &str) -> Result<Falsification, String> {
        let words: Vec<&str> = request.split(' ').collect();
        Falsification::parse(words[0], &words[1..])
    }

    fn inject(fault: &mut Falsification, cqe: Cqe) -> Option<Cqe> {
        fault.inject(&cqe.as_bytes()[..Cqe::STAMP_OFFSET])
    }

    #[test]
    fn a_change_touches_only_its_field() {
        type Edit = fn(&mut Cqe);
        let cases: [(&str, Edit); 13] = [
            ("qp+1", |cqe| cqe.qp = 6),
            ("index-1", |cqe| cqe.index = u32::MAX),
            ("length=0x10000", |cqe| cqe.length = 65536),
            ("data=0", |cqe| cqe.data = 0),
            ("source+1", |cqe| cqe.source = 10),
            ("vlan_tci+2", |cqe| cqe.vlan_tci = 1),
            ("checksum+1", |cqe| cqe.checksum = [1, 3]),
            ("flags+5", |cqe| cqe.flags.0 = 5),
            ("flags-3", |cqe| cqe.flags.0 = 0),
            ("flags=2", |cqe| cqe.flags.0 = 2),
            ("kind=2", |cqe| cqe.kind = 2),
            ("status=5", |cqe| cqe.status = 5),
            ("data=1 flags+2", |cqe| (cqe.data, cqe.flags.0) = (1, 3)),
        ];
        for (change, edit) in cases {
            let mut expected = RECEIVE;
            edit(&mut expected);
            let mut fault = parse(&format!("1 {change}")).unwrap();
            assert_eq!(inject(&mut fault, RECEIVE), Some(expected), "{change}");
            assert_eq!(inject(&mut fault, RECEIVE), None, "{change}");
        }
    }

    #[test]
    fn only_the_chosen_entries_are_struck_and_counted() {
        let of = |qp| Cqe { qp, ..RECEIVE };
        let send = Cqe { kind: 0, ..RECEIVE };
        let entries = [of(1), of(FIRST_ETHERNET_QP), of(6), RECEIVE, send];
        for (request, expected) in [
            ("9 length+1", [false, false, true, true, true]),
            ("2 length+1", [false, false, true, true, false]),
            ("9 qp 1 length+1", [true, false, false, false, false]),
            ("1 sends length+1", [false, false, false, false, true]),
            ("9 qp 5 receives qp=6", [false, false, false, true, false]),
            ("0", [false; 5]),
        ] {
            let mut fault = parse(request).unwrap();
            let struck = entries.map(|cqe| inject(&mut fault, cqe).is_some());
            assert_eq!(struck, expected, "{request}");
        }
    }

    #[test]
    fn a_change_that_would_not_be_well_formed_is_refused() {
        for (request, reason) in [
            ("1", "name a change"),
            ("1 length", "a field, one of"),
            ("1 stamp=1", "no such field"),
            ("1 kind=7", "no such value"),
            ("1 kind+1", "only be set"),
            ("1 status=256", "no such value"),
            ("1 flags+0x10000", "no such value"),
            ("1 vlan_tci=65536", "no such value"),
            ("1 length=0x100000000", "too large"),
        ] {
            let refusal = parse(request).err().unwrap();
            assert!(refusal.contains(reason), "{request}: {refusal}");
        }
    }
}
