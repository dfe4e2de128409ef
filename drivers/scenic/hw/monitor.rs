// SPDX-License-Identifier: GPL-2.0

//! Watching the card from process context, and telling its users of link changes and of its death.

use super::{identity::is_ready, Card};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Full},
        Arc,
    },
    time::Delta,
};
use kext::{
    sync::{new_spinlock_irq, SpinLockIrq},
    trace,
    work::{new_work, Work},
};

/// How often the card is asked whether it is still there. A dead one raises no interrupt.
const WATCH_INTERVAL: Delta = Delta::from_secs(1);

/// A user of the card. The methods run in process context, one at a time, and may take RTNL.
pub(crate) trait Listener: Send + Sync {
    /// The link may have gone up or down.
    fn link_changed(&self) {}

    /// The card says that it is alive. This is the time to see whether it has done what it owes.
    fn watch(&self) {}

    /// The card is dead. Its DMA has stopped, and it will complete nothing more.
    fn died(&self) {}
}

/// Keeps a [`Listener`] informed. Dropping it waits for a running call, so do not hold a lock
/// that any listener takes, such as RTNL.
pub(crate) struct Subscription {
    card: Arc<Card>,
    listener: Arc<dyn Listener>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut listeners = self.card.listeners.lock();
        listeners
            .all
            .retain(|other| !Arc::ptr_eq(other, &self.listener));
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    all: KVec<Arc<dyn Listener>>,
    /// Whether they know that the card is dead.
    pub(super) failure_notified: bool,
}

/// What any context can ask of process context.
#[pin_data]
pub(super) struct DeferredWork {
    /// Runs [`Card::monitor`].
    pub(super) monitor: Work,
    /// Triggered when a vector has moved to another CPU.
    pub(super) moved: Work,
    /// Triggered when the card has failed, and when it has started again.
    pub(super) health: Work,
    link_changed: AtomicFlag,
    /// The first thing that went wrong since the card started.
    #[pin]
    pub(super) fault: SpinLockIrq<Option<&'static CStr>>,
}

impl DeferredWork {
    pub(super) fn new() -> Result<Arc<Self>> {
        let deferred = try_pin_init!(Self {
            monitor: new_work!()?,
            moved: new_work!()?,
            health: new_work!()?,
            link_changed: AtomicFlag::new(false),
            fault <- new_spinlock_irq!(None),
        });
        Arc::pin_init(deferred, GFP_KERNEL)
    }

    pub(super) fn link_changed(&self) {
        self.link_changed.xchg(true, Full);
        self.monitor.schedule();
    }

    pub(super) fn fault(&self, what: &'static CStr) {
        self.fault.lock().get_or_insert(what);
        self.monitor.schedule();
    }
}

impl Card {
    /// Tells `listener` of what happens from now on.
    pub(crate) fn listen(self: &Arc<Self>, listener: Arc<dyn Listener>) -> Result<Subscription> {
        self.listeners
            .lock()
            .all
            .push(listener.clone(), GFP_KERNEL)?;
        Ok(Subscription {
            card: self.clone(),
            listener,
        })
    }

    /// Has the card declared dead and reset, because of `what` it did. Works in any context.
    pub(crate) fn report_fault(&self, what: &'static CStr) {
        self.deferred.fault(what);
    }

    /// Why the card died, unless it is alive or was stopped on purpose.
    pub(crate) fn fault(&self) -> Option<&'static CStr> {
        self.deferred.fault.lock().filter(|_| self.is_dead())
    }

    /// Declares the card dead, because of `what` it did. Its DMA has stopped on return.
    pub(super) fn fail(&self, what: &'static CStr) {
        if self.stop() {
            dev_err!(self.device(), "the card has failed: {}\n", what);
            trace::reset(self.device(), fmt!("failed: {}", what));
            self.deferred.fault(what);
        }
    }

    /// One round of watching.
    pub(super) fn monitor(&self) {
        self.check();
        if self.is_dead() {
            self.notify_failure();
            self.deferred.health.schedule();
            return;
        }
        for vector in self.vectors() {
            vector.follow_affinity();
            if vector.recover_lost_interrupt() {
                dev_warn!(
                    self.device(),
                    "vector {} lost an interrupt\n",
                    vector.index()
                );
            }
        }
        self.watch_peers();
        let link_changed = self.deferred.link_changed.xchg(false, Full);
        for listener in &self.listeners.lock().all {
            if link_changed {
                listener.link_changed();
            }
            listener.watch();
        }
        self.deferred.monitor.schedule_after(WATCH_INTERVAL);
    }

    fn check(&self) {
        // The mailbox keeps a reset from being mistaken for a failure.
        let _mailbox = self.mailbox.lock();
        let reported = *self.deferred.fault.lock();
        match reported {
            _ if self.is_dead() => {}
            Some(what) => self.fail(what),
            None if !is_ready(&self.registers) => self.fail(c"it is no longer ready"),
            None => {}
        }
    }

    /// Tells the listeners, once, if the card is dead.
    pub(super) fn notify_failure(&self) {
        let mut listeners = self.listeners.lock();
        if self.is_dead() && !core::mem::replace(&mut listeners.failure_notified, true) {
            for listener in &listeners.all {
                listener.died();
            }
            trace::reset(self.device(), fmt!("flushed"));
        }
    }
}
