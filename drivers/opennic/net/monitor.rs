// SPDX-License-Identifier: GPL-2.0

//! The task that watches a running port. The link has no interrupt, so it also runs at intervals.

use super::port::{Fault, Port, Running, State};
use crate::hw::{
    datapath, mac,
    qdma::Shared,
    steering::{steer_all, Steering},
    DISCARD_QUEUE,
};
use kernel::{prelude::*, sync::Arc, time::Delta};
use kext::binding::Registered;

const INTERVAL: Delta = Delta::from_millis(250);
const SAMPLE_INTERVAL: Delta = Delta::from_secs(1);
/// Keeps a lasting fault from taking all of a CPU, and of the log.
pub(super) const RECOVERY_INTERVAL: Delta = Delta::from_secs(1);

pub(super) fn attach(port: &Arc<Port>) -> Result<Registered> {
    let watched = port.clone();
    port.monitor.attach(&port.card.binding, move || {
        run(&watched, &mut watched.state.lock())
    })
}

fn run(port: &Port, state: &mut State) {
    if let Some(dev) = &state.short_of_memory {
        dev.schedule_work();
    }
    let Some(running) = &state.running else {
        return;
    };
    if port.fault().is_none() {
        if let Err(fault) = check(port, running, &state.steering) {
            port.report(fault);
        }
    }
    if port.fault().is_some() {
        if state
            .recovered_at
            .is_none_or(|at| at.elapsed() > RECOVERY_INTERVAL)
        {
            running.dev.schedule_work();
        }
    } else if running.sampled_at.elapsed() > SAMPLE_INTERVAL {
        port.sample_counters(state);
    }
    port.monitor.schedule_after(INTERVAL);
}

fn check(port: &Port, running: &Running, steering: &Steering) -> Result<(), Fault> {
    let (card, channels) = (&port.card, &running.channels);
    if !card.is_started() {
        return Err(if card.is_alive() {
            Fault::CardWasReset
        } else {
            Fault::Dead
        });
    }
    if port.build.keeps_bad_lengths && mac::has_dropped_bad_frame(card) {
        // The restart may have to wait, and every frame until then has a wrong length.
        steer_all(card, DISCARD_QUEUE);
        return Err(Fault::BadFrame);
    }
    for (queue, restart) in channels.queues.iter().zip(&channels.restarts) {
        if restart.is_pending() {
            datapath::restart_rx(queue, steering).map_err(|_| Fault::Queues)?;
            restart.finish();
        }
    }
    // This arms the queues that were restarted, and makes up for any interrupt that was lost.
    channels
        .triggers
        .iter()
        .for_each(|trigger| trigger.schedule());
    check_errors(port)?;
    update_carrier(port, running);
    Ok(())
}

fn check_errors(port: &Port) -> Result<(), Fault> {
    let shared = Shared::lock(&port.card);
    if shared.take_errors() {
        port.stats.qdma_errors.increment();
        return Err(Fault::Qdma);
    }
    if !shared.is_error_interrupt_armed() {
        shared.arm_error_interrupt();
    }
    Ok(())
}

fn update_carrier(port: &Port, Running { dev, .. }: &Running) {
    let was_up = dev.has_carrier();
    // A link that has dropped and come back is shown as down once.
    let is_up = match was_up {
        true => mac::has_stayed_up(&port.card),
        false => mac::is_up(&port.card),
    };
    if is_up != was_up {
        dev_info!(
            port.card.device(),
            "{}: link is {}\n",
            dev.name(),
            if is_up { "up" } else { "down" }
        );
        dev.set_carrier(is_up);
    }
}
