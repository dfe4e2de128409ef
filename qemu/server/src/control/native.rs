// SPDX-License-Identifier: MIT
//! The requests that only the native card takes.

use std::num::NonZeroU64;

use scenic_abi::command::Status;
use scenic_abi::registers::{Features, Version};
use scenic_card::Time;
use scenic_switch::file::priority_set;

use super::{on_or_off, unknown, value};
use crate::device::Native;
use crate::pci::{Bus, Falsification, SlowDevices};

pub const HELP: &str = "stall on|off; stall qp NUMBER; stall priority N|off; stall scu N on|off; \
    garble cqe|eqe COUNT; falsify [COUNT [qp NUMBER] [sends|receives] FIELD=|+|-VALUE...]; \
    fail-command N; hang-command N; version MAJOR MINOR; version own; features MASK|own; \
    limit NAME SIZE; limit own; slow [READS]; slow-device [ADDRESS...|off]; peer ADDRESS; \
    hints [clear]; clock [OFFSET_NS DRIFT_PPM]";

pub fn execute(
    core: &mut Native,
    bus: &mut Bus,
    now: Time,
    words: &[&str],
) -> Result<String, String> {
    match *words {
        ["accesses"] => return Ok(accesses(bus)),
        ["clock"] => return Ok(format!("ns={} model-ns={}", core.card.clock(now), now.0)),
        ["clock", offset, drift] => core.card.skew_clock(now, value(offset)?, value(drift)?),
        ["hints"] => return Ok(hints(bus)),
        ["hints", "clear"] => {
            bus.activity.last_hint = None;
            bus.activity.hinted_writes.clear();
        }
        ["stall", state @ ("on" | "off")] => core.fault_injection.stalled = state == "on",
        ["stall", "qp", qp] => {
            if !core.card.stall_qp(value(qp)?) {
                return Err(format!("there is no QP {qp}"));
            }
        }
        ["stall", "scu", unit, state @ ("on" | "off")] => {
            if !core.card.stall_unit(value(unit)?, state == "on") {
                return Err(format!("there is no SCU {unit}"));
            }
        }
        ["stall", "priority", "off"] => core.card.stall_receive(0),
        ["stall", "priority", priority] => {
            core.card.stall_receive(priority_set(&[value(priority)?]))
        }
        ["features", "own"] => core.limit_features(bus, Features::ALL),
        ["features", mask] => core.limit_features(bus, Features(value(mask)?)),
        ["limit", "own"] => core.card.restore_limits(),
        ["limit", name, size] => core.card.lower_limit(name, value(size)?)?,
        ["peer", address] => return Ok(on_or_off(core.card.is_peer(value(address)?)).into()),
        ["slow"] => return Ok(format!("stale-reads={}", core.late_writes.stale_reads)),
        ["slow", reads] => core.late_writes.reads = value(reads)?,
        ["slow-device"] => {
            let slow = &bus.slow_devices;
            return Ok(format!("held={} delayed={}", slow.held(), slow.delayed()));
        }
        ["slow-device", "off"] => bus.slow_devices = SlowDevices::default(),
        ["slow-device", ref pages @ ..] => {
            let pages: Result<Vec<u64>, _> = pages.iter().map(|page| value(page)).collect();
            bus.slow_devices.add(pages?);
        }
        ["garble", "cqe", count] => bus.completions_to_garble = value(count)?,
        ["garble", "eqe", count] => bus.events_to_garble = value(count)?,
        ["falsify"] => return Ok(format!("left={}", bus.falsification.left)),
        ["falsify", count, ref words @ ..] => {
            bus.falsification = Falsification::parse(count, words)?;
        }
        ["fail-command", nth] => trap_command(core, nth, Status::Internal)?,
        ["hang-command", nth] => trap_command(core, nth, Status::Running)?,
        ["version", "own"] => core.fault_injection.version = None,
        ["version", major, minor] => {
            let (major, minor) = (value(major)?, value(minor)?);
            core.fault_injection.version = Some(Version { major, minor });
        }
        _ => return Err(unknown(words)),
    }
    Ok(String::new())
}

fn trap_command(core: &mut Native, nth: &str, status: Status) -> Result<(), String> {
    core.fault_injection
        .trap_command(NonZeroU64::new(value(nth)?), status);
    Ok(())
}

fn accesses(bus: &Bus) -> String {
    let activity = &bus.activity;
    format!(
        "register-reads={} doorbell-reads={} doorbell-writes={} send-doorbells={}",
        activity.register_reads,
        activity.doorbell_reads,
        activity.doorbell_writes,
        activity.send_doorbells,
    )
}

fn hints(bus: &Bus) -> String {
    let activity = &bus.activity;
    let last = activity
        .last_hint
        .map_or("none".into(), |tag| tag.to_string());
    let tph = on_or_off(bus.config.steering_tags_enabled());
    let counts = activity.hinted_writes.iter();
    counts.fold(format!("last={last} tph={tph}"), |line, (tag, count)| {
        format!("{line} tag-{tag}={count}")
    })
}
