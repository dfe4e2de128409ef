// SPDX-License-Identifier: MIT

//! What a QP's requester and responder share.

use super::congestion::Congestion;
use super::context::Context;
use super::counters::Counters;
use super::offload::Offload;
use super::scheduling::SchedEntity;
use crate::env::Env;

pub struct Common {
    pub context: Context,
    pub congestion: Congestion,
    pub offload: Offload,
    pub counters: Counters,
    pub sched: SchedEntity,
}

impl Common {
    pub fn new(context: Context) -> Self {
        Self {
            sched: SchedEntity::new(context.number),
            context,
            congestion: Congestion::default(),
            offload: Offload::default(),
            counters: Counters::default(),
        }
    }

    pub fn wake(&mut self, env: &mut Env) {
        self.sched.enqueue(&mut env.shared.schedule);
    }
}
