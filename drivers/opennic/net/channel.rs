// SPDX-License-Identifier: GPL-2.0

//! Building a set of channels, and what each does in NAPI.

use super::{
    interface::Nic,
    moderation::{Adaptive, RxDelay},
    port::{Fault, Port},
    rx::{Progress, Receiver, RestartRequest},
    tx::{Reaper, Sender},
};
use crate::hw::queue::Queue;
use kernel::{prelude::*, sync::Arc};
use kext::net::{
    channel::Builder,
    dim::Dim,
    ethtool::queues::Rings,
    napi::{Handler, Poll, Trigger},
    Channel, OpsLocked,
};
use scenic_abi::opennic::qdma::Consumer;

/// What the port keeps of a set of channels. Each vector has an entry for each of them.
#[derive(Default)]
pub(super) struct Handles {
    pub(super) queues: KVec<Arc<Queue>>,
    pub(super) restarts: KVec<Arc<RestartRequest>>,
    pub(super) triggers: KVec<Trigger>,
}

/// Allocates `count` channels. The card knows nothing of them yet.
pub(super) fn build(
    dev: &OpsLocked<Nic>,
    count: u8,
    rings: Rings,
) -> Result<(KVec<Channel<Nic>>, Handles)> {
    let port = &dev.driver().0;
    let (mut channels, mut handles) = (KVec::new(), Handles::default());
    for index in 0..count {
        let queue = Arc::new(
            Queue::new(&port.card, index, rings.rx, rings.tx)?,
            GFP_KERNEL,
        )?;
        let restart = Arc::new(RestartRequest::new(), GFP_KERNEL)?;
        let adaptive_delay = Arc::new(RxDelay::new(), GFP_KERNEL)?;
        let mut builder = Builder::new(dev, index.into(), queue.buffers(), rings.tx)?;
        let napi = ChannelNapi {
            receiver: Receiver::new(&queue, &restart, builder.buffers())?,
            reaper: Reaper::default(),
            dim: Dim::new(&port.card.binding, Adaptive(adaptive_delay.clone()))?,
            adaptive_delay,
            queue: queue.clone(),
            port: port.clone(),
        };
        handles.triggers.push(builder.trigger(), GFP_KERNEL)?;
        let irq = port.vectors.queue(index)?.irq;
        channels.push(
            builder.build(Sender::new(port, &queue), napi, irq)?,
            GFP_KERNEL,
        )?;
        handles.queues.push(queue, GFP_KERNEL)?;
        handles.restarts.push(restart, GFP_KERNEL)?;
    }
    Ok((channels, handles))
}

pub(crate) struct ChannelNapi {
    receiver: Receiver,
    reaper: Reaper,
    dim: Dim<Adaptive>,
    adaptive_delay: Arc<RxDelay>,
    queue: Arc<Queue>,
    port: Arc<Port>,
}

impl ChannelNapi {
    fn delay(&self) -> Consumer {
        match self.port.moderation.is_adaptive() {
            true => self.adaptive_delay.doorbell(),
            false => self.port.moderation.rx.doorbell(),
        }
    }
}

impl Handler for ChannelNapi {
    fn poll(&mut self, poll: &mut Poll<'_>) -> u32 {
        let (port, delay) = (&*self.port, self.delay());
        if let Err(fault) = self.reaper.reap(port, &self.queue, poll) {
            port.report(fault);
        }
        if poll.budget() == 0 {
            return 0;
        }
        match self
            .receiver
            .poll(poll, &port.stats.queue(self.queue.index).napi, delay)
        {
            Ok(Progress::Frames(frames)) => frames,
            Ok(Progress::Starved) => poll.budget(),
            Ok(Progress::Stopped(frames)) => {
                port.monitor.schedule();
                frames
            }
            Err(_) => {
                port.report(Fault::Queues);
                0
            }
        }
    }

    fn rearm(&mut self) {
        if self.port.moderation.is_adaptive() {
            let stats = &self.port.stats.queue(self.queue.index).napi;
            self.dim.sample(stats.packets.get(), stats.bytes.get());
        }
        self.receiver.release(self.delay().with_armed(true));
    }
}
