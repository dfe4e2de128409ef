// SPDX-License-Identifier: MIT
//! A group's thread. It owns the QPs, and sleeps until the card, a peer or a caller has news.

mod ending;
mod matching;
mod transfer;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::link::{Link, Outgoing, RequestId, Waiter};
use super::memory::{Cache, Registration, Staging};
use super::message::{disagreement, Lane, Message};
use super::plan::{Kind, Plan, Round};
use super::signal::{poll, readable, Signal};
use super::work::{Failure, Promise};
use super::{lock, Counters};
use crate::channel::Channel;
use crate::error::failed;
use crate::verbs::{Cq, Device, Qp};
use crate::{sys, Error};

const COMPLETIONS_PER_POLL: usize = 16;

/// Why an engine stops.
enum Stop {
    Closed,
    /// A call of this rank's own has failed.
    Local(Error),
    Failed(Failure),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Local(error)
    }
}

impl Stop {
    fn because(cause: String) -> Self {
        Self::Failed(Failure::Other(cause))
    }

    fn protocol(peer: usize) -> Self {
        Self::because(format!("rank {peer} has broken the protocol"))
    }
}

type Step<T = ()> = Result<T, Stop>;

/// A request that is running.
struct Task {
    plan: Plan,
    promise: Promise,
    expiry: Option<Instant>,
    /// For each buffer, how it is reached in place.
    regions: Vec<Option<Registration>>,
    /// Whether it knows that its peers have made matching calls.
    is_matched: bool,
    /// For a receive, the sender and its number for the message.
    source: Option<(usize, u64)>,
    /// The bytes of the first round that have yet to arrive.
    first_round_left: usize,
    /// How many grants have yet to be filled, and who has the latest.
    arriving: usize,
    latest_grantee: usize,
    /// How many requests have yet to be acknowledged.
    unacknowledged: usize,
}

impl Task {
    fn is_finished(&self) -> bool {
        let is_idle = self.arriving == 0 && self.unacknowledged == 0;
        self.is_matched && is_idle && self.plan.sends.is_empty() && self.plan.receives.is_empty()
    }
}

pub struct Resources {
    pub rank: usize,
    pub timeout: Option<Duration>,
    pub has_scu: bool,
    pub cache: Cache,
    pub staging: Staging,
    pub cq: Arc<Cq>,
    pub device: Arc<Device>,
    /// Raised for a new request, and when the group is closed.
    pub signal: Arc<Signal>,
    pub counters: Arc<Mutex<Counters>>,
}

pub struct Engine {
    /// First, so that the card is done with the QPs before any memory goes.
    links: BTreeMap<usize, Link>,
    own: Resources,
    /// By numbers that rise, so the first is the next to expire.
    tasks: BTreeMap<u64, Task>,
    next_task: u64,
    /// The collective that is running, and those that follow it.
    collective: Option<u64>,
    queued: VecDeque<(Plan, Promise)>,
    finished_collectives: u64,
    /// The receives that have no sender yet, and those that have one and more to grant.
    unmatched: VecDeque<u64>,
    granting: VecDeque<u64>,
}

impl Engine {
    /// Serves `requests` until their sender is dropped.
    pub fn run(
        own: Resources,
        ends: BTreeMap<usize, (Qp, Channel)>,
        requests: Receiver<(Plan, Promise)>,
    ) {
        // SAFETY: The links never leave this thread, which a child does not have.
        let link = |(peer, (qp, channel))| (peer, unsafe { Link::new(peer, qp, channel) });
        let mut engine = Self {
            links: ends.into_iter().map(link).collect(),
            own,
            tasks: BTreeMap::new(),
            next_task: 0,
            collective: None,
            queued: VecDeque::new(),
            finished_collectives: 0,
            unmatched: VecDeque::new(),
            granting: VecDeque::new(),
        };
        let Err(stop) = engine.serve(&requests);
        let failure = engine.end(stop);
        requests
            .into_iter()
            .for_each(|(_, promise)| promise.fail(&failure));
    }

    fn serve(&mut self, requests: &Receiver<(Plan, Promise)>) -> Step<std::convert::Infallible> {
        self.own.cq.arm()?;
        loop {
            self.take_completions()?;
            self.take_requests(requests)?;
            self.advance()?;
            let wake = self.check_health()?;
            self.sleep(wake)?;
        }
    }

    fn sleep(&mut self, until: Option<Instant>) -> Step {
        let Resources {
            cq,
            signal,
            cache,
            device,
            ..
        } = &mut self.own;
        let own = [
            cq.event_file(),
            signal.file(),
            cache.signal.file(),
            device.event_file(),
        ];
        let sockets = self.links.values().map(|link| link.socket().unwrap_or(-1));
        let mut files: Vec<_> = own.into_iter().chain(sockets).map(readable).collect();
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        poll(&mut files, timeout).map_err(failed("wait for the card"))?;

        let is_ready = |index: usize| files[index].revents != 0;
        if is_ready(3) && device.failures() != 0 {
            return Err(self.card_failed());
        }
        if is_ready(0) {
            cq.take_event().and_then(|()| cq.arm())?;
        }
        if is_ready(1) {
            signal.clear();
        }
        if is_ready(2) {
            cache.signal.clear();
            cache.drop_stale();
        }
        let links = (own.len()..).zip(self.links.values_mut());
        links
            .filter(|it| is_ready(it.0))
            .for_each(|(_, link)| link.listen());
        Ok(())
    }

    fn link(&mut self, peer: usize) -> &mut Link {
        self.links
            .get_mut(&peer)
            .expect("plans and requests name only peers")
    }

    fn task(&mut self, id: u64) -> &mut Task {
        self.tasks
            .get_mut(&id)
            .expect("a task lasts until nothing refers to it")
    }

    fn take_completions(&mut self) -> Step {
        let mut room = [sys::ibv_wc::default(); COMPLETIONS_PER_POLL];
        loop {
            let completions = self.own.cq.poll_into(&mut room)?;
            if completions.is_empty() {
                return Ok(());
            }
            completions
                .iter()
                .try_for_each(|it| self.take_completion(it))?;
        }
    }

    fn take_completion(&mut self, completion: &sys::ibv_wc) -> Step {
        let (id, rank) = (RequestId::of(completion), self.own.rank);
        let peer = id.peer();
        if completion.status != sys::IBV_WC_SUCCESS {
            let why = self.own.cq.status_text(completion.status);
            self.link(peer).broke(|| {
                format!("the connection from rank {rank} to rank {peer} has failed: {why}")
            });
            return Ok(());
        }
        let RequestId::Receive(mailbox) = id else {
            if let Some(Waiter { task, slot }) = self.link(peer).acknowledged()? {
                slot.into_iter()
                    .for_each(|slot| self.own.staging.put_back(slot));
                self.task(task).unacknowledged -= 1;
                self.finish_if_done(task);
            }
            return Ok(());
        };
        let bytes = self.own.staging.read_mailbox(mailbox);
        self.links[&peer].post_receive(&self.own.staging, mailbox)?;
        let lane = |number: u32| {
            Lane::ALL
                .get(number as usize)
                .copied()
                .ok_or_else(|| Stop::protocol(peer))
        };
        if completion.opcode == sys::IBV_WC_RECV_RDMA_WITH_IMM {
            // SAFETY: Both members of the union are a `u32`.
            let immediate = u32::from_be(unsafe { completion.__bindgen_anon_1.imm_data });
            return self.take_arrival(peer, lane(immediate)?);
        }
        match Message::decode(&bytes).ok_or_else(|| Stop::protocol(peer))? {
            Message::Call(call) => self.link(peer).calls.push_back(call),
            Message::Grant(grant) => {
                self.link(peer).grants[lane(grant.lane)? as usize].push_back(grant)
            }
            Message::Offer(offer) => self.take_offer(peer, offer)?,
        }
        Ok(())
    }

    fn take_requests(&mut self, requests: &Receiver<(Plan, Promise)>) -> Step {
        loop {
            let (plan, promise) = match requests.try_recv() {
                Ok(request) => request,
                Err(TryRecvError::Empty) => return Ok(()),
                Err(TryRecvError::Disconnected) => return Err(Stop::Closed),
            };
            match plan.kind {
                Kind::Collective(_) => self.queued.push_back((plan, promise)),
                Kind::Send { to, tag } => {
                    let id = self.add_task(plan, promise);
                    self.offer(id, to, tag)?;
                }
                Kind::Receive { from, tag } => {
                    let id = self.add_task(plan, promise);
                    self.seek_offer(id, from, tag)?;
                }
            }
        }
    }

    fn add_task(&mut self, plan: Plan, promise: Promise) -> u64 {
        // What the plan has allocated is new each time, and so is not worth registering.
        let given = &plan.buffers[..plan.given_buffers];
        let mut regions: Vec<_> = given
            .iter()
            .map(|it| self.own.cache.find(&it.addresses))
            .collect();
        regions.resize(plan.buffers.len(), None);
        lock(&self.own.counters).registrations = self.own.cache.registrations;
        let first_round = plan.receives.iter().filter(|it| it.round == Round::First);
        let task = Task {
            first_round_left: first_round.map(|it| it.span.len()).sum(),
            plan,
            promise,
            expiry: self
                .own
                .timeout
                .and_then(|timeout| Instant::now().checked_add(timeout)),
            regions,
            is_matched: false,
            source: None,
            arriving: 0,
            latest_grantee: 0,
            unacknowledged: 0,
        };
        self.next_task += 1;
        self.tasks.insert(self.next_task, task);
        self.next_task
    }

    fn start_collective(&mut self, plan: Plan, promise: Promise) -> Step {
        let id = self.add_task(plan, promise);
        self.collective = Some(id);
        let task = self.tasks.get_mut(&id).expect("it was just added");
        let Kind::Collective(calls) = &task.plan.kind else {
            unreachable!("only collectives are queued");
        };
        for (&peer, link) in &mut self.links {
            // The process may exit once its work has ended, so the peer must have the call by then.
            // If payload follows, its acknowledgement shows that.
            let waiter = (!task.plan.sends.contains_key(&peer)).then_some(Waiter {
                task: id,
                slot: None,
            });
            task.unacknowledged += usize::from(waiter.is_some());
            link.post(Outgoing::Message(Message::Call(calls[peer])), waiter)?;
        }
        task.plan.copy_locally();
        Ok(())
    }

    /// Compares the calls that have come with this rank's own, and takes them once all have.
    fn compare_calls(&mut self, id: u64) -> Step {
        let task = self.tasks.get_mut(&id).expect("it is running");
        let (Kind::Collective(own), false) = (&task.plan.kind, task.is_matched) else {
            return Ok(());
        };
        let differs = |(&peer, link): (&usize, &Link)| {
            disagreement([(self.own.rank, &own[peer]), (peer, link.calls.front()?)])
        };
        if let Some(cause) = self.links.iter().find_map(differs) {
            return Err(Stop::because(cause));
        }
        if self.links.values().all(|link| !link.calls.is_empty()) {
            self.links
                .values_mut()
                .for_each(|link| _ = link.calls.pop_front());
            task.is_matched = true;
        }
        Ok(())
    }

    /// Does all that can be done without news.
    fn advance(&mut self) -> Step {
        loop {
            if let Some(id) = self.collective {
                self.compare_calls(id)?;
                self.grant(id, Lane::Collective)?;
                self.finish_if_done(id);
            }
            let Some((plan, promise)) = self
                .collective
                .is_none()
                .then(|| self.queued.pop_front())
                .flatten()
            else {
                break;
            };
            self.start_collective(plan, promise)?;
        }
        while let Some(&id) = self.granting.front() {
            self.grant(id, Lane::Message)?;
            if !self.task(id).plan.receives.is_empty() {
                break;
            }
            self.granting.pop_front();
        }
        self.use_grants()
    }

    fn finish_if_done(&mut self, id: u64) {
        if !self.task(id).is_finished() {
            return;
        }
        if self.collective == Some(id) {
            self.collective = None;
            self.finished_collectives += 1;
        }
        let Task {
            plan,
            promise,
            source,
            ..
        } = self.tasks.remove(&id).expect("it was just seen");
        promise.keep(plan.into_buffers(), source.map(|(peer, _)| peer));
    }
}
