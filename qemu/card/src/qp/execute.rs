// SPDX-License-Identifier: MIT

//! What a request whose turn has come does at the responder, and the checks on it (§9.3, §9.4).

use scenic_abi::cqe::CompletionKind;
use scenic_abi::memory::Access;
use scenic_abi::wqe::Placement;

use super::receive::arrival;
use super::replies::Answer;
use super::requester::ATOMIC_BYTES;
use super::responder::Refusal;
use super::Qp;
use crate::env::Env;
use crate::limits::LIMITS;
use crate::memory::{Keys, View};
use crate::roce::{Extra, Packet, Position, Psn, Request, Reth};
use crate::Atomic;

/// The message whose next packet is expected.
#[derive(Clone, Copy, Default)]
pub enum Message {
    #[default]
    None,
    Send {
        received: u32,
    },
    Write {
        rest: Reth,
        length: u32,
    },
}

fn valid(condition: bool) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::Invalid)
}

impl Qp {
    /// Carries out one packet, and gives its answer if it needs more than an ACK.
    pub(super) fn execute(
        &mut self,
        env: &mut Env,
        packet: &Packet,
        request: Request,
    ) -> Result<Option<Answer>, Refusal> {
        self.check_bypass(env, request)?;
        let payload = packet.payload;
        let idle = matches!(self.responder.message, Message::None);
        let answer = match request {
            Request::Send(position, extra) => {
                return self.take_send(env, packet, position, extra).map(|()| None)
            }
            Request::Write(position, range, extra) => {
                return self
                    .take_write(env, packet, position, range, extra)
                    .map(|()| None)
            }
            _ if !idle => return Err(Refusal::Invalid),
            Request::AtomicWrite(range) => self.take_atomic_write(env, range, payload)?,
            _ if !payload.is_empty() => return Err(Refusal::Invalid),
            Request::Read(range) if self.is_sealed() => Answer::Data(range),
            Request::Read(range) => self.take_read(env, range)?,
            Request::Atomic {
                range,
                operand,
                compare,
            } => {
                let operation = match compare {
                    Some(compare) => Atomic::CompareSwap {
                        compare,
                        swap: operand,
                    },
                    None => Atomic::FetchAdd(operand),
                };
                self.take_atomic(env, packet.headers.psn, range, operation)?
            }
            Request::Flush {
                range,
                placement,
                level,
            } => self.take_flush(env, range, Placement(placement), level)?,
        };
        Ok(Some(answer))
    }

    /// Checks that a packet of a SEND or a WRITE is as long as its position demands.
    fn part_length(&self, packet: &Packet, position: Position) -> Result<u32, Refusal> {
        let length = packet.payload.len() as u32;
        let shortest = if position.last {
            u32::from(!position.first)
        } else {
            self.mtu()
        };
        valid((shortest..=self.mtu()).contains(&length)).map(|()| length)
    }

    fn require_receive(&mut self, env: &mut Env) -> Result<(), Refusal> {
        self.take_receive(env)?
            .then_some(())
            .ok_or(Refusal::NotReady)
    }

    /// Grants a range of memory. An empty one is not checked, and gives no view.
    pub(super) fn grant<'a>(
        &self,
        keys: &'a Keys,
        range: Reth,
        need: Access,
    ) -> Result<Option<View<'a>>, Refusal> {
        valid(self.attributes.access.contains(need) && range.length <= LIMITS.message_size)?;
        match range.length {
            0 => Ok(None),
            _ => keys
                .remote(self.domain(), range, need)
                .map(Some)
                .ok_or(Refusal::Access),
        }
    }

    fn take_send(
        &mut self,
        env: &mut Env,
        packet: &Packet,
        position: Position,
        extra: Extra,
    ) -> Result<(), Refusal> {
        let offset = match (self.responder.message, position.first) {
            (Message::None, true) => 0,
            (Message::Send { received }, false) => received,
            _ => return Err(Refusal::Invalid),
        };
        let received = offset + self.part_length(packet, position)?;
        valid(received <= LIMITS.message_size)?;
        self.require_receive(env)?;
        self.fill_receive(env, offset, &[packet.payload])
            .map_err(Refusal::Receive)?;
        if !position.last {
            self.responder.message = Message::Send { received };
            return Ok(());
        }
        if let Extra::Invalidate(key) = extra {
            env.shared
                .keys
                .invalidate(self.domain(), key)
                .ok_or(Refusal::Access)?;
        }
        self.responder.message = Message::None;
        env.shared.counters.rx_sends += 1;
        Ok(self.finish_receive(
            env,
            arrival(CompletionKind::Receive, packet, extra, received),
        )?)
    }

    fn take_write(
        &mut self,
        env: &mut Env,
        packet: &Packet,
        position: Position,
        range: Reth,
        mut extra: Extra,
    ) -> Result<(), Refusal> {
        let (rest, mut length) = match (self.responder.message, position.first) {
            (Message::None, true) => (range, range.length),
            (Message::Write { rest, length }, false) => (rest, length),
            _ => return Err(Refusal::Invalid),
        };
        let part = self.part_length(packet, position)?;
        valid(if position.last {
            part == rest.length
        } else {
            part < rest.length
        })?;
        if extra != Extra::None {
            self.require_receive(env)?;
        }
        if self.streams_write(length) {
            let whole = Reth {
                address: rest.address.wrapping_sub((length - rest.length).into()),
                length,
                ..rest
            };
            let delivered = self.take_streamed(env, whole, (packet, position), &mut extra)?;
            length = if position.last { delivered } else { length };
        } else if let Some(view) = self.grant(&env.shared.keys, rest, Access::REMOTE_WRITE)? {
            view.write(env.host, packet.payload, self.hint)?;
        }
        if !position.last {
            let address = rest.address.wrapping_add(part.into());
            let rest = Reth {
                address,
                length: rest.length - part,
                ..rest
            };
            self.responder.message = Message::Write { rest, length };
            return Ok(());
        }
        self.responder.message = Message::None;
        env.shared.counters.rx_writes += 1;
        self.count(|counts| &mut counts.remote_write);
        if extra != Extra::None {
            self.finish_receive(
                env,
                arrival(CompletionKind::ReceiveWrite, packet, extra, length),
            )?;
        }
        Ok(())
    }

    /// Checks that the peer has no more READs and atomics in flight than it may.
    fn check_read_limit(&self) -> Result<(), Refusal> {
        let waiting = self
            .responder
            .replies
            .iter()
            .filter(|reply| reply.counts_as_read());
        valid(waiting.count() < self.attributes.responder_reads.max(1).into())
    }

    fn take_read(&mut self, env: &mut Env, range: Reth) -> Result<Answer, Refusal> {
        self.check_read_limit()?;
        self.grant(&env.shared.keys, range, Access::REMOTE_READ)?;
        env.shared.counters.rx_reads += 1;
        Ok(Answer::Data(range))
    }

    fn atomically(
        &self,
        env: &mut Env,
        range: Reth,
        need: Access,
        operation: Atomic,
    ) -> Result<u64, Refusal> {
        valid(range.length == ATOMIC_BYTES && range.address % u64::from(ATOMIC_BYTES) == 0)?;
        let view = self.grant(&env.shared.keys, range, need)?;
        let view = view
            .filter(|view| view.is_aligned())
            .ok_or(Refusal::Invalid)?;
        Ok(view.atomic(env.host, operation)?)
    }

    fn take_atomic(
        &mut self,
        env: &mut Env,
        psn: Psn,
        range: Reth,
        operation: Atomic,
    ) -> Result<Answer, Refusal> {
        self.check_read_limit()?;
        let original = self.atomically(env, range, Access::REMOTE_ATOMIC, operation)?;
        let originals = &mut self.responder.originals;
        if originals.len() == LIMITS.reads_in_flight as usize {
            originals.pop_front();
        }
        originals.push_back((psn, original));
        env.shared.counters.rx_atomics += 1;
        Ok(Answer::Original(original))
    }

    fn take_atomic_write(
        &mut self,
        env: &mut Env,
        range: Reth,
        payload: &[u8],
    ) -> Result<Answer, Refusal> {
        let value = u64::from_le_bytes(payload.try_into().map_err(|_| Refusal::Invalid)?);
        self.atomically(env, range, Access::REMOTE_WRITE, Atomic::Swap(value))?;
        env.shared.counters.rx_writes += 1;
        Ok(Answer::Done)
    }

    /// Carries out a FLUSH (§9.6).
    fn take_flush(
        &self,
        env: &mut Env,
        range: Reth,
        placement: Placement,
        level: u8,
    ) -> Result<Answer, Refusal> {
        valid(placement.is_valid() && placement != Placement::NONE)?;
        let range = match level {
            0 => range,
            1 => Reth { length: 0, ..range },
            _ => return Err(Refusal::Invalid),
        };
        if placement.contains(Placement::PERSISTENT) {
            return Err(Refusal::Access);
        }
        let keys = &env.shared.keys;
        self.grant(keys, range, Access::FLUSH_GLOBAL)?;
        if !keys.allows(self.domain(), range.key, Access::FLUSH_GLOBAL) {
            return Err(Refusal::Access);
        }
        env.shared.translations.flush(env.host)?;
        Ok(Answer::Done)
    }
}
