// SPDX-License-Identifier: GPL-2.0

//! What has the channels and the monitor run. These last from probe to remove, the only times at
//! which MSI-X may be set up and taken down.

use crate::hw::{errors, Card, MAX_QUEUES};
use kernel::{prelude::*, str::CString, sync::Arc};
use kext::{
    binding::Registered,
    irq,
    net::{napi::Route, stats::Counter},
    timer::Timer,
    work::Work,
};

enum Target {
    Monitor(Work),
    Channel(Route),
}

struct Handler {
    target: Target,
    count: Arc<Counter>,
}

impl irq::Handler for Handler {
    fn interrupt(&self) {
        self.count.increment();
        match &self.target {
            Target::Monitor(work) => work.schedule(),
            Target::Channel(route) => route.schedule(),
        }
    }
}

/// What serves one queue, whichever channel it has.
pub(super) struct QueueVector {
    pub(super) irq: u32,
    pub(super) route: Route,
    /// Has the channel look for frames that have been sent.
    pub(super) tx_timer: Timer,
}

pub(super) struct Vectors {
    _registered: Registered,
    queues: KVec<QueueVector>,
    /// The interrupts of each vector.
    counts: KVec<Arc<Counter>>,
}

impl Vectors {
    pub(super) fn request(card: &Card, monitor: &Work) -> Result<Self> {
        let (binding, mut queues, mut counts) = (&card.binding, KVec::new(), KVec::new());
        let first_queue = u32::from(errors::VECTOR) + 1;
        let (min, max) = (first_queue + 1, first_queue + u32::from(MAX_QUEUES));
        let registered = irq::request_msix(binding, min, max, |vector, irq| {
            let (device, queue) = (binding.device().name(), vector.checked_sub(first_queue));
            let (name, target) = match queue {
                None => (
                    CString::try_from_fmt(fmt!("scenic_opennic-{device}-errors"))?,
                    Target::Monitor(monitor.clone()),
                ),
                Some(queue) => {
                    let route = Route::new()?;
                    let timed = route.clone();
                    let vector = QueueVector {
                        irq,
                        route: route.clone(),
                        tx_timer: Timer::new(binding, move || timed.schedule())?,
                    };
                    queues.push(vector, GFP_KERNEL)?;
                    let name = CString::try_from_fmt(fmt!("scenic_opennic-{device}-{queue}"))?;
                    (name, Target::Channel(route))
                }
            };
            let count = Arc::new(Counter::default(), GFP_KERNEL)?;
            counts.push(count.clone(), GFP_KERNEL)?;
            Ok(irq::Request {
                name,
                cpu: irq::spread(binding, queue.unwrap_or(0))?,
                handler: Handler { target, count },
            })
        })?;
        Ok(Self {
            _registered: registered,
            queues,
            counts,
        })
    }

    /// How many queues have a vector.
    pub(super) fn queues(&self) -> u8 {
        // CAST: At most `MAX_QUEUES`.
        self.queues.len() as u8
    }

    /// That of a queue below [`Vectors::queues`].
    pub(super) fn queue(&self, index: u8) -> Result<&QueueVector> {
        self.queues.get(usize::from(index)).ok_or(EINVAL)
    }

    pub(super) fn interrupts(&self, vector: u16) -> u64 {
        self.counts
            .get(usize::from(vector))
            .map_or(0, |count| count.get())
    }
}
