// SPDX-License-Identifier: MIT
//! The requests that only the OpenNIC shell takes.

use std::time::Duration;

use scenic_card::{Time, MAX_FRAME};
use scenic_opennic::{Bar, Cable, FaultInjection, Lie, QdmaError, Shell};

use super::{on_or_off, unknown, value};
use crate::device::OpenNic;
use crate::pci::Bus;

pub const HELP: &str = "violations; excuse on|off; reload 1518|9600; design opennic|reconic; \
    forge BAR OFFSET VALUE; forge off; peer-fec on|off; align-time MILLISECONDS; bad-fcs COUNT; \
    fec-errors CORRECTED UNCORRECTED; inject COUNT LENGTH; overflow QUEUE; \
    error fetch|completion QUEUE; error length|ram; stall tx on|off; stall queue QUEUE; \
    hang commands|resets on|off; lie-length LENGTH [COUNT]; lie-index INDEX [COUNT]; \
    stale-lengths on|off; orphans on|off";

/// To everybody, from a local address, with the type that IEEE 802 keeps for experiments.
const INJECTED_HEADER: &[u8] = b"\xff\xff\xff\xff\xff\xff\x02\x00\x00\x00\x00\xfe\x88\xb5";

pub fn execute(core: &OpenNic, bus: &mut Bus, now: Time, words: &[&str]) -> Result<String, String> {
    match *words {
        ["accesses"] => return Ok(accesses(bus)),
        ["violations"] => return Ok(core.card().violations.to_string()),
        ["excuse", state @ ("on" | "off")] => core.card().violations.excused = state == "on",
        ["reload", max_frame] => core.reload(value(max_frame)?),
        _ => core.with(|shell, function| stage(shell, function, bus, now, words))?,
    }
    Ok(String::new())
}

/// The requests for one function or its port.
fn stage(
    shell: &mut Shell,
    function: usize,
    bus: &mut Bus,
    now: Time,
    words: &[&str],
) -> Result<(), String> {
    let mut fail = |error| {
        let injected = shell.inject(function, bus, now, error);
        injected.ok_or("the function has no such queue running")
    };
    match *words {
        ["overflow", queue] => fail(QdmaError::Overflow(value(queue)?))?,
        ["error", "fetch", queue] => fail(QdmaError::Fetch(value(queue)?))?,
        ["error", "completion", queue] => fail(QdmaError::Completion(value(queue)?))?,
        ["error", "length"] => fail(QdmaError::Length)?,
        ["error", "ram"] => fail(QdmaError::Ram)?,
        ["stall", "queue", queue] => fail(QdmaError::Stall(value(queue)?))?,
        ["peer-fec" | "align-time" | "bad-fcs", ..] => {
            shell.change_cable(function, now, |cable| change_cable(cable, words))?
        }
        ["fec-errors", corrected, uncorrected] => {
            shell.count_codewords(function, value(corrected)?, value(uncorrected)?)
        }
        ["inject", count, length] => {
            let frame = frame(length)?;
            for _ in 0..value::<u16>(count)? {
                shell.receive(function, now, &frame);
                shell.deliver(function, bus, now);
            }
        }
        _ => set_fault(&mut shell.fault_injection, words)?,
    }
    Ok(())
}

fn change_cable(cable: &mut Cable, words: &[&str]) -> Result<(), String> {
    match *words {
        ["peer-fec", state @ ("on" | "off")] => cable.peer_fec = state == "on",
        ["align-time", time] => {
            cable.align_time = Duration::from_millis(value::<u32>(time)?.into())
        }
        ["bad-fcs", count] => cable.bad_frames = value(count)?,
        _ => return Err(unknown(words)),
    }
    Ok(())
}

fn set_fault(faults: &mut FaultInjection, words: &[&str]) -> Result<(), String> {
    match *words {
        ["design", design] => faults.design = value(design)?,
        ["forge", "off"] => faults.forged.clear(),
        ["forge", bar, offset, word] => {
            faults.forged.insert(register(bar, offset)?, number(word)?);
        }
        ["stall", "tx", state @ ("on" | "off")] => faults.transmit_stalled = state == "on",
        ["hang", "commands", state @ ("on" | "off")] => faults.commands_hang = state == "on",
        ["hang", "resets", state @ ("on" | "off")] => faults.resets_hang = state == "on",
        ["lie-length", length] => faults.length = lie(length, "1")?,
        ["lie-length", length, count] => faults.length = lie(length, count)?,
        ["lie-index", index] => faults.consumer_index = lie(index, "1")?,
        ["lie-index", index, count] => faults.consumer_index = lie(index, count)?,
        ["stale-lengths", state @ ("on" | "off")] => faults.adapter_mended = state == "off",
        ["orphans", state @ ("on" | "off")] => faults.orphan_completions = state == "on",
        _ => return Err(unknown(words)),
    }
    Ok(())
}

/// The shell's part of the reply to `status`.
pub fn status(core: &OpenNic) -> String {
    let status = core.status();
    format!(
        "ports={} max-frame={} aligned={} fec={} loopback={} tx-queues={} rx-queues={} \
         tx-blocked={} rx-halted={} stale-lengths={} commands={} qdma-resets={} \
         frames-written={} frames-dropped={} overflows={} violations={}",
        status.bitstream.ports(),
        status.bitstream.max_frame,
        on_or_off(status.aligned),
        on_or_off(status.fec),
        on_or_off(status.loopback),
        status.transmit_queues,
        status.receive_queues,
        on_or_off(status.transmit_blocked),
        on_or_off(status.receive_halted),
        status.stale_lengths,
        status.counters.commands,
        status.counters.qdma_resets,
        status.counters.frames_written,
        status.counters.frames_dropped,
        status.counters.overflows,
        core.card().violations.count,
    )
}

fn accesses(bus: &Bus) -> String {
    let activity = &bus.activity;
    format!(
        "register-reads={} register-writes={} config-writes={}",
        activity.register_reads, activity.bar_writes, activity.config_writes,
    )
}

fn register(bar: &str, offset: &str) -> Result<(Bar, u64), String> {
    let bar = Bar::with_index(value(bar)?).ok_or("the BARs are 0 and 2")?;
    let offset = number(offset)?;
    if offset >= bar.size() || offset % 4 != 0 {
        let index = bar.index();
        return Err(format!("no register of BAR {index} starts at {offset:#x}"));
    }
    Ok((bar, offset.into()))
}

fn lie(word: &str, count: &str) -> Result<Lie, String> {
    Ok(Lie {
        value: (number(word)?.try_into()).map_err(|_| "the field has 16 bits")?,
        left: value(count)?,
    })
}

fn frame(length: &str) -> Result<Vec<u8>, String> {
    let (len, shortest) = (value(length)?, INJECTED_HEADER.len());
    if !(shortest..=MAX_FRAME).contains(&len) {
        return Err(format!("a frame has from {shortest} to {MAX_FRAME} bytes"));
    }
    let header = INJECTED_HEADER.iter().copied();
    Ok(header.chain((0..=u8::MAX).cycle()).take(len).collect())
}

fn number(word: &str) -> Result<u32, String> {
    match word.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).map_err(|why| format!("`{word}`: {why}")),
        None => value(word),
    }
}
