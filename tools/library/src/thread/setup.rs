// SPDX-License-Identifier: MIT
//! How a thread gets its peer and its ring: the secret, then the offers, and only then the QPs.

use super::Thread;
use crate::collective::Ring;
use crate::connection::Connection;
use crate::error::ensure;
use crate::identity::Identity;
use crate::offer::Offer;
use crate::rendezvous::{establish, Connector, Listener};
use crate::{
    registers, Deadline, Exposed, Monitor, Operation, Operator, Result, Role, Secret, WireFormat,
    MAX_RANKS,
};

impl Thread {
    /// Sets what later peers must prove. Without it that is `SCENIC_SECRET` in the environment, or
    /// else the file `~/.scenic-secret`, which is made on first use.
    pub fn set_secret(&mut self, secret: Secret) {
        self.secret = Some(secret);
    }

    /// Names the job whose ring it joins next. Without a name that is `SCENIC_JOB` in the
    /// environment, or else the job is known by its hosts, its port and its launcher's id.
    pub fn set_job(&mut self, job: Option<&str>) {
        self.job = job.map(String::from);
    }

    /// Says what this end sends and expects in its next connection. That is for software that does
    /// an operator's work, and for operators that this library does not know, which otherwise fit
    /// only themselves.
    pub fn set_wire_format(&mut self, format: Option<WireFormat>) {
        self.wire_format = format;
    }

    fn prepare_to_connect(&self) -> Result<Secret> {
        self.device.process.check()?;
        self.check_claim()?;
        self.secret.clone().map_or_else(Secret::find, Ok)
    }

    /// Connects to one peer, which may then read and write `buffer`. The counters start at zero.
    ///
    /// The peer must prove the secret, and have an operator that fits. An SCU that runs `reduce` is
    /// set to the type of the buffer's values.
    pub fn connect(&mut self, role: Role, buffer: Option<Exposed>, deadline: &Deadline) -> Result {
        ensure!(self.peer.is_none(), "the thread is connected already");
        let lent = buffer.as_ref().map(|buffer| &buffer.dtype);
        let mut own = Offer::new(self.operator(), self.wire_format.as_ref(), lent)?;
        own.choose_element(self.shadow.get(registers::ELEMENT));
        let (secret, identity) = (self.prepare_to_connect()?, Identity::default());
        let [mut channel] = match role {
            Role::Listen(port) => {
                establish([&mut Listener::new(port, &secret, identity)?], deadline)
            }
            Role::Connect(host, port) => establish(
                [&mut Connector::new(host, port, &secret, identity)?],
                deadline,
            ),
        }?;

        if self.operator() == Some(&Operator::Aes) {
            let key = self.shadow.key(self.register(registers::KEY_BITS)?);
            own.key_check = key.map(|key| channel.check_value(&key));
        }
        channel.send(&own.encode())?;
        let other = Offer::decode(&channel.receive(deadline)?);
        own.check(&other)?;
        if let Some(element) = own.element_for(&other) {
            // An earlier allreduce may have left its own.
            let operation = self.shadow.get(registers::OPERATION);
            self.set_registers(&[operation.unwrap_or(Operation::Sum as u64), element as u64])?;
        }

        let (scu, monitor) = (self.scu.as_ref(), self.monitor());
        let mut peer = Connection::new(&self.device, scu, channel, [own, other], monitor, buffer)?;
        peer.connect(deadline)?;
        peer.await_peer(deadline)?;
        self.peer = Some(peer);
        Ok(())
    }

    /// Becomes `rank` of a ring with a thread on each of `hosts`. Rank *n* listens at `port` + *n*.
    ///
    /// Its neighbours must prove the secret, and agree on the job, the ranks and their number.
    pub fn join(&mut self, hosts: &[&str], rank: usize, port: u16, deadline: &Deadline) -> Result {
        let ranks = hosts.len();
        ensure!(self.ring.is_none(), "the thread is in a ring already");
        ensure!(
            (2..=MAX_RANKS).contains(&ranks),
            "a ring cannot have {ranks} ranks: give 2 to {MAX_RANKS}"
        );
        ensure!(rank < ranks, "there is no rank {rank} among {ranks}");
        ensure!(
            port.checked_add(ranks as u16).is_some(),
            "port {port} leaves no room for {ranks} ranks"
        );
        let (secret, successor) = (self.prepare_to_connect()?, (rank + 1) % ranks);
        let job = self.job.as_deref();
        let identity = Identity::in_ring(hosts, rank, port, job, |name| std::env::var_os(name));
        let mut channels = establish(
            [
                &mut Listener::new(port + rank as u16, &secret, identity)?,
                &mut Connector::new(hosts[successor], port + successor as u16, &secret, identity)?,
            ],
            deadline,
        )?;

        // No step waits for a neighbour's later one, so the ring cannot lock. A broadcast passes
        // the SCUs by, so it is for allreduce to check the offers.
        let own = Offer::new(self.operator(), None, None)?;
        let encoded = own.encode();
        channels.iter_mut().try_for_each(|it| it.send(&encoded))?;
        let [mut previous, mut next] = channels;
        let offers = [previous.receive(deadline)?, next.receive(deadline)?];
        let open = |channel, other| {
            let (scu, monitor) = (self.scu.as_ref(), Monitor::new(&self.device));
            let offers = [own.clone(), Offer::decode(other)];
            Connection::new(&self.device, scu, channel, offers, monitor, None)
        };
        let (mut previous, mut next) = (open(previous, &offers[0])?, open(next, &offers[1])?);
        next.connect(deadline)
            .and_then(|()| previous.connect(deadline))?;
        next.await_peer(deadline)
            .and_then(|()| previous.await_peer(deadline))?;
        self.ring = Some(Ring {
            rank,
            ranks,
            previous,
            next,
        });
        Ok(())
    }
}
