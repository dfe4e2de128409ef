// SPDX-License-Identifier: MIT
//! The requests that only the Coyote shell takes.

use std::time::Duration;

use scenic_card::{Time, MAX_FRAME};
use scenic_shell::{Bar, Bitstream, Status};

use super::{on_or_off, unknown, value};
use crate::device::Coyote;
use crate::pci::Bus;

pub const HELP: &str = "violations; excuse on|off; \
    reload fork|upstream [wide|narrow] [rdma=off|on|swapped] [scu=cured|original]; \
    design coyote|foreign|xdma|hung; forge BAR OFFSET VALUE; forge off; stall tx|rx on|off; \
    lie-length LENGTH [COUNT]; late-payload MICROSECONDS; short-tails on|off; \
    write-end length|packet; bad-fcs COUNT; inject COUNT LENGTH; evict COUNT; isolate MASK; \
    poke BAR OFFSET VALUE";

/// To everybody, from a local address, with the type that IEEE 802 keeps for experiments.
const INJECTED_HEADER: &[u8] = b"\xff\xff\xff\xff\xff\xff\x02\x00\x00\x00\x00\xfe\x88\xb5";
const LONGEST_CLAIM: u32 = (1 << 28) - 1;

pub fn execute(
    core: &mut Coyote,
    bus: &mut Bus,
    now: Time,
    words: &[&str],
) -> Result<String, String> {
    let fault_injection = &mut core.shell.fault_injection;
    match *words {
        ["accesses"] => return Ok(accesses(bus)),
        ["violations"] => return Ok(core.violations.to_string()),
        ["excuse", state @ ("on" | "off")] => core.violations.excused = state == "on",
        ["reload", layout, ref choices @ ..] => core.reload(bitstream(layout, choices)?),
        ["design", design] => fault_injection.design = value(design)?,
        ["forge", "off"] => fault_injection.forged.clear(),
        ["forge", bar, offset, word] => {
            fault_injection
                .forged
                .insert(register(bar, offset)?, number(word)?);
        }
        ["stall", "tx", state @ ("on" | "off")] => fault_injection.transmit_stalled = state == "on",
        ["stall", "rx", state @ ("on" | "off")] => fault_injection.receive_stalled = state == "on",
        ["lie-length", length] => {
            (fault_injection.false_length, fault_injection.lies_left) = (claim(length)?, 1)
        }
        ["lie-length", length, count] => {
            (fault_injection.false_length, fault_injection.lies_left) =
                (claim(length)?, value(count)?);
        }
        ["late-payload", microseconds] => {
            fault_injection.payload_delay =
                Duration::from_micros(value::<u32>(microseconds)?.into());
        }
        ["short-tails", state @ ("on" | "off")] => fault_injection.short_tails = state == "on",
        ["write-end", end] => fault_injection.write_end = value(end)?,
        ["bad-fcs", count] => fault_injection.bad_fcs_left = value(count)?,
        ["poke", bar, offset, word] => {
            let (bar, offset) = register(bar, offset)?;
            let bytes = number(word)?.to_le_bytes();
            core.write(bus, now, bar.index(), offset, &bytes[..bar.word_size()]);
        }
        ["inject", count, length] => core.receive_burst(bus, now, &frame(length)?, value(count)?),
        ["evict", count] => core.shell.evict(value(count)?),
        ["isolate", vfpgas] => core.shell.isolate(number(vfpgas)?),
        _ => return Err(unknown(words)),
    }
    Ok(String::new())
}

/// The shell's part of the reply to `status`.
pub fn status(core: &Coyote) -> String {
    let Status {
        bitstream,
        engines,
        has_ring,
        isolated,
        tlb_entries,
        waiting,
        counters,
    } = core.shell.status();
    format!(
        "layout={} form={} rdma={} scu={} engines={engines} ring={} isolated={isolated} \
         tlb-entries={tlb_entries} evictions={} page-faults={} commands={} waiting={waiting} \
         most-waiting={} commands-lost={} frames-written={} frames-discarded={} overwritten={} \
         violations={}",
        bitstream.layout,
        bitstream.form,
        bitstream.rdma,
        bitstream.scu,
        on_or_off(has_ring),
        counters.evictions,
        counters.page_faults,
        counters.commands,
        counters.most_waiting,
        counters.commands_lost,
        counters.frames_written,
        counters.frames_discarded,
        counters.overwritten,
        core.violations.count,
    )
}

fn accesses(bus: &Bus) -> String {
    let activity = &bus.activity;
    format!(
        "register-reads={} register-writes={} config-writes={}",
        activity.register_reads, activity.bar_writes, activity.config_writes,
    )
}

fn bitstream(layout: &str, choices: &[&str]) -> Result<Bitstream, String> {
    let mut bitstream = Bitstream {
        layout: value(layout)?,
        ..Bitstream::default()
    };
    for choice in choices {
        bitstream.choose(choice)?;
    }
    Ok(bitstream)
}

fn register(bar: &str, offset: &str) -> Result<(Bar, u64), String> {
    let bar = Bar::with_index(value(bar)?).ok_or("the BARs are 0, 2 and 4")?;
    let offset = number(offset)?;
    if offset >= bar.size().into() || offset % bar.word_size() as u64 != 0 {
        return Err(format!(
            "no register of BAR {} starts at {offset:#x}",
            bar.index()
        ));
    }
    Ok((bar, offset))
}

fn claim(length: &str) -> Result<u32, String> {
    let claim = u32::try_from(number(length)?).ok();
    claim
        .filter(|&claim| claim <= LONGEST_CLAIM)
        .ok_or(format!("a header holds lengths up to {LONGEST_CLAIM}"))
}

fn frame(length: &str) -> Result<Vec<u8>, String> {
    let (len, shortest) = (value(length)?, INJECTED_HEADER.len());
    if !(shortest..=MAX_FRAME).contains(&len) {
        return Err(format!("a frame has from {shortest} to {MAX_FRAME} bytes"));
    }
    let payload = (0..=u8::MAX).cycle();
    Ok(INJECTED_HEADER
        .iter()
        .copied()
        .chain(payload)
        .take(len)
        .collect())
}

fn number(word: &str) -> Result<u64, String> {
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).map_err(|why| format!("`{word}`: {why}")),
        None => value(word),
    }
}
