// SPDX-License-Identifier: MIT
//! The control socket. A request is one line, and so is its reply: `ok`, perhaps followed by
//! values, or `error:` and the reason.

mod coyote;
mod native;
mod opennic;
mod rtl;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::str::FromStr;
use std::thread;
use std::time::Duration;

use scenic_card::Time;
use scenic_switch::Request;

use crate::device::CardModel;
use crate::engine::Engine;
use crate::model::Model;
use crate::os;
use crate::wire::Fault;

const LONGEST_REQUEST: u64 = 1024;

const HELP: &str = "loss|duplicate|corrupt|reorder FRACTION; delay MICROSECONDS; faults; \
    load; switch help; and after an optional `card N`: status; accesses; link up|down; \
    dead on|off; drop-interrupts COUNT";

/// Serves any number of clients at once. Returns only if the socket fails.
pub fn serve(engine: &'static Engine, listener: UnixListener) -> io::Error {
    loop {
        let client = listener.accept().and_then(|(client, _)| {
            thread::Builder::new().spawn(move || {
                if let Err(error) = serve_connection(engine, &client) {
                    log::debug!("a control client has left: {error}");
                }
            })
        });
        if let Err(error) = client {
            return error;
        }
    }
}

fn serve_connection(engine: &Engine, mut client: &UnixStream) -> io::Result<()> {
    let mut requests = BufReader::new(client);
    loop {
        let mut line = Vec::new();
        let len = (&mut requests)
            .take(LONGEST_REQUEST)
            .read_until(b'\n', &mut line)?;
        if len == 0 {
            return Ok(());
        }
        if len as u64 == LONGEST_REQUEST && !line.ends_with(b"\n") {
            return writeln!(
                client,
                "error: a request has at most {LONGEST_REQUEST} bytes"
            );
        }
        let request = String::from_utf8_lossy(&line);
        let words: Vec<&str> = request.split_whitespace().collect();
        let reply = match engine.with_lock(|model, now| execute(model, now, &words)) {
            Ok(values) if values.is_empty() => "ok\n".into(),
            Ok(values) => format!("ok {values}\n"),
            Err(reason) => format!("error: {reason}\n"),
        };
        log::debug!("control: {}: {}", words.join(" "), reply.trim_end());
        engine.wake();
        client.write_all(reply.as_bytes())?;
    }
}

fn execute(model: &mut Model, now: Time, words: &[&str]) -> Result<String, String> {
    let fault_named = |name| Fault::ALL.into_iter().find(|fault| fault.name() == name);
    if let [name, share] = *words {
        if let Some(fault) = fault_named(name) {
            model.wire_config.faults.set(fault, value(share)?);
            return Ok(String::new());
        }
    }
    match *words {
        ["help"] => Ok(format!(
            "{HELP}; for a native card: {}; for the RTL: {}; for a Coyote shell: {}; \
             for an OpenNIC shell: {}",
            native::HELP,
            rtl::HELP,
            coyote::HELP,
            opennic::HELP
        )),
        ["faults"] => Ok(model.wire_config.faults.to_string()),
        ["delay", microseconds] => {
            model.wire_config.faults.delay =
                Duration::from_micros(value::<u32>(microseconds)?.into());
            Ok(String::new())
        }
        ["load"] => Ok(format!(
            "busy-us={} elapsed-us={}",
            os::processor_time().as_micros(),
            now.since(Time::default()).as_micros()
        )),
        ["switch", "help"] => Ok(format!("switch {}", Request::HELP)),
        ["switch", ref words @ ..] => match &mut model.fabric {
            Some(fabric) => fabric.execute(words),
            None => Err("there is no switch; see --switch".into()),
        },
        ["card", number, ref words @ ..] => execute_on_card(model, now, value(number)?, words),
        _ => execute_on_card(model, now, 0, words),
    }
}

fn execute_on_card(
    model: &mut Model,
    now: Time,
    number: usize,
    words: &[&str],
) -> Result<String, String> {
    let now = model.time(now);
    let Some(device) = model.devices.get_mut(number) else {
        return Err(format!("there is no card {number}"));
    };
    match *words {
        ["status"] => return Ok(status(model, number)),
        ["link", state @ ("up" | "down")] => model.set_unplugged(number, now, state == "down"),
        ["dead", state @ ("on" | "off")] => model.set_dead(number, state == "on"),
        ["drop-interrupts", count] => device.bus.interrupts_to_drop = value(count)?,
        _ => {
            return match &mut device.core {
                CardModel::Native(core) => native::execute(core, &mut device.bus, now, words),
                CardModel::Rtl(core) => rtl::execute(core, words),
                CardModel::Coyote(core) => coyote::execute(core, &mut device.bus, now, words),
                CardModel::OpenNic(core) => opennic::execute(core, &mut device.bus, now, words),
            };
        }
    }
    Ok(String::new())
}

fn status(model: &Model, number: usize) -> String {
    let (device, port) = (&model.devices[number], &model.ports[number]);
    let own = match &device.core {
        CardModel::Native(core) => format!("commands={}", core.fault_injection.commands()),
        CardModel::Rtl(core) => format!("cycles={}", core.card.cycles()),
        CardModel::Coyote(core) => coyote::status(core),
        CardModel::OpenNic(core) => opennic::status(core),
    };
    format!(
        "link={} dead={} bus-master={} resets={} {own} frames-sent={} interrupts={} dma-faults={}",
        if port.has_link() { "up" } else { "down" },
        on_or_off(device.is_dead()),
        on_or_off(device.bus.config.is_bus_master()),
        device.resets,
        port.outbound.arrived(),
        device.bus.activity.interrupts,
        device.bus.activity.dma_faults,
    )
}

fn unknown(words: &[&str]) -> String {
    format!("unknown request `{}`; try `help`", words.join(" "))
}

fn on_or_off(on: bool) -> &'static str {
    if on {
        "on"
    } else {
        "off"
    }
}

fn value<T: FromStr<Err: Display>>(word: &str) -> Result<T, String> {
    word.parse().map_err(|why| format!("`{word}`: {why}"))
}
