// SPDX-License-Identifier: GPL-2.0

//! Starting and stopping a port and its queues.
//!
//! The function masters the bus only between [`start`] and [`stop`].

use super::{
    mac::{self, Mode},
    qdma::Shared,
    queue::{self, Queue},
    steering::{self, Steering},
    wait, Card, DISCARD_QUEUE,
};
use kernel::{prelude::*, sync::Arc, time::Delta};
use scenic_abi::{
    mmio::{Reader, Writer},
    opennic::{
        context::{self, Kind, Operation},
        shell::{self, QueueRange},
    },
};

const DRAIN_INTERVAL: Delta = Delta::from_micros(100);
const DRAIN_TIMEOUT: Delta = Delta::from_secs(1);

/// Disables every queue that an earlier driver may have left, unless the other port is running.
pub(crate) fn clear_stale_queues(card: &Card) -> Result {
    let shared = Shared::lock(card);
    if card.is_other_port_started() {
        return Ok(());
    }
    shared.disable(0..u16::MAX)?;
    // A port without a range sends its frames there.
    queue::clear_rx(&shared, 0)
}

/// Starts the port from any state, with no queue. After a failure it is stopped.
pub(crate) fn start(card: &Card, mode: Mode) -> Result {
    if !card.is_alive() {
        dev_err!(
            card.device(),
            "the card is dead, or has another bitstream\n"
        );
        return Err(ENODEV);
    }
    mac::disable(card);
    steering::wait_for_frames_in_flight(card);
    mac::reset(card)?;

    let shared = Shared::lock(card);
    shared.configure()?;
    // After a crash the port was never stopped, and QDMA may still hold its descriptors.
    let was_left_running = card.shell.read(card.port.function(shell::QUEUES)).count() != 0;
    if shared.take_errors() || was_left_running {
        shared.reset_card()?;
        shared.configure()?;
    }
    let range = card.queue_range();
    shared.disable(range.first()..range.first() + range.count())?;
    let map = context::function_map(range.first(), range.count());
    shared.write(Kind::FunctionMap, card.port.number().into(), map)?;
    queue::clear_rx(&shared, card.queue(DISCARD_QUEUE))?;
    steering::steer_all(card, DISCARD_QUEUE);
    card.binding.start_dma()?;
    card.shell.write(card.port.function(shell::QUEUES), range);
    mac::enable(card, mode);
    Ok(())
}

/// Starts `queues`, to which no frame is steered yet. After a failure they must still be stopped.
pub(crate) fn start_queues(card: &Card, queues: &[Arc<Queue>]) -> Result {
    let shared = Shared::lock(card);
    queues.iter().try_for_each(|queue| {
        queue.start_tx(&shared)?;
        queue.start_rx(&shared)
    })
}

/// Discards all further frames, waits for those being sent, and takes the rings from the card. After
/// a failure the card may still use their memory, until [`stop`].
pub(crate) fn stop_queues(card: &Card, queues: &[Arc<Queue>]) -> Result {
    steering::steer_all(card, DISCARD_QUEUE);
    let have_sent_all = || {
        // A reset by the other port has ended the transfers, and a dead card will not.
        if !card.is_started() {
            return Err(ENODEV);
        }
        queues
            .iter()
            .try_fold(true, |all, queue| Ok(all && queue.has_sent_all()?))
    };
    let drained = wait::poll(have_sent_all, |&all| all, DRAIN_INTERVAL, DRAIN_TIMEOUT);
    let shared = Shared::lock(card);
    for queue in queues {
        queue.stop_tx(&shared)?;
        queue.stop_rx(&shared)?;
    }
    steering::wait_for_frames_in_flight(card);
    drained.map(drop)
}

/// Sets up the receive side of `queue` anew, as [`Queue::start_rx`] describes.
pub(crate) fn restart_rx(queue: &Queue, steering: &Steering) -> Result {
    steering.without(&queue.card, queue.index, || {
        let shared = Shared::lock(&queue.card);
        queue.stop_rx(&shared)?;
        queue.start_rx(&shared)
    })
}

/// Stops the port, whatever its state, so that the memory of `queues` may be freed.
///
/// The whole card is reset if QDMA `is_in_doubt`, has errors or does not let go of the queues. Nothing less
/// makes it forget the descriptors that it has fetched.
pub(crate) fn stop(card: &Card, queues: &[Arc<Queue>], is_in_doubt: bool) {
    let is_stuck = stop_queues(card, queues).is_err();
    let shared = Shared::lock(card);
    mac::disable(card);
    steering::wait_for_frames_in_flight(card);
    shared.release_error_interrupt();
    card.binding.stop_dma();
    if card.is_started() && (shared.take_errors() || is_stuck || is_in_doubt) {
        // A failure has been logged, and the next start meets it again.
        let _ = shared.reset_card();
    }
    card.shell
        .write(card.port.function(shell::QUEUES), QueueRange::default());
    // Without bus mastering, a function map that stays does no harm.
    let _ = shared.command(
        Operation::Invalidate,
        Kind::FunctionMap,
        card.port.number().into(),
    );
}
