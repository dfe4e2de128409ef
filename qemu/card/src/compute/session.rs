// SPDX-License-Identifier: MIT

//! What a sealed QP remembers from RTR on, so that each message is new and is taken once (§15.6).

use std::collections::VecDeque;

use super::operator::{Encoder, Secret};
use super::seal::{self, Decryptor, Endpoint, MessageId, Outgoing, Random, Receipt, RANDOM_BYTES};
use crate::roce::{Gid, Psn, Reth};

/// The READ that asks a sealed QP for its challenge. No region has this key.
pub const CHALLENGE: Reth = Reth {
    address: 0,
    key: 0,
    length: RANDOM_BYTES as u32,
};

/// These are never seeded: a card that began again from a seed would repeat its nonces.
fn random_bytes() -> Random {
    let mut bytes = Random::default();
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}

pub struct Session {
    own: Endpoint,
    peer: Endpoint,
    challenge: Random,
    peer_challenge: Option<Random>,
    /// The messages that it has begun to send, and those that it has accepted.
    sent: u64,
    received: u64,
    /// For each message whose receipt has not come, that and the PSN after its last.
    awaited: VecDeque<(Receipt, Psn)>,
}

impl Session {
    /// That between its own GID and QP, and the peer's.
    pub fn new(ends: [(Gid, u32); 2]) -> Self {
        let [own, peer] = ends.map(|(gid, qp)| {
            let mut end = Endpoint::default();
            end[..16].copy_from_slice(&gid.octets());
            end[16..].copy_from_slice(&qp.to_be_bytes());
            end
        });
        Self {
            own,
            peer,
            challenge: random_bytes(),
            peer_challenge: None,
            sent: 0,
            received: 0,
            awaited: VecDeque::new(),
        }
    }

    pub fn challenge(&self) -> &Random {
        &self.challenge
    }

    pub fn has_peer_challenge(&self) -> bool {
        self.peer_challenge.is_some()
    }

    pub fn set_peer_challenge(&mut self, answer: &[u8]) -> Option<()> {
        self.peer_challenge = Some(answer.try_into().ok()?);
        Some(())
    }

    /// Begins the next message, whose PSNs stop before `end`.
    pub fn send(&mut self, secret: Secret, message: Outgoing, end: Psn) -> Option<Encoder> {
        let id = MessageId {
            challenge: self.peer_challenge?,
            sender: self.own,
            receiver: self.peer,
            number: self.sent,
        };
        let salt = u128::from_be_bytes(random_bytes()) ^ u128::from(secret.entropy);
        let (encoder, receipt) = seal::seal(&secret.key, &id, salt.to_be_bytes(), message);
        self.sent += 1;
        self.awaited.push_back((receipt, end));
        Some(encoder)
    }

    /// Prepares for the next message. It counts once it is [`Self::opened`].
    pub fn receive(&self, secret: Secret, range: Reth) -> Option<Decryptor> {
        let id = MessageId {
            challenge: self.challenge,
            sender: self.peer,
            receiver: self.own,
            number: self.received,
        };
        Decryptor::new(secret.key, id, range)
    }

    pub fn opened(&mut self) {
        self.received += 1;
    }

    /// Takes a receipt, which stands for the earlier messages too.
    pub fn take_receipt(&mut self, receipt: Receipt) {
        if let Some(at) = self.awaited.iter().position(|it| it.0 == receipt) {
            self.awaited.drain(..=at);
        }
    }

    /// Whether no message without a receipt ends within the PSNs from `unacked` up to `end`.
    pub fn may_acknowledge(&self, unacked: Psn, end: Psn) -> bool {
        let oldest = self.awaited.front();
        oldest.is_none_or(|(_, limit)| end.since(unacked) < limit.since(unacked))
    }
}
