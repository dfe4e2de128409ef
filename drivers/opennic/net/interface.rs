// SPDX-License-Identifier: GPL-2.0

//! What the network stack asks of the interface, and starting and stopping it.

use super::{
    channel::{self, ChannelNapi, Handles},
    monitor::RECOVERY_INTERVAL,
    port::{Fault, Port, Running, State},
    tx::Sender,
};
use crate::hw::{datapath, mac::Mode, steering};
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
    time::Instant,
};
use kext::net::{
    ethtool::{link::Fec, queues::Rings, Ops},
    stats::{LinkStats, RxQueueStats, TxQueueStats},
    xdp::Program,
    Device, Driver, Interface, Locked, MacAddress, OpsLocked, Refusal,
};

pub(crate) struct Nic(pub(super) Arc<Port>);

impl Nic {
    /// Starts a port that is stopped. After a failure it stays so.
    pub(super) fn start(&self, dev: &OpsLocked<Self>, state: &mut State) -> Result {
        let port = &self.0;
        let mode = Mode {
            rs_fec: state.fec != Fec::Off,
            loopback: false,
        };
        port.clear_fault();
        datapath::start(&port.card, mode)?;
        state.counters.port_was_reset();
        let running = state.running.insert(Running {
            dev: ARef::<Device>::from(&***dev),
            channels: Handles::default(),
            sampled_at: Instant::now(),
        });
        let mut run = || {
            let (channels, handles) = channel::build(dev, dev.queues().try_into()?, state.rings)?;
            dev.restart_channels(channels, || self.switch(running, handles))
        };
        run().inspect_err(|_| self.halt(dev, state))?;
        state.steering.apply(&port.card);
        port.monitor.schedule();
        Ok(())
    }

    /// Stops the port, if it runs.
    pub(super) fn halt(&self, dev: &OpsLocked<Self>, state: &mut State) {
        let port = &self.0;
        port.sample_counters(state);
        state.short_of_memory = None;
        let Some(running) = state.running.take() else {
            return;
        };
        dev.set_carrier(false);
        dev.stop_channels_with(|| {
            let is_in_doubt = port.fault().is_some_and(Fault::needs_card_reset);
            datapath::stop(&port.card, &running.channels.queues, is_in_doubt);
        });
    }

    /// Changes the number and the size of the queues. Without the memory for that, nothing changes.
    pub(super) fn reconfigure(
        &self,
        dev: &Locked<Self>,
        state: &mut State,
        count: u8,
        rings: Rings,
    ) -> Result {
        let mut steering = state.steering.clone();
        if !dev.has_custom_rss_table() {
            steering.table = steering::even_table(count);
        }
        if let Some(running) = &mut state.running {
            let (channels, handles) = channel::build(dev, count, rings)?;
            dev.start_channels(channels, || self.switch(running, handles))?;
            steering.apply(&self.0.card);
        } else {
            dev.set_queues(count.into(), 0)?;
        }
        (state.steering, state.rings) = (steering, rings);
        Ok(())
    }

    /// Gives the hardware's queues to the channels of `next`.
    fn switch(&self, running: &mut Running, next: Handles) -> Result {
        let port = &self.0;
        let card = &port.card;
        let switched = datapath::stop_queues(card, &running.channels.queues)
            .and_then(|()| datapath::start_queues(card, &next.queues));
        if switched.is_err() {
            // The card may know the buffers of either set, and one of them is about to be freed.
            datapath::stop(card, &next.queues, true);
            port.report(Fault::Queues);
            return switched;
        }
        for (index, trigger) in (0..).zip(&next.triggers) {
            port.vectors.queue(index)?.route.set(trigger.clone());
        }
        running.channels = next;
        Ok(())
    }

    /// Runs `f` on the stopped port, and then starts it again if it ran.
    pub(super) fn while_stopped(
        &self,
        dev: &OpsLocked<Self>,
        f: impl FnOnce(&mut State) -> Result,
    ) -> Result {
        let state = &mut *self.0.state.lock();
        let should_run = state.running.is_some() || state.short_of_memory.is_some();
        self.halt(dev, state);
        let result = f(state);
        if should_run {
            self.start_again(dev, state)?;
        }
        result
    }

    /// Like [`Nic::start`], where no user waits for the result. A lack of memory is retried.
    fn start_again(&self, dev: &OpsLocked<Self>, state: &mut State) -> Result {
        let started = self.start(dev, state);
        match started {
            Ok(()) => {}
            Err(error) if error == ENOMEM => {
                state.short_of_memory = Some(ARef::<Device>::from(&***dev));
                self.0.monitor.schedule_after(RECOVERY_INTERVAL);
            }
            Err(error) => dev_err!(
                dev.parent(),
                "{}: cannot start the port again: {:?}. Take the interface down and up\n",
                dev.name(),
                error
            ),
        }
        started
    }
}

#[vtable]
impl Driver for Nic {
    type Transmitter = Sender;
    type Napi = ChannelNapi;

    const ETHTOOL: Ops<Self> = Ops::BASIC
        .with_diagnostics()
        .with_link()
        .with_queues()
        .with_rss();

    fn open(&self, dev: &Locked<Self>) -> Result {
        self.start(dev, &mut self.0.state.lock())
    }

    fn stop(&self, dev: &Locked<Self>) {
        self.halt(dev, &mut self.0.state.lock());
    }

    /// Recovers from a fault.
    fn work(&self, dev: &Locked<Self>) {
        let port = &self.0;
        if port.state.lock().short_of_memory.is_some() {
            // A failure is retried, or has been logged.
            let _ = self.while_stopped(dev, |_| Ok(()));
            return;
        }
        let Some(fault) = port.fault().filter(|_| port.state.lock().running.is_some()) else {
            return;
        };
        dev_err!(
            dev.parent(),
            "{}: restarting the port: {}\n",
            dev.name(),
            fault.describe()
        );
        // A failure has been logged.
        let _ = self.while_stopped(dev, |state| {
            state.recovered_at = Some(Instant::now());
            port.stats.recoveries.increment();
            port.stats.tx_timeouts.add(fault == Fault::TxTimeout);
            Ok(())
        });
    }

    /// The port receives every frame, whatever its address.
    fn set_address(&self, _dev: &Locked<Self>, _address: MacAddress) -> Result {
        Ok(())
    }

    /// The buffers are always laid out for XDP.
    fn set_xdp(&self, _dev: &OpsLocked<Self>, _program: Option<&Program>) -> Result<(), Refusal> {
        Ok(())
    }

    fn tx_timeout(&self, _dev: &Interface<Self>, _queue: u32) {
        self.0.report(Fault::TxTimeout);
    }

    fn link_stats(&self) -> LinkStats {
        self.0.stats.link()
    }

    fn rx_queue_stats(&self, queue: u32) -> RxQueueStats {
        self.0.stats.queue(queue).rx()
    }

    fn tx_queue_stats(&self, queue: u32) -> TxQueueStats {
        self.0.stats.queue(queue).tx()
    }
}
