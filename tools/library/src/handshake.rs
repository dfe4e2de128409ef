// SPDX-License-Identifier: MIT
//! Two ends prove to each other that they know the secret, and say who they are.
//!
//! 1. Each sends the magic and a fresh nonce.
//! 2. The caller sends its proof, and its sealed [`Identity`].
//! 3. The listener does the same if that proof is right, and otherwise sends as many zeros. So a
//!    stranger who calls gets nothing to try guesses against.
//!
//! Proofs and keys are HMACs, under the secret, of their purpose, their side and both nonces. None
//! is of use in another connection, or in the other direction.

use std::io;
use std::net::TcpStream;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::channel::{Channel, Cipher, Stream, TAG_BYTES};
use crate::identity::Identity;
use crate::Secret;

/// Its last byte is the version of all that the ends send each other.
pub const MAGIC: [u8; 8] = *b"scenic\x00\x03";
pub const NONCE_BYTES: usize = 32;
const PROOF_BYTES: usize = 32;
pub const PROOF_MESSAGE_BYTES: usize = PROOF_BYTES + size_of::<Identity>() + TAG_BYTES;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Connector,
    Listener,
}

#[derive(Clone, Copy)]
enum Purpose {
    Proof,
    Cipher,
    Shared,
}

pub enum Failure {
    Lost(io::Error),
    OtherProtocol,
    OtherVersion,
    OtherSecret,
}

impl From<io::Error> for Failure {
    fn from(why: io::Error) -> Self {
        Self::Lost(why)
    }
}

pub struct Handshake<'a> {
    stream: Stream,
    side: Side,
    secret: &'a Secret,
    identity: Identity,
    nonce: [u8; NONCE_BYTES],
    has_magic: bool,
    peer_nonce: Option<Vec<u8>>,
    /// Made once the peer's nonce is known.
    outgoing: Option<Cipher>,
}

impl<'a> Handshake<'a> {
    /// `nonce` must be random.
    pub fn start(
        socket: TcpStream,
        side: Side,
        secret: &'a Secret,
        identity: Identity,
        nonce: [u8; NONCE_BYTES],
    ) -> io::Result<Self> {
        let stream = Stream::new(socket)?;
        stream.send(&[&MAGIC[..], &nonce].concat())?;
        Ok(Self {
            stream,
            side,
            secret,
            identity,
            nonce,
            has_magic: false,
            peer_nonce: None,
            outgoing: None,
        })
    }

    pub fn has_peer_nonce(&self) -> bool {
        self.peer_nonce.is_some()
    }

    fn mac(&self, purpose: Purpose, side: Side, peer_nonce: &[u8]) -> Hmac<Sha256> {
        let nonces = match self.side {
            Side::Connector => [&self.nonce, peer_nonce],
            Side::Listener => [peer_nonce, &self.nonce],
        };
        let input = [&MAGIC, &[purpose as u8, side as u8][..], &nonces.concat()];
        self.secret.mac().chain_update(input.concat())
    }

    fn derive(&self, purpose: Purpose, side: Side, peer_nonce: &[u8]) -> [u8; 32] {
        let mac = self.mac(purpose, side, peer_nonce);
        mac.finalize().into_bytes().into()
    }

    /// Gives the cipher for all that this end sends later.
    fn send_proof(&self, peer_nonce: &[u8]) -> io::Result<Cipher> {
        let proof = self.derive(Purpose::Proof, self.side, peer_nonce);
        let mut cipher = Cipher::new(self.derive(Purpose::Cipher, self.side, peer_nonce));
        let message = [&proof[..], &cipher.seal(&self.identity)].concat();
        self.stream.send(&message).map(|()| cipher)
    }

    fn receive_nonce(&mut self) -> Result<(), Failure> {
        if !self.has_magic {
            match self.stream.take(MAGIC.len())? {
                None => return Ok(()),
                Some(magic) if magic == MAGIC => self.has_magic = true,
                Some(magic) if magic[..7] == MAGIC[..7] => return Err(Failure::OtherVersion),
                Some(_) => return Err(Failure::OtherProtocol),
            }
        }
        self.peer_nonce = self.stream.take(NONCE_BYTES)?;
        if let (Some(peer_nonce), Side::Connector) = (&self.peer_nonce, self.side) {
            self.outgoing = Some(self.send_proof(peer_nonce)?);
        }
        Ok(())
    }

    /// Does what it can without waiting. It is over once this gives a channel, or fails.
    pub fn advance(&mut self) -> Result<Option<(Channel, Identity)>, Failure> {
        if self.peer_nonce.is_none() {
            self.receive_nonce()?;
        }
        let Some(peer_nonce) = &self.peer_nonce else {
            return Ok(None);
        };
        let Some(message) = self.stream.take(PROOF_MESSAGE_BYTES)? else {
            return Ok(None);
        };
        let (proof, sealed) = message.split_at(PROOF_BYTES);
        let peer = match self.side {
            Side::Connector => Side::Listener,
            Side::Listener => Side::Connector,
        };
        let mut incoming = Cipher::new(self.derive(Purpose::Cipher, peer, peer_nonce));
        // This comparison takes constant time.
        let proved = self
            .mac(Purpose::Proof, peer, peer_nonce)
            .verify_slice(proof);
        let Some(identity) = proved.ok().and_then(|()| incoming.open(sealed)) else {
            if self.side == Side::Listener {
                let _ = self.stream.send(&[0; PROOF_MESSAGE_BYTES]);
            }
            return Err(Failure::OtherSecret);
        };
        let shared = self.derive(Purpose::Shared, Side::Connector, peer_nonce);
        let channel = Channel {
            outgoing: match self.outgoing.take() {
                Some(cipher) => cipher,
                None => self.send_proof(peer_nonce)?,
            },
            incoming,
            stream: self.stream.clone(),
            shared: Hmac::new_from_slice(&shared).expect("HMAC takes a key of any length"),
        };
        Ok(Some((channel, identity)))
    }
}
