// SPDX-License-Identifier: MIT

//! The card as its owner drives it.

mod registers;

use scenic_abi::eqe::EventKind;
use scenic_abi::registers::{Capabilities, Features};

use self::registers::Registers;
use crate::engine::Step;
use crate::env::{Env, Shared};
use crate::eth::Port;
use crate::ingress::Ingress;
use crate::link::Loopback;
use crate::qp::QpTable;
use crate::queue::Event;
use crate::{Host, Profile, Progress, Time, Wire};

/// What is burnt into one card.
#[derive(Clone, Debug)]
pub struct Config {
    /// The port's permanent Ethernet address.
    pub mac: [u8; 6],
}

/// One card.
pub struct Card {
    config: Config,
    profile: Profile,
    /// The capabilities from the next reset on.
    next_caps: Capabilities,
    registers: Registers,
    shared: Shared,
    qps: QpTable,
    port: Port,
    loopback: Loopback,
}

impl Card {
    /// A card of the full profile as it is after power-on, with its link down.
    pub fn new(config: Config) -> Self {
        Self::with_profile(config, Profile::Full)
    }

    /// The same for any profile.
    pub fn with_profile(config: Config, profile: Profile) -> Self {
        Self::with_caps(config, profile, profile.capabilities())
    }

    fn with_caps(config: Config, profile: Profile, caps: Capabilities) -> Self {
        Self {
            profile,
            next_caps: caps,
            registers: Registers::default(),
            shared: Shared::new(caps),
            qps: QpTable::new(&caps),
            port: Port::new(config.mac),
            loopback: Loopback::default(),
            config,
        }
    }

    /// Resets the card as FLR does (§2.2): it forgets every context, and touches no memory again.
    /// Its clock runs on.
    pub fn reset(&mut self) {
        let (link, clock) = (self.port.link(), self.shared.clock);
        *self = Self::with_caps(self.config.clone(), self.profile, self.next_caps);
        self.port.set_link(link);
        self.shared.clock = clock;
    }

    /// Stages a fault: the clock jumps by `offset_ns`, and from then on its oscillator is off by
    /// `drift_ppm`.
    pub fn skew_clock(&mut self, now: Time, offset_ns: i64, drift_ppm: i16) {
        self.shared.clock.step(now, offset_ns as u64);
        self.shared.clock.set_drift(now, drift_ppm);
    }

    /// The clock, in nanoseconds (§18).
    pub fn clock(&self, now: Time) -> u64 {
        self.shared.clock.at(now)
    }

    /// How many frames it has cut from larger packets since its last reset.
    pub fn segments_sent(&self) -> u64 {
        self.port.counters().tx_segments
    }

    /// A bit for each flow that such packets had since the last call. Flows can share a bit.
    pub fn take_segmented_flows(&mut self) -> u64 {
        self.port.take_segmented_flows()
    }

    /// From the next reset on, the card reports and enforces `size` for the capability `name` (§2.3).
    pub fn lower_limit(&mut self, name: &str, size: u32) -> Result<(), String> {
        let (next, own) = (&mut self.next_caps, self.profile.capabilities());
        let (limit, most) = match name {
            "doorbell_pages" => (&mut next.doorbell_pages, own.doorbell_pages),
            "cqs" => (&mut next.cqs, own.cqs),
            "qps" => (&mut next.qps, own.qps),
            "srqs" => (&mut next.srqs, own.srqs),
            "keys" => (&mut next.keys, own.keys),
            "translation_pages" => (&mut next.translation_pages, own.translation_pages),
            _ => {
                return Err(format!(
                    "`{name}` is none of doorbell_pages, cqs, qps, srqs, keys and translation_pages"
                ))
            }
        };
        if size > most {
            return Err(format!("`{name}` is {most} at most"));
        }
        *limit = size;
        Ok(())
    }

    /// From the next reset on, the card has its own limits again.
    pub fn restore_limits(&mut self) {
        self.next_caps = Capabilities {
            features: self.next_caps.features,
            ..self.profile.capabilities()
        };
    }

    /// From the next reset on, the card has only these of its profile's optional parts (§14).
    pub fn limit_features(&mut self, features: Features) {
        self.next_caps.features = Features(self.profile.capabilities().features.0 & features.0);
    }

    /// Stages a fault: until a reset or the next call, the host takes no frame of these priorities,
    /// where bit `n` stands for priority `n`. Their frames wait in the card's buffers (§11.3).
    pub fn stall_receive(&mut self, priorities: u8) {
        self.shared.buffers.stall(priorities);
    }

    /// Tells the card whether its cable has a live other end.
    pub fn set_link(&mut self, host: &mut dyn Host, up: bool) {
        if up != self.port.link() {
            self.port.set_link(up);
            self.shared.events.raise(
                host,
                Event {
                    kind: EventKind::LinkChange,
                    object: 0,
                    cookie: 0,
                },
            );
        }
    }

    /// Stages a fault: QP `number` never again sends anything. Tells whether there is such a QP.
    pub fn stall_qp(&mut self, number: u32) -> bool {
        self.qps
            .get_mut(number)
            .map(|qp| qp.sched().stalled = true)
            .is_some()
    }

    /// Stages a fault: unit `number` takes and gives nothing, until it is cleared or loaded or this
    /// is called again. Tells whether there is such a unit.
    pub fn stall_unit(&mut self, number: u32, is_stalled: bool) -> bool {
        let Shared {
            units, schedule, ..
        } = &mut self.shared;
        let unit = units.object(number);
        unit.map(|unit| unit.stall(schedule, is_stalled)).is_ok()
    }

    /// Whether the driver has said that this DMA address leads to a peer device (§7.5).
    pub fn is_peer(&self, address: u64) -> bool {
        self.shared.keys.peers.contain(address)
    }

    /// The offsets in BAR0 of the doorbells that would give a QP work, each with that QP's number.
    pub fn watched_doorbells(&self) -> impl Iterator<Item = (u64, u32)> + '_ {
        let words = self.shared.monitor.words();
        words.map(|(word, qp)| ((word * size_of::<u32>()) as u64, qp))
    }

    /// The most receive completions that the host has yet to consume on any channel.
    pub fn receive_backlog(&self, host: &dyn Host) -> u32 {
        let qps = self
            .port
            .channel_qps()
            .filter_map(|qp| self.qps.ethernet(qp));
        let cqs = qps.filter_map(|qp| self.shared.completions.table.get(qp.receive_cq()));
        cqs.map(|cq| cq.backlog(host)).max().unwrap_or(0)
    }

    /// Whether the driver is to write `WAKE` for a frame on an idle queue (§5.3).
    pub fn asks_for_wake(&self) -> bool {
        self.shared.has(Features::WAKE)
    }

    /// Takes one frame from the wire. Whatever it provokes is sent by the next [`Card::step`].
    pub fn receive(&mut self, host: &mut dyn Host, now: Time, frame: &[u8]) {
        let env = Env {
            host,
            now,
            shared: &mut self.shared,
        };
        let mut receivers = Ingress {
            qps: &mut self.qps,
            env,
        };
        if self.port.admit(frame, now) && !receivers.env.shared.buffers.intercept(frame) {
            receivers.dispatch(&mut self.port, frame);
        }
    }

    /// Polls doorbells, runs timers, transmits a bounded burst and raises interrupts.
    pub fn step(&mut self, host: &mut dyn Host, wire: &mut dyn Wire, now: Time) -> Progress {
        let env = Env {
            host,
            now,
            shared: &mut self.shared,
        };
        let step = Step {
            card: Ingress {
                qps: &mut self.qps,
                env,
            },
            port: &mut self.port,
            wire,
            loopback: &mut self.loopback,
            progress: Progress::default(),
        };
        step.run()
    }
}
