// SPDX-License-Identifier: MIT

//! A QP's state changes, its errors and the flushing of its queues (§8.1, §9.4).

use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::eqe::EventKind;

use super::error::QpError;
use super::Qp;
use crate::env::Env;
use crate::queue::Wq;

impl Qp {
    /// Enters `state`, and watches the doorbells that can give work in it.
    pub(super) fn set_state(&mut self, env: &mut Env, state: QpState) {
        self.common.context.state = state;
        let sends = matches!(state, QpState::Rts | QpState::Sqe | QpState::Err);
        let watched = [
            self.requester.queue().filter(|_| sends),
            self.responder
                .queue
                .ring()
                .filter(|_| state == QpState::Err),
        ];
        let doorbells = watched.into_iter().flatten().map(Wq::doorbell);
        env.shared
            .monitor
            .set(env.host, self.common.context.number, doorbells);
        if sends {
            self.common.wake(env);
        }
    }

    /// The CQs that it uses, once for each of its queues.
    pub(super) fn cqs(&self) -> impl Iterator<Item = u32> {
        let receives = self.responder.queue.ring().is_some() || self.common.context.srq().is_some();
        let send_cq = self
            .requester
            .queue()
            .is_some()
            .then_some(self.common.context.config.send_cq);
        send_cq
            .into_iter()
            .chain(receives.then_some(self.common.context.config.receive_cq))
    }

    /// Gives the value of `result`, or makes the state change that its error calls for.
    #[inline]
    pub(super) fn check<T>(&mut self, env: &mut Env, result: Result<T, QpError>) -> Option<T> {
        result.map_err(|error| self.handle_error(env, error)).ok()
    }

    #[cold]
    fn handle_error(&mut self, env: &mut Env, error: QpError) {
        match error {
            QpError::Send(status) => self.fail_send(env, status),
            QpError::Receive => self.enter_error(env),
            QpError::Async(event) => self.fail(env, event),
        }
    }

    /// Fails the oldest send, and with it the queue (§9.4).
    fn fail_send(&mut self, env: &mut Env, status: CompletionStatus) {
        self.requester.fail_send(env, &self.common.context, status);
        if self.common.context.kind == QpType::Rc {
            return self.enter_error(env);
        }
        self.requester.abandon(&mut env.shared.wqe_buffers);
        self.set_state(env, QpState::Sqe);
        self.flush(env);
    }

    /// Moves to ERR for a cause that no completion can tell.
    fn fail(&mut self, env: &mut Env, event: EventKind) {
        if self.common.context.state != QpState::Err {
            log::debug!("QP {} fails with {event:?}", self.common.context.number);
            self.common.context.raise(env, event);
            self.enter_error(env);
        }
    }

    pub(super) fn enter_error(&mut self, env: &mut Env) {
        if self.common.context.state == QpState::Err {
            return self.flush(env);
        }
        self.requester.abandon(&mut env.shared.wqe_buffers);
        self.responder.stop();
        self.common
            .congestion
            .flow
            .restart(&env.shared.congestion, env.now);
        // Flushing must not wait behind QPs that wait for the wire.
        self.common.sched.unschedule(&mut env.shared.schedule);
        self.common.offload.end_stream(env);
        self.set_state(env, QpState::Err);
        self.responder
            .queue
            .flush_current(env, &self.common.context);
        self.flush(env);
        if self.common.context.srq().is_some() {
            self.common.context.raise(env, EventKind::QpLastWqe);
        }
    }

    /// Flushes what has been posted to the queues that the state has stopped.
    pub(super) fn flush(&mut self, env: &mut Env) {
        let context = &self.common.context;
        if self.requester.flush(env, context).is_err() {
            return self.fail(env, EventKind::QpFatal);
        }
        if context.state == QpState::Err {
            self.responder.queue.flush(env, context);
        }
    }

    /// Moves to ERR if one of its CQs, or its SRQ, has failed.
    pub fn check_queues(&mut self, env: &mut Env) {
        let shared = &*env.shared;
        let cq_failed = self
            .cqs()
            .filter_map(|cq| shared.completions.table.get(cq))
            .any(|cq| cq.failed);
        let srq_failed = self
            .common
            .context
            .srq()
            .and_then(|srq| shared.srqs.table.get(srq))
            .is_some_and(|srq| srq.failed);
        if (cq_failed || srq_failed) && self.common.context.state != QpState::Reset {
            self.fail(env, EventKind::QpFatal);
            self.reschedule(env);
        }
    }
}
