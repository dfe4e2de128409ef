// SPDX-License-Identifier: GPL-2.0

//! RSS contexts and flow rules (§10.4).

use super::Nic;
use crate::hw::Card;
use kernel::prelude::*;
use kext::net::{
    ethtool::{
        flow::{self, Action, Flows, Rule},
        rss::{self, Class, Rss, RssContexts, Transform, Update},
    },
    Features, OpsLocked, Refusal,
};
use kext::{dev_dbg, error::EOPNOTSUPP};
use scenic_abi::{
    command::ethernet::{
        ClearFlowRule, ClearRss, FlowAction, FlowFields, HashClass, HashFields, HashTransform,
        SetFlowRule, SetRss, DEFAULT_RSS_CONTEXT, RSS_KEY_SIZE, RSS_TABLE_SIZE,
    },
    registers::{self, Capabilities},
};

/// The most RSS contexts, and the most flow rules, that the driver keeps, whatever a card claims.
const MAX_OBJECTS: u32 = 4096;

/// In the order of [`rss::Fields`].
const HASH_FIELDS: [HashFields; 5] = [
    HashFields::SOURCE_ADDRESS,
    HashFields::DESTINATION_ADDRESS,
    HashFields::SOURCE_PORT,
    HashFields::DESTINATION_PORT,
    HashFields::FLOW_LABEL,
];

const TRANSFORMS: [(Transform, HashTransform); 3] = [
    (Transform::None, HashTransform::None),
    (Transform::Xor, HashTransform::Xor),
    (Transform::OrXor, HashTransform::OrXor),
];

/// Objects that the card knows by number.
struct Table<T>(KVec<Option<KBox<T>>>);

impl<T> Table<T> {
    fn new(size: u32) -> Result<Self> {
        let mut entries = KVec::new();
        for _ in 0..size.min(MAX_OBJECTS) {
            entries.push(None, GFP_KERNEL)?;
        }
        Ok(Self(entries))
    }

    fn size(&self) -> u32 {
        // At most `MAX_OBJECTS`.
        self.0.len() as u32
    }

    fn get(&self, number: u32) -> Option<&T> {
        self.0.get(number as usize)?.as_deref()
    }

    fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..self.size()).filter_map(|number| Some((number, self.get(number)?)))
    }

    /// Stores `value`, or nothing, once `load` has told the card.
    fn set(
        &mut self,
        number: u32,
        value: Option<KBox<T>>,
        load: impl FnOnce(Option<&T>) -> Result,
    ) -> Result {
        let entry = self.0.get_mut(number as usize).ok_or(ENOSPC)?;
        load(value.as_deref())?;
        *entry = value;
        Ok(())
    }
}

pub(super) struct Steering {
    contexts: Table<SetRss>,
    rules: Table<(Rule, SetFlowRule)>,
}

/// Spreads a table evenly over `channels` channels.
fn spread(table: &mut [u8], channels: u32) {
    let channels = (0..=u8::MAX).take(channels as usize).cycle();
    table
        .iter_mut()
        .zip(channels)
        .for_each(|(entry, channel)| *entry = channel);
}

fn new_context(channels: u32) -> Result<KBox<SetRss>> {
    let mut context = KBox::new(SetRss::default(), GFP_KERNEL)?;
    context.key = rss::default_key();
    context
        .fields
        .fill(HashFields::ADDRESSES | HashFields::PORTS);
    context.fields[field_index(Class::Ipv4)] = HashFields::ADDRESSES;
    context.fields[field_index(Class::Ipv6)] = HashFields::ADDRESSES;
    spread(&mut context.table, channels);
    Ok(context)
}

/// Converts the `value` of a request's `field` to the width that the card takes.
fn narrow<T: TryFrom<u32>>(dev: &OpsLocked<Nic>, field: &str, value: u32) -> Result<T> {
    T::try_from(value).map_err(|_| dev.refuse(EINVAL, fmt!("{field} {value} is too large")))
}

/// Always within [`SetRss::fields`].
fn field_index(class: Class) -> usize {
    let class = match class {
        Class::Ipv4 => HashClass::Ipv4,
        Class::Tcp4 => HashClass::Tcp4,
        Class::Udp4 => HashClass::Udp4,
        Class::Ipv6 => HashClass::Ipv6,
        Class::Tcp6 => HashClass::Tcp6,
        Class::Udp6 => HashClass::Udp6,
    };
    class.raw().into()
}

impl Steering {
    pub(super) fn new(caps: &Capabilities, channels: u32) -> Result<Self> {
        let mut contexts = Table::new(caps.rss_contexts)?;
        if contexts.size() != 0 {
            contexts.set(
                DEFAULT_RSS_CONTEXT,
                Some(new_context(channels)?),
                |_| Ok(()),
            )?;
        }
        Ok(Self {
            contexts,
            rules: Table::new(caps.flow_rules)?,
        })
    }

    pub(super) fn replay(&self, card: &Card) -> Result {
        for (number, context) in self.contexts.iter() {
            card.command(number, context)?;
        }
        for (number, (_, rule)) in self.rules.iter() {
            card.command(number, rule)?;
        }
        Ok(())
    }

    fn context(&self, card: &Card, number: u32) -> Result<&SetRss> {
        self.contexts.get(number).ok_or_else(|| {
            dev_dbg!(card.device(), "rss_context {number} does not exist\n");
            ENOENT
        })
    }

    fn copy_context(&self, card: &Card, number: u32) -> Result<KBox<SetRss>> {
        Ok(KBox::new(*self.context(card, number)?, GFP_KERNEL)?)
    }

    fn set_context(&mut self, card: &Card, number: u32, context: Option<KBox<SetRss>>) -> Result {
        self.contexts.set(number, context, |context| match context {
            Some(context) => Ok(card.command(number, context)?),
            // A dead card comes back without the context.
            None if card.is_dead() => Ok(()),
            None => Ok(card.command(number, &ClearRss {})?),
        })
    }

    fn set_rule(
        &mut self,
        card: &Card,
        number: u32,
        rule: Option<KBox<(Rule, SetFlowRule)>>,
    ) -> Result {
        self.rules.set(number, rule, |rule| match rule {
            Some((_, rule)) => Ok(card.command(number, rule)?),
            None => Ok(card.command(number, &ClearFlowRule {})?),
        })
    }

    /// Spreads the default context's table over `channels` channels, if the card has RSS.
    pub(super) fn spread_default(&mut self, card: &Card, channels: u32) -> Result {
        if self.contexts.size() == 0 {
            return Ok(());
        }
        let mut context = self.copy_context(card, DEFAULT_RSS_CONTEXT)?;
        spread(&mut context.table, channels);
        self.set_context(card, DEFAULT_RSS_CONTEXT, Some(context))
    }

    pub(super) fn clear_rules(&mut self, card: &Card) -> Result {
        for number in 0..self.rules.size() {
            if self.rules.get(number).is_some() {
                self.set_rule(card, number, None)?;
            }
        }
        Ok(())
    }

    /// The highest channel that a context can pick.
    fn last_channel(&self, card: &Card, context: u32) -> Result<u32> {
        let table = &self.context(card, context)?.table;
        Ok(table.iter().copied().max().map_or(0, u32::from))
    }

    /// Refuses a number of channels that a rule with an RSS context leads beyond. The core checks
    /// the rule's offset and the context's table, but not their sum.
    pub(super) fn check_channels(&self, card: &Card, count: u32) -> Result<(), Refusal> {
        for (_, (rule, _)) in self.rules.iter() {
            if let Action::Rss { context, offset } = rule.action()? {
                // Without an offset, the default table may yet be spread over fewer channels.
                if offset != 0 && offset.saturating_add(self.last_channel(card, context)?) >= count
                {
                    return Err(Refusal::new(
                        EINVAL,
                        c"a flow rule leads to a queue that would go",
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Rss for Nic {
    const KEY_SIZE: u16 = RSS_KEY_SIZE as u16;
    const TABLE_SIZE: u16 = RSS_TABLE_SIZE as u16;
    const IS_TOEPLITZ: bool = true;

    fn read_rss(&self, context: u32, key: &mut [u8], table: &mut [u32]) -> Result<Transform> {
        let state = self.state.lock();
        let context = state.steering.context(&self.card, context)?;
        key.iter_mut()
            .zip(&context.key)
            .for_each(|(to, &from)| *to = from);
        table
            .iter_mut()
            .zip(&context.table)
            .for_each(|(to, &from)| *to = from.into());
        let transform = TRANSFORMS
            .into_iter()
            .find(|(_, own)| own.raw() == context.transform);
        Ok(transform
            .map(|(transform, _)| transform)
            .unwrap_or_default())
    }

    fn write_rss(
        &self,
        dev: &OpsLocked<Self>,
        number: u32,
        Update {
            key,
            table,
            transform,
        }: Update<'_>,
    ) -> Result<(), Refusal> {
        let steering = &mut self.state.lock().steering;
        if number >= steering.contexts.size() {
            return Err(Refusal::new(ENOSPC, c"the card has no more RSS contexts"));
        }
        let mut context = match steering.contexts.get(number) {
            Some(_) => steering.copy_context(&self.card, number)?,
            None => new_context(dev.queues())?,
        };
        if let Some(key) = key {
            context.key = key
                .try_into()
                .map_err(|_| dev.refuse(EINVAL, fmt!("key size {} is wrong", key.len())))?;
        }
        if let Some((_, own)) = TRANSFORMS
            .into_iter()
            .find(|&(it, _)| Some(it) == transform)
        {
            context.transform = own.raw();
        }
        for (entry, &channel) in context.table.iter_mut().zip(table.unwrap_or_default()) {
            *entry = narrow(dev, "indirection table entry", channel)?;
        }
        Ok(steering.set_context(&self.card, number, Some(context))?)
    }

    fn hash_fields(&self, context: u32, class: Class) -> Result<rss::Fields> {
        let state = self.state.lock();
        let fields = state.steering.context(&self.card, context)?.fields[field_index(class)];
        Ok(HASH_FIELDS.map(|field| fields.contains(field)))
    }
}

impl RssContexts for Nic {
    fn remove_rss(&self, context: u32) -> Result {
        let steering = &mut self.state.lock().steering;
        // Only when the interface is unregistered can a rule still use the context.
        for number in 0..steering.rules.size() {
            let user = steering.rules.get(number).is_some_and(|(_, rule)| {
                rule.action == FlowAction::Rss.raw() && u32::from(rule.rss_context) == context
            });
            if user {
                steering.set_rule(&self.card, number, None)?;
            }
        }
        steering.set_context(&self.card, context, None)
    }

    fn set_hash_fields(
        &self,
        number: u32,
        class: Class,
        wanted: rss::Fields,
    ) -> Result<(), Refusal> {
        let fields = HASH_FIELDS.into_iter().zip(wanted);
        let fields = fields.fold(HashFields::NONE, |fields, (field, on)| {
            fields.with(field, on)
        });
        if matches!(class, Class::Ipv4 | Class::Ipv6) && fields.intersects(HashFields::PORTS) {
            return Err(Refusal::new(EINVAL, c"only TCP and UDP have ports to hash"));
        }
        // The core lets the label through only for IPv6.
        if fields.contains(HashFields::FLOW_LABEL)
            && !self.card.has(registers::Features::HASH_OPTIONS)
        {
            return Err(Refusal::new(
                EOPNOTSUPP,
                c"the card cannot hash the flow label",
            ));
        }
        let steering = &mut self.state.lock().steering;
        let mut context = steering.copy_context(&self.card, number)?;
        context.fields[field_index(class)] = fields;
        Ok(steering.set_context(&self.card, number, Some(context))?)
    }
}

fn flow_fields(fields: &flow::Fields) -> FlowFields {
    FlowFields {
        source_address: fields.source_address,
        destination_address: fields.destination_address,
        destination_mac: fields.destination_mac,
        source_mac: fields.source_mac,
        ether_type: fields.ether_type,
        vlan_tci: fields.vlan_tci,
        source_port: fields.source_port,
        destination_port: fields.destination_port,
        protocol: fields.protocol,
        traffic_class: fields.traffic_class,
        ..Default::default()
    }
}

impl Flows for Nic {
    fn rule_capacity(&self) -> u32 {
        self.state.lock().steering.rules.size()
    }

    fn rule(&self, location: u32) -> Option<Rule> {
        self.state
            .lock()
            .steering
            .rules
            .get(location)
            .map(|&(rule, _)| rule)
    }

    fn insert_rule(&self, dev: &OpsLocked<Self>, location: u32, rule: Rule) -> Result<(), Refusal> {
        if !dev.features().contains(Features::NTUPLE) {
            return Err(Refusal::new(EOPNOTSUPP, c"ntuple-filters is off"));
        }
        let steering = &mut self.state.lock().steering;
        let (action, channel, context, last_channel) = match rule.action()? {
            Action::Drop => (FlowAction::Drop, 0, 0, 0),
            Action::Queue(queue) => (FlowAction::Channel, queue, 0, 0),
            Action::Rss { context, offset } => (
                FlowAction::Rss,
                offset,
                context,
                steering.last_channel(&self.card, context)?,
            ),
        };
        if channel.saturating_add(last_channel) >= dev.queues() {
            return Err(Refusal::new(
                EINVAL,
                c"the rule leads to a queue that does not exist",
            ));
        }
        let (value, mask) = rule.pattern()?;
        let command = SetFlowRule {
            value: flow_fields(&value),
            mask: flow_fields(&mask),
            action: action.raw(),
            channel: narrow(dev, "ring_cookie", channel)?,
            rss_context: narrow(dev, "rss_context", context)?,
        };
        let entry = KBox::new((rule, command), GFP_KERNEL)?;
        Ok(steering.set_rule(&self.card, location, Some(entry))?)
    }

    fn remove_rule(&self, location: u32) -> Result {
        let steering = &mut self.state.lock().steering;
        // A rule that has replaced another has the same location, and a script may delete both.
        if location < steering.rules.size() && steering.rules.get(location).is_none() {
            return Ok(());
        }
        steering.set_rule(&self.card, location, None)
    }
}
