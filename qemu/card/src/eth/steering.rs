// SPDX-License-Identifier: MIT

//! Chooses a received frame's channel, by flow rules and receive-side scaling (§10.4).

use std::collections::BTreeMap;
use std::ops::{BitOr, BitXor};

use scenic_abi::command::ethernet::{
    FlowAction, FlowFields, HashClass, HashFields, HashTransform, SetFlowRule, SetRss,
    DEFAULT_RSS_CONTEXT,
};
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionFlags;
use zerocopy::IntoBytes;

use super::headers::{tcp, Version, PORTS_SIZE};
use super::packet::{Ip, Packet};
use super::{require, toeplitz, CHANNELS, FLOW_RULES, RSS_CONTEXTS};

/// A frame's hash as its completion reports it. With no flag, there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hash {
    pub value: u32,
    pub kind: CompletionFlags,
}

/// Where a frame goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub channel: usize,
    pub hash: Hash,
}

struct Rule {
    value: FlowFields,
    mask: FlowFields,
    action: FlowAction,
    channel: usize,
    /// The context that hashes the frame, whether or not it also chooses the channel.
    context: u32,
}

impl Rule {
    fn matches(&self, fields: &FlowFields) -> bool {
        let wanted = self.value.as_bytes().iter().zip(self.mask.as_bytes());
        let differences = wanted.zip(fields.as_bytes());
        differences.fold(0, |any, ((value, mask), field)| {
            any | ((value ^ field) & mask)
        }) == 0
    }
}

#[derive(Default)]
pub struct Steering {
    contexts: BTreeMap<u32, SetRss>,
    rules: BTreeMap<u32, Rule>,
}

impl Steering {
    pub fn set_rss(&mut self, number: u32, context: &SetRss) -> Result<(), Status> {
        require(number < RSS_CONTEXTS, Status::BadObject)?;
        let is_valid = context.reserved == 0
            && HashTransform::from_raw(context.transform).is_some()
            && context.fields.iter().all(|fields| fields.is_valid())
            && context
                .table
                .iter()
                .all(|&channel| u32::from(channel) < CHANNELS);
        require(is_valid, Status::BadField)?;
        self.contexts.insert(number, *context);
        Ok(())
    }

    pub fn clear_rss(&mut self, number: u32) -> Result<(), Status> {
        require(self.contexts.contains_key(&number), Status::BadObject)?;
        let uses_it = |rule: &Rule| rule.action == FlowAction::Rss && rule.context == number;
        require(!self.rules.values().any(uses_it), Status::InUse)?;
        self.contexts.remove(&number);
        Ok(())
    }

    pub fn set_flow_rule(&mut self, number: u32, rule: &SetFlowRule) -> Result<(), Status> {
        require(number < FLOW_RULES, Status::BadObject)?;
        let action = FlowAction::from_raw(rule.action).ok_or(Status::BadField)?;
        let context = match action {
            FlowAction::Rss => rule.rss_context.into(),
            FlowAction::Channel | FlowAction::Drop => DEFAULT_RSS_CONTEXT,
        };
        let is_valid = u32::from(rule.channel) < CHANNELS
            && [rule.value.reserved, rule.mask.reserved] == [[0; 2]; 2]
            && (action != FlowAction::Rss || self.contexts.contains_key(&context));
        require(is_valid, Status::BadField)?;
        let rule = Rule {
            value: rule.value,
            mask: rule.mask,
            action,
            channel: rule.channel.into(),
            context,
        };
        self.rules.insert(number, rule);
        Ok(())
    }

    pub fn clear_flow_rule(&mut self, number: u32) -> Result<(), Status> {
        self.rules
            .remove(&number)
            .map(drop)
            .ok_or(Status::BadObject)
    }

    /// Gives `None` if a rule drops the frame.
    pub fn route(&self, packet: &Packet) -> Option<Route> {
        let fields = flow_fields(packet);
        let Some(rule) = self.rules.values().find(|rule| rule.matches(&fields)) else {
            return Some(self.rss_route(DEFAULT_RSS_CONTEXT, packet));
        };
        let Route { channel, hash } = self.rss_route(rule.context, packet);
        let channel = match rule.action {
            FlowAction::Channel => rule.channel,
            FlowAction::Rss => rule.channel + channel,
            FlowAction::Drop => return None,
        };
        Some(Route { channel, hash })
    }

    fn rss_route(&self, context: u32, packet: &Packet) -> Route {
        let Some(context) = self.contexts.get(&context) else {
            return Route::default();
        };
        let hash = packet
            .ip
            .as_ref()
            .map(|ip| hash(context, ip))
            .unwrap_or_default();
        let channel = context.table[hash.value as usize % context.table.len()].into();
        Route { channel, hash }
    }
}

/// Makes a byte of the hash's input from those of a source and its destination.
type Combine = fn(u8, u8) -> u8;

fn hash(context: &SetRss, ip: &Ip) -> Hash {
    let class = match (ip.version, ip.ports.map(|_| ip.protocol)) {
        (Version::V4, None) => HashClass::Ipv4,
        (Version::V4, Some(tcp::PROTOCOL)) => HashClass::Tcp4,
        (Version::V4, Some(_)) => HashClass::Udp4,
        (Version::V6, None) => HashClass::Ipv6,
        (Version::V6, Some(tcp::PROTOCOL)) => HashClass::Tcp6,
        (Version::V6, Some(_)) => HashClass::Udp6,
    };
    let mut fields = context.fields[usize::from(class.raw())];
    if ip.ports.is_none() {
        fields = fields.with(HashFields::PORTS, false);
    }
    if ip.version == Version::V4 {
        fields = fields.with(HashFields::FLOW_LABEL, false);
    }
    let (ports, label) = (ip.ports.unwrap_or_default(), ip.flow_label.to_be_bytes());
    let (source_port, destination_port) = ports.split_at(PORTS_SIZE / 2);
    let (first, second): (Combine, Combine) = match HashTransform::from_raw(context.transform) {
        Some(HashTransform::Xor) => (BitXor::bitxor, BitXor::bitxor),
        Some(HashTransform::OrXor) => (BitOr::bitor, BitXor::bitxor),
        _ => (|source, _| source, |_, destination| destination),
    };
    let parts: [(_, _, &[u8], Combine); 5] = [
        (HashFields::SOURCE_ADDRESS, ip.source, ip.destination, first),
        (
            HashFields::DESTINATION_ADDRESS,
            ip.source,
            ip.destination,
            second,
        ),
        (
            HashFields::SOURCE_PORT,
            source_port,
            destination_port,
            first,
        ),
        (
            HashFields::DESTINATION_PORT,
            source_port,
            destination_port,
            second,
        ),
        (HashFields::FLOW_LABEL, &label, &label, |label, _| label),
    ];
    let chosen = parts.into_iter().filter(|part| fields.contains(part.0));
    let input = chosen.flat_map(|(_, source, destination, combine)| {
        let pairs = source.iter().zip(destination);
        pairs.map(move |(&source, &destination)| combine(source, destination))
    });
    Hash {
        value: toeplitz::hash(&context.key, input),
        kind: match fields {
            HashFields::NONE => CompletionFlags::NONE,
            _ if fields.intersects(HashFields::PORTS) => CompletionFlags::HASH_L4,
            _ => CompletionFlags::HASH_L3,
        },
    }
}

fn flow_fields(packet: &Packet) -> FlowFields {
    let mut fields = FlowFields {
        destination_mac: packet.destination,
        source_mac: packet.source,
        ether_type: packet.ether_type.to_be_bytes(),
        vlan_tci: packet.vlan_tci.unwrap_or(0).to_be_bytes(),
        ..FlowFields::default()
    };
    if let Some(ip) = &packet.ip {
        let [a, b, c, d] = ip.ports.unwrap_or_default();
        fields.source_address[..ip.source.len()].copy_from_slice(ip.source);
        fields.destination_address[..ip.destination.len()].copy_from_slice(ip.destination);
        (fields.source_port, fields.destination_port) = ([a, b], [c, d]);
        fields.protocol = ip.protocol;
        fields.traffic_class = ip.traffic_class;
    }
    fields
}
