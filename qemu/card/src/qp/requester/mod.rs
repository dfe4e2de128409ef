// SPDX-License-Identifier: MIT

//! The requester: the half of a QP that executes its send queue (§8.3, §9.2).

mod ethernet;
mod offload;
mod response;
mod transmit;
mod window;

use scenic_abi::command::qp::QpState;
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::eqe::EventKind;

use self::window::Window;
use super::context::{status_cqe, Context};
use super::reorder::ReorderBuffer;
use crate::env::Env;
use crate::queue::{BufferPool, QueueError, Wq};
use crate::roce::Psn;
use crate::Time;

pub struct Requester {
    queue: Option<Wq>,
    window: Window,
    /// Whether an event is wanted once the send queue has drained.
    pub notify_drained: bool,
    /// The length of the Ethernet frame whose WQE completes once it has left.
    departing: Option<u32>,
}

impl Requester {
    pub fn new(queue: Option<Wq>) -> Self {
        Self {
            queue,
            window: Window::default(),
            notify_drained: false,
            departing: None,
        }
    }

    pub fn queue(&self) -> Option<&Wq> {
        self.queue.as_ref()
    }

    pub fn restart_queue(&mut self, env: &Env) {
        self.queue
            .iter_mut()
            .for_each(|ring| ring.restart(env.host));
    }

    /// Enters RESET, but for the queue.
    pub fn reset(&mut self) {
        *self = Self::new(self.queue.take());
    }

    pub fn set_psn(&mut self, psn: Psn) {
        self.window = Window::starting_at(psn);
    }

    /// The first PSN of the next request to begin.
    pub fn next_psn(&self) -> Psn {
        self.window.next_psn()
    }

    /// The oldest PSN that is not acknowledged.
    pub fn unacked(&self) -> Psn {
        self.window.unacked
    }

    pub fn is_drained(&self) -> bool {
        self.window.is_drained()
    }

    /// When the transport timer or the RNR timer expires.
    pub fn deadline(&self) -> Option<Time> {
        self.window.deadline
    }

    pub fn reorder_deadline(&self) -> Option<Time> {
        self.window.reorder.deadline
    }

    pub fn clear_reorder_buffer(&mut self) {
        self.window.reorder = ReorderBuffer::default();
    }

    /// Raises the event that SQD has asked for, once the send queue has drained.
    #[inline]
    pub fn report_drained(&mut self, env: &mut Env, context: &Context) {
        if self.notify_drained && context.state == QpState::Sqd && self.is_drained() {
            self.notify_drained = false;
            context.raise(env, EventKind::QpDrained);
        }
    }

    /// Forgets the requests that have begun, which are then to be flushed.
    pub fn abandon(&mut self, wqe_buffers: &mut BufferPool) {
        self.window.abandon(wqe_buffers);
        self.departing = None;
    }

    /// Finishes the oldest send, with a completion if it is `signaled` or has failed.
    fn finish_send(&mut self, env: &mut Env, context: &Context, entry: Cqe, signaled: bool) {
        let Some(index) = self.queue.as_mut().map(Wq::finish) else {
            return;
        };
        if signaled || entry.status != CompletionStatus::Success.raw() {
            // A CQ that fails takes its QPs with it.
            let _ = context.complete(env, context.config.send_cq, Cqe { index, ..entry });
        }
    }

    /// Completes the oldest send in error.
    pub fn fail_send(&mut self, env: &mut Env, context: &Context, status: CompletionStatus) {
        self.finish_send(env, context, status_cqe(CompletionKind::Send, status), true);
    }

    /// Flushes the posted sends. In SQE, an impossible doorbell is an error of its own.
    pub fn flush(&mut self, env: &mut Env, context: &Context) -> Result<(), QueueError> {
        let posted = self.queue.as_mut().map(|ring| ring.refresh(env.host));
        if matches!(posted, Some(Err(QueueError))) && context.state == QpState::Sqe {
            return Err(QueueError);
        }
        while context.may_flush(env, &self.queue, context.config.send_cq) {
            self.fail_send(env, context, CompletionStatus::Flushed);
        }
        Ok(())
    }
}
