// SPDX-License-Identifier: MIT

//! Commands (§3).

use scenic_abi::command::dcb::SetDcb as Dcb;
use scenic_abi::command::ethernet::HashFields;
use scenic_abi::command::{clock, compute, ethernet, key, qp, queue, Command, Opcode, Status};
use scenic_abi::registers::Features;
use scenic_abi::{Layout, PAGE_SIZE};

use crate::compute::Image;
use crate::env::{Env, Shared};
use crate::eth::Port;
use crate::limits::require;
use crate::memory::{decode_hint, PeerRanges};
use crate::qp::QpTable;
use crate::queue::PushSlot;

/// A command that has been started.
pub struct CommandContext<'a> {
    pub env: Env<'a>,
    pub qps: &'a mut QpTable,
    pub port: &'a mut Port,
    pub mailbox: Mailbox,
    pub object: u32,
}

/// The DMA address of the mailbox.
#[derive(Clone, Copy)]
pub struct Mailbox(pub u64);

impl Mailbox {
    fn is_set(self) -> bool {
        self.0 != 0 && self.0 % PAGE_SIZE as u64 == 0
    }

    fn read<C: Command>(self, env: &mut Env) -> Result<C, Status> {
        let mut body = C::new_zeroed();
        env.host.read(self.0, body.as_mut_bytes())?;
        Ok(body)
    }

    fn reply(self, env: &mut Env, reply: impl Layout) -> Result<(), Status> {
        Ok(env.host.write(self.0, reply.as_bytes(), None)?)
    }
}

impl CommandContext<'_> {
    pub fn run(&mut self, opcode: Opcode) -> Result<(), Status> {
        use Opcode::*;
        if !self.mailbox.is_set() {
            return Err(Status::BadAddress);
        }
        let outcome = match opcode {
            _ if !opcode.is_offered(&self.env.shared.caps) => Err(Status::BadOpcode),
            Nop
            | SetPort
            | SetChannels
            | SetAddressFilter
            | SetVlanFilter
            | QueryPortCounters
            | QueryRdmaCounters
            | QueryCongestionCounters
            | SetDcb
            | SetCongestion
            | WritePolicy
            | LoadPolicy
            | WarmRegion
            | SetPeerRanges
            | QueryAccessCounters
            | SetReceive
            | SetClock
            | StepClock
            | TuneClock
                if self.object != 0 =>
            {
                Err(Status::BadObject)
            }
            Nop => Ok(()),
            QueryPortCounters => {
                let mut counters = self.port.counters();
                counters.rx_no_buffer += self.env.shared.buffers.drops();
                self.mailbox.reply(&mut self.env, counters)
            }
            QueryRdmaCounters => {
                let counters = self.env.shared.counters;
                self.mailbox.reply(&mut self.env, counters)
            }
            CreateQp | ModifyQp | QueryQp | DestroyQp | HintQp | AttachMulticast
            | DetachMulticast | ShapeQp | QueryQpFlow | AttachUnits | QueryQpUnit | CountQp
            | AttachPayloadRing => self.on_qp(opcode),
            LoadUnit | QueryUnit | ClearUnit | WriteUnit | ReadUnit => self.on_unit(opcode),
            ClearPushPages => {
                let pages = self.env.shared.caps.doorbell_pages;
                PushSlot::clear_page(self.env.host, self.object, pages)
            }
            WarmRegion => self
                .body()
                .and_then(|part| self.env.shared.keys.prefetch(part)),
            SetPeerRanges => self
                .body()
                .and_then(|ranges| PeerRanges::new(ranges, self.mailbox.0))
                .map(|peers| self.env.shared.keys.peers = peers),
            QueryAccessCounters => {
                let mut counters = self.env.shared.keys.tlb.counters();
                counters.pushed_wqes = self.env.shared.pushed_wqes;
                self.mailbox.reply(&mut self.env, counters)
            }
            CreateCq | ModerateCq | ResizeCq | DestroyCq | HintCq | SetPeriodStart => {
                self.on_cq(opcode)
            }
            CreateEq | ModerateEq | DestroyEq | HintEq => self.on_eq(opcode),
            CreateSrq | ArmSrq | QuerySrq | DestroySrq => self.on_srq(opcode),
            CreateRegion | ReplaceRegion | CreateFastRegion | DestroyKey | CreateWindow
            | RevokeKey => self.on_key(opcode),
            SetGid => self
                .body()
                .and_then(|entry| self.env.shared.gids.set(self.object, entry)),
            ClearGid => self.env.shared.gids.clear(self.object),
            SetPort | SetChannels | SetAddressFilter | SetVlanFilter | SetRss | ClearRss
            | SetFlowRule | ClearFlowRule | SetReceive => self.on_port(opcode),
            SetClock | StepClock | TuneClock => self.on_clock(opcode),
            SetDcb => self.set_dcb(),
            QueryPriorityCounters => self.query_priority(),
            QueryCongestionCounters | SetCongestion | WritePolicy | LoadPolicy => {
                self.on_congestion(opcode)
            }
        };
        self.qps.propagate_errors(&mut self.env);
        outcome
    }

    fn body<C: Command>(&mut self) -> Result<C, Status> {
        self.mailbox.read(&mut self.env)
    }

    fn on_qp(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number) = (&mut self.env, self.mailbox, self.object);
        if opcode == Opcode::CreateQp {
            let context = mailbox.read(env)?;
            return self.qps.create(env, number, context);
        }
        let (qp, features) = (self.qps.object(number)?, env.shared.caps.features);
        match opcode {
            Opcode::ModifyQp => mailbox
                .read(env)
                .and_then(|command| qp.modify(env, &command))?,
            Opcode::QueryQp => mailbox.reply(env, qp.query())?,
            Opcode::HintQp => qp.set_hint(decode_hint(
                mailbox.read::<qp::HintQp>(env)?.hint,
                features,
            )?),
            Opcode::ShapeQp => mailbox
                .read(env)
                .and_then(|command| qp.shape(env, command))?,
            Opcode::QueryQpFlow => qp
                .query_flow(env)
                .and_then(|flow| mailbox.reply(env, flow))?,
            Opcode::AttachUnits => mailbox
                .read(env)
                .and_then(|command| qp.attach_units(env, command))?,
            Opcode::QueryQpUnit => mailbox.reply(env, qp.query_unit())?,
            Opcode::CountQp => mailbox
                .read(env)
                .and_then(|command| qp.set_counters(env, command))?,
            Opcode::AttachPayloadRing => mailbox
                .read(env)
                .and_then(|command| qp.attach_payload_ring(env, &command))?,
            Opcode::AttachMulticast => {
                let qp::AttachMulticast { group } = mailbox.read(env)?;
                qp.attach(env, group.into())?;
            }
            Opcode::DetachMulticast => {
                let qp::DetachMulticast { group } = mailbox.read(env)?;
                env.shared.groups.detach(group.into(), number)?;
            }
            Opcode::DestroyQp => {
                self.qps.destroy(env, number)?;
                self.port.detach_qp(number);
            }
            _ => return Err(Status::BadOpcode),
        }
        Ok(())
    }

    fn on_cq(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number) = (&mut self.env, self.mailbox, self.object);
        match opcode {
            Opcode::CreateCq => mailbox
                .read(env)
                .and_then(|context| env.create_cq(number, context))?,
            Opcode::ModerateCq => {
                let queue::ModerateCq { moderation } = mailbox.read(env)?;
                env.shared.completions.table.object(number)?.moderation = moderation;
            }
            Opcode::SetPeriodStart => {
                let queue::SetPeriodStart { from_event } = mailbox.read(env)?;
                let cq = env.shared.completions.table.object(number)?;
                require(from_event <= 1)?;
                cq.period_from_event = from_event == 1;
            }
            Opcode::HintCq => {
                let queue::HintCq { hint } = mailbox.read(env)?;
                env.shared.completions.table.object(number)?.hint =
                    decode_hint(hint, env.shared.caps.features)?;
            }
            Opcode::ResizeCq => {
                let queue::ResizeCq { ring } = mailbox.read(env)?;
                env.resize_cq(number, &ring)?;
            }
            Opcode::DestroyCq => env.destroy_cq(number)?,
            _ => return Err(Status::BadOpcode),
        }
        Ok(())
    }

    fn on_eq(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number) = (&mut self.env, self.mailbox, self.object);
        match opcode {
            Opcode::CreateEq => {
                let context = mailbox.read(env)?;
                let Shared {
                    events,
                    translations,
                    records,
                    ..
                } = env.shared;
                events.create(env.host, translations, records, number, context)?;
            }
            Opcode::ModerateEq => {
                let queue::ModerateEq { interval_us } = mailbox.read(env)?;
                env.shared.events.table.object(number)?.interval_us = interval_us;
            }
            Opcode::HintEq => {
                let queue::HintEq { hint } = mailbox.read(env)?;
                env.shared.events.table.object(number)?.hint =
                    decode_hint(hint, env.shared.caps.features)?;
            }
            Opcode::DestroyEq => env.shared.events.destroy(&mut env.shared.records, number)?,
            _ => return Err(Status::BadOpcode),
        }
        Ok(())
    }

    fn on_srq(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number) = (&mut self.env, self.mailbox, self.object);
        match opcode {
            Opcode::CreateSrq => mailbox
                .read(env)
                .and_then(|context| env.create_srq(number, context)),
            Opcode::ArmSrq => {
                let queue::ArmSrq { limit } = mailbox.read(env)?;
                env.shared.srqs.table.object(number)?.arm(limit)
            }
            Opcode::QuerySrq => {
                let limit = env.shared.srqs.table.object(number)?.limit;
                mailbox.reply(env, queue::SrqLimit { limit })
            }
            Opcode::DestroySrq => env.destroy_srq(number),
            _ => Err(Status::BadOpcode),
        }
    }

    fn on_key(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, index) = (&mut self.env, self.mailbox, self.object);
        match opcode {
            Opcode::CreateRegion => {
                let key::CreateRegion { region } = mailbox.read(env)?;
                env.shared
                    .keys
                    .create_region(env.host, &env.shared.translations, index, &region)
            }
            Opcode::ReplaceRegion => {
                let key::ReplaceRegion { region } = mailbox.read(env)?;
                env.shared
                    .keys
                    .replace_region(env.host, &env.shared.translations, index, &region)
            }
            Opcode::CreateFastRegion => {
                let command = mailbox.read(env)?;
                env.shared
                    .keys
                    .create_fast_region(&env.shared.translations, index, command)
            }
            Opcode::CreateWindow => mailbox
                .read(env)
                .and_then(|command| env.shared.keys.create_window(index, command)),
            Opcode::DestroyKey => env.shared.keys.destroy(index),
            Opcode::RevokeKey => env.shared.keys.revoke(index),
            _ => Err(Status::BadOpcode),
        }
    }

    fn on_unit(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number) = (&mut self.env, self.mailbox, self.object);
        match opcode {
            Opcode::LoadUnit => {
                env.shared.units.object(number)?.require_unused()?;
                let command = mailbox.read(env)?;
                let image = Image::fetch(env.host, command)?;
                let refusal = image.err().map_or(0, |refusal| refusal.raw());
                mailbox.reply(env, compute::ImageVerdict { refusal })?;
                let unit = env.shared.units.object(number)?;
                image.map_or(Ok(()), |image| unit.restart(Some(image)))
            }
            Opcode::QueryUnit => {
                let status = env.shared.units.object(number)?.status();
                mailbox.reply(env, status)
            }
            Opcode::ClearUnit => env.shared.units.object(number)?.restart(None),
            Opcode::WriteUnit => {
                let command = mailbox.read(env)?;
                env.shared.units.object(number)?.write(command)
            }
            Opcode::ReadUnit => {
                let compute::ReadUnit { register } = mailbox.read(env)?;
                let value = env.shared.units.object(number)?.read(register)?;
                mailbox.reply(env, compute::UnitRegister { value })
            }
            _ => Err(Status::BadOpcode),
        }
    }

    fn on_clock(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox) = (&mut self.env, self.mailbox);
        match opcode {
            Opcode::SetClock => {
                let clock::SetClock { time_ns } = mailbox.read(env)?;
                env.shared.clock.set(env.now, time_ns);
            }
            Opcode::StepClock => {
                let clock::StepClock { delta_ns } = mailbox.read(env)?;
                env.shared.clock.step(env.now, delta_ns);
            }
            Opcode::TuneClock => {
                let clock::TuneClock { rate } = mailbox.read(env)?;
                env.shared.clock.tune(env.now, rate)?;
            }
            _ => return Err(Status::BadOpcode),
        }
        Ok(())
    }

    fn set_dcb(&mut self) -> Result<(), Status> {
        let dcb: Dcb = self.body()?;
        require(dcb.is_valid() && self.env.shared.has(dcb.needs()))?;
        self.port.set_dcb(dcb);
        self.env.shared.buffers.dcb = dcb;
        self.env.shared.schedule.requeue_blocked();
        Ok(())
    }

    fn query_priority(&mut self) -> Result<(), Status> {
        let priority = self.object as usize;
        let mut counters = self
            .port
            .priority_counters(priority)
            .ok_or(Status::BadObject)?;
        self.env.shared.buffers.report(priority, &mut counters);
        self.mailbox.reply(&mut self.env, counters)
    }

    fn on_congestion(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox) = (&mut self.env, self.mailbox);
        let has_changed = match opcode {
            Opcode::SetCongestion => {
                let (settings, features) = (mailbox.read(env)?, env.shared.caps.features);
                env.shared.congestion.set(settings, features)?
            }
            Opcode::WritePolicy => {
                let piece = mailbox.read(env)?;
                return env.shared.congestion.write_policy(&piece);
            }
            Opcode::LoadPolicy => {
                let (verdict, policy) = env.shared.congestion.check_policy();
                mailbox.reply(env, verdict)?;
                env.shared.congestion.load_policy(policy)
            }
            Opcode::QueryCongestionCounters => {
                let counters = env.shared.congestion.counters;
                return mailbox.reply(env, counters);
            }
            _ => return Err(Status::BadOpcode),
        };
        if has_changed {
            self.qps.restart_flows(env);
        }
        Ok(())
    }

    fn on_port(&mut self, opcode: Opcode) -> Result<(), Status> {
        let (env, mailbox, number, port) =
            (&mut self.env, self.mailbox, self.object, &mut *self.port);
        match opcode {
            Opcode::SetPort => {
                let settings: ethernet::SetPort = mailbox.read(env)?;
                let coalesces = settings.flags.contains(ethernet::PortFlags::COALESCE);
                require(!coalesces || env.shared.has(Features::COALESCING))?;
                port.set_port(&settings)
            }
            Opcode::SetChannels => {
                let channels: ethernet::SetChannels = mailbox.read(env)?;
                require(channels.count <= env.shared.caps.channels)?;
                port.set_channels(&channels, |qp| self.qps.ethernet(qp).is_some())
            }
            Opcode::SetAddressFilter => port.set_address_filter(&mailbox.read(env)?),
            Opcode::SetVlanFilter => mailbox
                .read::<ethernet::SetVlanFilter>(env)
                .map(|filter| port.set_vlan_filter(&filter)),
            Opcode::SetReceive => port.set_receive(&mailbox.read(env)?),
            Opcode::SetRss => {
                let context: ethernet::SetRss = mailbox.read(env)?;
                let has_label = |fields: &HashFields| fields.contains(HashFields::FLOW_LABEL);
                let is_plain = context.transform == 0 && !context.fields.iter().any(has_label);
                require(is_plain || env.shared.has(Features::HASH_OPTIONS))?;
                port.set_rss(number, &context)
            }
            Opcode::ClearRss => port.clear_rss(number),
            Opcode::SetFlowRule => port.set_flow_rule(number, &mailbox.read(env)?),
            Opcode::ClearFlowRule => port.clear_flow_rule(number),
            _ => Err(Status::BadOpcode),
        }
    }
}
