// SPDX-License-Identifier: GPL-2.0

//! `ethtool -t`. A test that fails says why in the kernel's log.

use super::{interface::Nic, port::Port};
use crate::hw::{
    datapath, errors,
    loopback::{wait_for, Loopback, ALWAYS_ACCEPTED, BURST, SHORTEST},
    mac::Mode,
    qdma::Shared,
};
use kernel::prelude::*;
use kext::{
    error::{ENETDOWN, ENOLINK},
    net::{ethtool::diagnostics::Test, OpsLocked},
};

/// Every length up to this is tried.
const DENSE_LENGTHS: u16 = 1536;
/// The step between longer ones. It is odd, so they end at every place in the shell's 64-byte words.
const JUMBO_STEP: usize = 31;

pub(super) const TESTS: &[Test<Nic>] = &[
    Test {
        name: c"Registers (on/offline)",
        offline: false,
        run: registers,
    },
    Test {
        name: c"Link (on/offline)",
        offline: false,
        run: link,
    },
    Test {
        name: c"Reset (offline)",
        offline: true,
        run: |dev| offline(dev, reset),
    },
    Test {
        name: c"Loopback (offline)",
        offline: true,
        run: |dev| offline(dev, loopback),
    },
    Test {
        name: c"Interrupts (offline)",
        offline: true,
        run: |dev| offline(dev, interrupts),
    },
    Test {
        name: c"Overflow (offline)",
        offline: true,
        run: |dev| offline(dev, overflow),
    },
];

fn offline(dev: &OpsLocked<Nic>, test: fn(&Port) -> Result) -> Result {
    dev.driver().while_stopped(dev, |_| test(&dev.driver().0))
}

fn registers(dev: &OpsLocked<Nic>) -> Result {
    let card = &dev.driver().0.card;
    if !card.is_alive() || !card.port.exists(&card.shell) {
        dev_err!(
            card.device(),
            "self-test: the card is dead, or has another bitstream\n"
        );
        return Err(ENODEV);
    }
    Ok(())
}

fn link(dev: &OpsLocked<Nic>) -> Result {
    let (error, cause) = match (dev.has_carrier(), dev.is_running()) {
        (true, _) => return Ok(()),
        (false, true) => (
            ENOLINK,
            "no link. Check the cable, and that both ends have the same FEC",
        ),
        (false, false) => (ENETDOWN, "the interface is down"),
    };
    dev_err!(dev.parent(), "self-test: {}\n", cause);
    Err(error)
}

/// Starting the port resets it. The whole card is reset too, unless its other port is in use.
fn reset(port: &Port) -> Result {
    let card = &port.card;
    datapath::start(
        card,
        Mode {
            rs_fec: true,
            loopback: true,
        },
    )?;
    let shared = Shared::lock(card);
    let outcome = match card.is_other_port_started() {
        true => Ok(()),
        false => shared.reset_card().and_then(|()| match card.is_started() {
            true => {
                dev_err!(
                    card.device(),
                    "self-test: the shell keeps its settings through a reset\n"
                );
                Err(EIO)
            }
            false => Ok(()),
        }),
    };
    drop(shared);
    datapath::stop(card, &[], false);
    outcome.and_then(|()| Loopback::start(card, 0)?.exchange(&[ALWAYS_ACCEPTED]))
}

/// Sends long and short frames in turn, back to back.
fn loopback(port: &Port) -> Result {
    let mut loopback = Loopback::start(&port.card, 0)?;
    let longest = port.build.longest_frame;
    let dense = SHORTEST..longest.min(DENSE_LENGTHS);
    let sparse = (DENSE_LENGTHS..longest).step_by(JUMBO_STEP);
    let mut lengths = Iterator::chain(Iterator::chain(dense, sparse), [longest]);
    loop {
        let (mut burst, mut count) = ([0; BURST], 0);
        for (place, is_long) in burst.iter_mut().zip([true, false].into_iter().cycle()) {
            let next = if is_long {
                lengths.next_back()
            } else {
                lengths.next()
            };
            let Some(length) = next else { break };
            *place = length;
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        loopback.exchange(&burst[..count])?;
    }
}

/// Runs `cause`, and waits for the interrupt of `vector` that it must bring.
fn expect_interrupt(port: &Port, vector: u16, cause: impl FnOnce() -> Result) -> Result {
    let before = port.vectors.interrupts(vector);
    cause()?;
    let has_come = || Ok((port.vectors.interrupts(vector) != before).then_some(()));
    wait_for(&port.card, "an interrupt does not come", has_come).inspect_err(|_| {
        dev_err!(
            port.card.device(),
            "self-test: that was vector {}\n",
            vector
        )
    })
}

/// Tries the vector of each queue.
fn interrupts(port: &Port) -> Result {
    (0..port.vectors.queues()).try_for_each(|index| {
        let mut loopback = Loopback::start(&port.card, index)?;
        expect_interrupt(port, loopback.queue().vector(), || {
            loopback.release(true);
            loopback.send(&[ALWAYS_ACCEPTED])
        })
    })
}

/// Tries what happens when the host falls behind: the error interrupt, and the queue's restart.
fn overflow(port: &Port) -> Result {
    let mut loopback = Loopback::start(&port.card, 0)?;
    expect_interrupt(port, errors::VECTOR, || {
        let shared = Shared::lock(&port.card);
        if shared.take_errors() {
            return shared.reset_card().and(Err(EIO));
        }
        shared.arm_error_interrupt();
        drop(shared);
        loopback.overflow()
    })?;
    loopback.exchange(&[port.build.longest_frame, ALWAYS_ACCEPTED])
}
