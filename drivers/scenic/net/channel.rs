// SPDX-License-Identifier: GPL-2.0

//! Building a set of channels, and moving the traffic to it (§10.4).
//!
//! A channel is an Ethernet QP with a CQ for each direction, both on one vector. A
//! [dedicated queue](super::priority_queues) is built like one, but gets no receive buffers and is
//! not in the card's map.

use super::{
    cq_reader::CqReader,
    descriptor_ring::DescriptorRing,
    moderation::{Adaptive, Cqs, ModerationConfig},
    napi::ChannelNapi,
    payload_ring::PayloadRing,
    priority_queues::PriorityQueues,
    rx::RxQueue,
    tx::{Burst, TxQueue},
    Nic,
};
use crate::hw::{Card, EventHandler, Qp, QpSpec};
use kernel::{prelude::*, sync::Arc};
use kext::net::{
    channel::Builder, dim::Dim, ethtool::queues::Rings, napi::Trigger, restart::Restart,
    skb::MAX_BUFFERS, Channel, Locked, OpsLocked,
};
use scenic_abi::{
    command::{
        ethernet::SetChannels,
        qp::{QpFlags, QpType, FIRST_ETHERNET_QP},
    },
    cqe::CompletionKind,
    encode::WorkQueue,
    eqe::EventKind,
    registers::{Capabilities, Features},
};

/// The smallest ring. It has room for three frames of the most buffers.
pub(super) const MIN_RING: u32 = 64;
const DEFAULT_RINGS: Rings = Rings { rx: 1024, tx: 256 };

/// The largest ring that the card takes.
pub(super) fn max_ring(caps: &Capabilities) -> u32 {
    1 << caps
        .ethernet_depth
        .min(caps.completion_depth)
        .max(1)
        .ilog2()
}

/// The pages for payload in each of `count` channels. They share four times the size of a receive
/// ring, since a link brings only so much, but each has enough for the rate that one CPU can take.
fn payload_pages(caps: &Capabilities, count: u32, rings: Rings) -> u32 {
    let share = (4 * rings.rx).checked_div(count).unwrap_or(0);
    share.max(rings.rx / 4).max(MIN_RING).min(max_ring(caps))
}

struct Interrupt {
    napi: Trigger,
    card: Arc<Card>,
}

impl EventHandler for Interrupt {
    fn event(&self, kind: EventKind) {
        match kind {
            EventKind::Completion => self.napi.schedule(),
            _ => self.card.report_fault(c"an Ethernet queue has failed"),
        }
    }
}

/// A channel that is ready to run.
pub(super) struct NewChannel {
    channel: Channel<Nic>,
    index: u32,
    /// As [`SetChannels`] names it.
    qp: u16,
    cqs: Arc<Cqs>,
}

/// Builds channel `index` of `count` or, if `rings` has no receive entries, a dedicated queue.
fn build(
    dev: &OpsLocked<Nic>,
    (index, count): (u32, u32),
    priority: u8,
    rings: Rings,
    config: &ModerationConfig,
) -> Result<NewChannel> {
    let Nic { card, stats, .. } = dev.driver();
    let stats = stats.channel(index).ok_or(EINVAL)?;
    let vector = card
        .vectors()
        .iter()
        .cycle()
        .nth(index as usize)
        .ok_or(ENODEV)?;
    let mut builder = Builder::new(dev, index, rings.rx, rings.tx)?;
    let interrupt = Interrupt {
        napi: builder.trigger(),
        card: card.clone(),
    };
    let events = Arc::new(interrupt, GFP_KERNEL)?;

    let create_cq = |kind, entries, moderation| {
        CqReader::create(
            card,
            kind,
            entries,
            vector.index(),
            moderation,
            events.clone(),
        )
    };
    let (send_cq, sent) = create_cq(CompletionKind::Send, rings.tx, config.send)?;
    let receives = rings.rx.max(MIN_RING);
    let (receive_cq, received) = create_cq(CompletionKind::Receive, receives, config.receive)?;
    let cqs = Cqs::new(send_cq, receive_cq, config)?;

    let doorbell = card.doorbells().take()?;
    let sends = WorkQueue::for_sends(QpType::Ethernet, rings.tx, MAX_BUFFERS as u32, 0);
    let send_ring = DescriptorRing::new(card, sends, &doorbell)?;
    let receive_ring = DescriptorRing::new(card, WorkQueue::for_receives(receives, 1), &doorbell)?;
    let pages = payload_pages(card.caps(), count, rings);
    let splits =
        rings.rx > 0 && card.has(Features::HEADER_SPLIT) && builder.add_payload(dev, pages)?;
    let payload = splits
        .then(|| PayloadRing::new(card, pages, &doorbell))
        .transpose()?;
    let spec = QpSpec {
        qp_type: QpType::Ethernet,
        gsi: false,
        flags: QpFlags::PRIVILEGED,
        priority,
        buffer_size: builder.buffers().size().try_into()?,
        pd: 0,
        send_ring: Some(send_ring.memory()),
        receive_ring: Some(receive_ring.memory()),
        send_cq: &cqs.send,
        receive_cq: &cqs.receive,
        srq: None,
        doorbell,
        events,
    };
    let mut napi = ChannelNapi {
        qp: Qp::create(card, spec)?,
        rx: (rings.rx > 0).then(|| RxQueue {
            ring: receive_ring,
            payload,
            completions: received,
        }),
        sent,
        send_depth: rings.tx,
        dim: Dim::new(card.binding(), Adaptive(cqs.clone()))?,
        cqs: cqs.clone(),
        stats: stats.clone(),
        card: card.clone(),
    };
    if let Some(rx) = &mut napi.rx {
        if let Some(payload) = &rx.payload {
            napi.qp.attach_payload_ring(&*payload.memory())?;
        }
        rx.refill(builder.buffers())?;
    }

    let tx = TxQueue {
        ring: send_ring,
        card: card.clone(),
        burst: Burst::default(),
        stats: stats.clone(),
    };
    Ok(NewChannel {
        index,
        qp: napi
            .qp
            .number()
            .wrapping_sub(FIRST_ETHERNET_QP)
            .try_into()?,
        channel: builder.build(tx, napi, vector.irq())?,
        cqs,
    })
}

/// Gives the card's `count` channels to the first of `qps`.
fn steer(dev: &OpsLocked<Nic>, count: u32, qps: impl Iterator<Item = u16>) -> Result {
    let mut map = SetChannels {
        count,
        ..Default::default()
    };
    for (entry, qp) in map.qps.iter_mut().zip(qps.take(count as usize)) {
        *entry = qp;
    }
    Ok(dev.driver().card.command(0, &map)?)
}

impl Restart for Nic {
    type Prepared = NewChannel;

    fn prepare(&self, dev: &OpsLocked<Self>, index: u32) -> Result<NewChannel> {
        let channels = &self.state.lock().channels;
        build(
            dev,
            (index, dev.queues()),
            channels.priority_queues.default,
            channels.rings,
            &channels.moderation,
        )
    }

    fn switch(&self, dev: &OpsLocked<Self>, new: NewChannel) -> Result {
        let running = &mut self.state.lock().channels.running;
        let qps = (0..)
            .zip(&*running)
            .map(|(index, &(qp, _))| if index == new.index { new.qp } else { qp });
        dev.replace_channel(new.channel, || steer(dev, dev.queues(), qps))?;
        *running.get_mut(new.index as usize).ok_or(EINVAL)? = (new.qp, new.cqs);
        Ok(())
    }

    fn recover(&self) {
        self.card.report_fault(c"a channel could not be replaced");
    }
}

/// What channels are built with, and the QPs and CQs of those that run.
pub(super) struct Channels {
    rings: Rings,
    priority_queues: PriorityQueues,
    moderation: ModerationConfig,
    running: KVec<(u16, Arc<Cqs>)>,
}

impl Channels {
    pub(super) fn new(caps: &Capabilities) -> Self {
        Self {
            rings: Rings {
                rx: DEFAULT_RINGS.rx.min(max_ring(caps)),
                tx: DEFAULT_RINGS.tx.min(max_ring(caps)),
            },
            priority_queues: PriorityQueues::default(),
            moderation: ModerationConfig::DEFAULT,
            running: KVec::new(),
        }
    }

    pub(super) fn rings(&self) -> Rings {
        self.rings
    }

    pub(super) fn moderation(&self) -> ModerationConfig {
        self.moderation
    }

    /// Builds `count` channels and the dedicated queues, and swaps them in. After a failure those
    /// that ran still do.
    pub(super) fn start(&mut self, dev: &Locked<Nic>, count: u32, rings: Rings) -> Result {
        let (mut channels, mut running) = (KVec::new(), KVec::new());
        let mut add = |index, priority, rings| -> Result {
            let built = build(dev, (index, count), priority, rings, &self.moderation)?;
            channels.push(built.channel, GFP_KERNEL)?;
            Ok(running.push((built.qp, built.cqs), GFP_KERNEL)?)
        };
        for index in 0..count {
            add(index, self.priority_queues.default, rings)?;
        }
        for (index, priority) in (count..).zip(self.priority_queues.priorities()) {
            add(index, priority, Rings { rx: 0, ..rings })?;
        }
        let qps = running.iter().map(|&(qp, _)| qp);
        dev.start_channels(channels, || steer(dev, count, qps))?;
        (self.running, self.rings) = (running, rings);
        Ok(())
    }

    pub(super) fn stop(&mut self, dev: &Locked<Nic>) {
        // This spares the card a last burst. Destroying the QPs stops it in any case.
        let _ = dev.driver().card.command(0, &SetChannels::default());
        dev.stop_channels();
        self.running.clear();
    }

    /// Changes the number of channels and the size of their rings, at once if they run.
    pub(super) fn reconfigure(&mut self, dev: &Locked<Nic>, count: u32, rings: Rings) -> Result {
        if !self.running.is_empty() {
            return self.start(dev, count, rings);
        }
        dev.set_queues(count, self.priority_queues.count())?;
        self.rings = rings;
        Ok(())
    }

    /// Changes the priorities of the queues, at once if they run.
    pub(super) fn set_priority_queues(
        &mut self,
        dev: &Locked<Nic>,
        priority_queues: PriorityQueues,
    ) -> Result {
        let old = core::mem::replace(&mut self.priority_queues, priority_queues);
        if priority_queues == old {
            return Ok(());
        }
        self.reconfigure(dev, dev.queues(), self.rings)
            .inspect_err(|_| self.priority_queues = old)
    }

    pub(super) fn set_moderation(&mut self, config: ModerationConfig) -> Result {
        let apply = |config| {
            self.running
                .iter()
                .try_for_each(|(_, cqs)| cqs.apply(config))
        };
        // If going back fails too, the card is dead, and its queues are about to be rebuilt.
        apply(&config).inspect_err(|_| _ = apply(&self.moderation))?;
        self.moderation = config;
        Ok(())
    }
}
