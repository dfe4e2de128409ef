// SPDX-License-Identifier: GPL-2.0

//! Interrupt moderation (§6.3), fixed or adaptive.

use crate::hw::Cq;
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        new_mutex, Arc, Mutex,
    },
};
use kext::net::{
    dim::Moderator,
    ethtool::queues::{Coalescing, Delay},
    Refusal,
};
use scenic_abi::command::queue::Moderation;

/// The moderation of every channel, as the card takes it.
#[derive(Clone, Copy)]
pub(super) struct ModerationConfig {
    pub(super) receive: Moderation,
    pub(super) send: Moderation,
    adaptive: bool,
}

impl ModerationConfig {
    /// Nothing waits for a send's completion but its memory, so those can be held back for longer.
    pub(super) const DEFAULT: Self = Self {
        receive: Moderation {
            count: 32,
            period_us: 8,
        },
        send: Moderation {
            count: 32,
            period_us: 64,
        },
        adaptive: true,
    };
}

impl TryFrom<Coalescing> for ModerationConfig {
    type Error = Refusal;

    fn try_from(coalescing: Coalescing) -> Result<Self, Refusal> {
        let moderation = |delay: Delay| match (delay.frames.try_into(), delay.usecs.try_into()) {
            (Ok(count), Ok(period_us)) => Ok(Moderation { count, period_us }),
            _ => Err(Refusal::new(
                EINVAL,
                c"microseconds and frames go up to 65535",
            )),
        };
        Ok(Self {
            receive: moderation(coalescing.rx)?,
            send: moderation(coalescing.tx)?,
            adaptive: coalescing.adaptive_rx,
        })
    }
}

impl From<ModerationConfig> for Coalescing {
    fn from(config: ModerationConfig) -> Self {
        let delay = |moderation: Moderation| Delay {
            usecs: moderation.period_us.into(),
            frames: moderation.count.into(),
        };
        Self {
            rx: delay(config.receive),
            tx: delay(config.send),
            adaptive_rx: config.adaptive,
        }
    }
}

/// The two CQs of a channel.
#[pin_data]
pub(super) struct Cqs {
    pub(super) send: Cq,
    pub(super) receive: Cq,
    adaptive: AtomicFlag,
    /// Keeps a late adaptive step from undoing a fixed setting.
    #[pin]
    changing: Mutex<()>,
}

impl Cqs {
    /// Takes CQs that were created with `config`.
    pub(super) fn new(send: Cq, receive: Cq, config: &ModerationConfig) -> Result<Arc<Self>> {
        // The adaptive algorithm's periods are long, since it assumes that no lone frame waits.
        receive.start_period_at_event(config.adaptive)?;
        let cqs = pin_init!(Self {
            send,
            receive,
            adaptive: AtomicFlag::new(config.adaptive),
            changing <- new_mutex!(()),
        });
        Arc::pin_init(cqs, GFP_KERNEL)
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.adaptive.load(Relaxed)
    }

    pub(super) fn apply(&self, config: &ModerationConfig) -> Result {
        let _changing = self.changing.lock();
        self.adaptive.store(config.adaptive, Relaxed);
        self.send.moderate(config.send)?;
        self.receive.start_period_at_event(config.adaptive)?;
        self.receive.moderate(config.receive)
    }
}

/// Lets the adaptive algorithm steer a channel's receive CQ.
pub(super) struct Adaptive(pub(super) Arc<Cqs>);

impl Moderator for Adaptive {
    fn moderate(&self, period_us: u16, count: u16) {
        let _changing = self.0.changing.lock();
        if self.0.is_adaptive() {
            // After a failure the last setting stays, until the next step.
            let _ = self.0.receive.moderate(Moderation { count, period_us });
        }
    }
}
