// SPDX-License-Identifier: GPL-2.0

//! Flow steering rules: `ethtool -N ... flow-type`.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{Driver, MacAddress, OpsLocked, Refusal},
};
use kernel::{error::from_result, prelude::*};

/// What a rule can match, all in wire order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fields {
    /// The source IP address. An IPv4 one fills the first four bytes.
    pub source_address: [u8; 16],
    /// The destination IP address, likewise.
    pub destination_address: [u8; 16],
    /// The source Ethernet address.
    pub source_mac: MacAddress,
    /// The destination Ethernet address.
    pub destination_mac: MacAddress,
    /// The EtherType after any 802.1Q tag.
    pub ether_type: [u8; 2],
    /// The control field of the 802.1Q tag.
    pub vlan_tci: [u8; 2],
    /// The TCP or UDP source port.
    pub source_port: [u8; 2],
    /// The TCP or UDP destination port.
    pub destination_port: [u8; 2],
    /// The IP protocol.
    pub protocol: u8,
    /// The IP traffic class.
    pub traffic_class: u8,
}

/// The parts of `flow_type` that are flags.
const EXTENSIONS: u32 = bindings::FLOW_EXT | bindings::FLOW_MAC_EXT | bindings::FLOW_RSS;

/// `RX_CLS_FLOW_DISC`, which bindgen cannot evaluate.
const DISCARD: u64 = u64::MAX;

const UNMATCHABLE: Refusal = Refusal::new(
    EOPNOTSUPP,
    c"rules cannot match user data, the VLAN EtherType or raw layer 4 bytes",
);

impl Fields {
    fn with_addresses(source: &[u32], destination: &[u32], traffic_class: u8) -> Self {
        let widen =
            |words: &[u32]| core::array::from_fn(|i| words.as_bytes().get(i).copied().unwrap_or(0));
        Self {
            source_address: widen(source),
            destination_address: widen(destination),
            traffic_class,
            ..Self::default()
        }
    }

    fn with_ports(self, source: u16, destination: u16) -> Self {
        Self {
            source_port: source.to_ne_bytes(),
            destination_port: destination.to_ne_bytes(),
            ..self
        }
    }

    /// Reads a rule's values, or its masks. Also gives the raw layer 4 bytes that they name.
    fn read(flow_type: u32, headers: &bindings::ethtool_flow_union) -> Option<(Self, u32)> {
        // SAFETY: Every member is plain data, and the core has copied the whole union from the
        // user.
        let (ether, ip4, l4_ip4, ip6, l4_ip6) = unsafe {
            let h = headers;
            (
                h.ether_spec,
                h.usr_ip4_spec,
                h.tcp_ip4_spec,
                h.usr_ip6_spec,
                h.tcp_ip6_spec,
            )
        };
        Some(match flow_type {
            bindings::ETHER_FLOW => {
                let fields = Self {
                    source_mac: ether.h_source,
                    destination_mac: ether.h_dest,
                    ether_type: ether.h_proto.to_ne_bytes(),
                    ..Self::default()
                };
                (fields, 0)
            }
            bindings::IPV4_USER_FLOW => {
                let fields = Self::with_addresses(&[ip4.ip4src], &[ip4.ip4dst], ip4.tos);
                (
                    Self {
                        protocol: ip4.proto,
                        ..fields
                    },
                    ip4.l4_4_bytes,
                )
            }
            bindings::IPV6_USER_FLOW => {
                let fields = Self::with_addresses(&ip6.ip6src, &ip6.ip6dst, ip6.tclass);
                (
                    Self {
                        protocol: ip6.l4_proto,
                        ..fields
                    },
                    ip6.l4_4_bytes,
                )
            }
            bindings::TCP_V4_FLOW | bindings::UDP_V4_FLOW => {
                let fields = Self::with_addresses(&[l4_ip4.ip4src], &[l4_ip4.ip4dst], l4_ip4.tos);
                (fields.with_ports(l4_ip4.psrc, l4_ip4.pdst), 0)
            }
            bindings::TCP_V6_FLOW | bindings::UDP_V6_FLOW => {
                let fields = Self::with_addresses(&l4_ip6.ip6src, &l4_ip6.ip6dst, l4_ip6.tclass);
                (fields.with_ports(l4_ip6.psrc, l4_ip6.pdst), 0)
            }
            _ => return None,
        })
    }

    fn extend(&mut self, flow_type: u32, extension: &bindings::ethtool_flow_ext) {
        if flow_type & bindings::FLOW_EXT != 0 {
            self.vlan_tci = extension.vlan_tci.to_ne_bytes();
        }
        if flow_type & bindings::FLOW_MAC_EXT != 0 {
            self.destination_mac = extension.h_dest;
        }
    }
}

/// What becomes of a frame that a rule matches.
#[derive(Clone, Copy)]
pub enum Action {
    /// It is dropped.
    Drop,
    /// It goes to this queue.
    Queue(u32),
    /// It goes to the queue that an RSS context picks, plus an offset.
    Rss {
        /// The context, which exists.
        context: u32,
        /// The offset.
        offset: u32,
    },
}

/// A rule as the user gave it, which the driver keeps so that it can be shown again.
#[derive(Clone, Copy)]
pub struct Rule {
    spec: bindings::ethtool_rx_flow_spec,
    rss_context: u32,
}

impl Rule {
    /// Copies the rule field by field. `out` goes to user space, and a copy of the whole structure
    /// may fill its padding with anything.
    fn write_to(&self, out: &mut bindings::ethtool_rx_flow_spec) {
        let spec = &self.spec;
        out.flow_type = spec.flow_type;
        (out.h_u, out.h_ext) = (spec.h_u, spec.h_ext);
        (out.m_u, out.m_ext) = (spec.m_u, spec.m_ext);
        out.ring_cookie = spec.ring_cookie;
        out.location = spec.location;
    }

    /// A rule that names no location replaces one that matches the same, or takes the last gap.
    fn location_in(&self, table: &impl Flows) -> Result<u32, Refusal> {
        let mut locations = 0..table.rule_capacity();
        if self.spec.location != bindings::RX_CLS_LOC_ANY {
            let beyond = Refusal::new(ENOSPC, c"the rule's location is beyond the table");
            return Some(self.spec.location)
                .filter(|it| locations.contains(it))
                .ok_or(beyond);
        }
        let pattern = Some(self.pattern()?);
        let is_alike = |rule: Rule| rule.pattern().ok() == pattern;
        locations
            .clone()
            .find(|&location| table.rule(location).is_some_and(is_alike))
            .or_else(|| locations.rfind(|&location| table.rule(location).is_none()))
            .ok_or(Refusal::new(ENOSPC, c"the table of rules is full"))
    }

    /// The values that the rule matches, and the bits of them that count.
    pub fn pattern(&self) -> Result<(Fields, Fields), Refusal> {
        let spec = &self.spec;
        let flow_type = spec.flow_type & !EXTENSIONS;
        let ((mut value, _), (mut mask, raw_bytes)) = Fields::read(flow_type, &spec.h_u)
            .zip(Fields::read(flow_type, &spec.m_u))
            .ok_or(Refusal::new(
                EOPNOTSUPP,
                c"the flow types are ether, ip, tcp and udp",
            ))?;
        let extended = spec.flow_type & bindings::FLOW_EXT != 0;
        if raw_bytes != 0 || extended && (spec.m_ext.vlan_etype != 0 || spec.m_ext.data != [0; 2]) {
            return Err(UNMATCHABLE);
        }
        value.extend(spec.flow_type, &spec.h_ext);
        mask.extend(spec.flow_type, &spec.m_ext);

        let (ether_type, protocol) = match flow_type {
            bindings::IPV4_USER_FLOW => (bindings::ETH_P_IP, None),
            bindings::TCP_V4_FLOW => (bindings::ETH_P_IP, Some(bindings::IPPROTO_TCP)),
            bindings::UDP_V4_FLOW => (bindings::ETH_P_IP, Some(bindings::IPPROTO_UDP)),
            bindings::IPV6_USER_FLOW => (bindings::ETH_P_IPV6, None),
            bindings::TCP_V6_FLOW => (bindings::ETH_P_IPV6, Some(bindings::IPPROTO_TCP)),
            bindings::UDP_V6_FLOW => (bindings::ETH_P_IPV6, Some(bindings::IPPROTO_UDP)),
            _ => return Ok((value, mask)),
        };
        (value.ether_type, mask.ether_type) = ((ether_type as u16).to_be_bytes(), [u8::MAX; 2]);
        if let Some(protocol) = protocol {
            (value.protocol, mask.protocol) = (protocol as u8, u8::MAX);
        }
        Ok((value, mask))
    }

    /// What the rule does. A queue's number has not been checked.
    pub fn action(&self) -> Result<Action, Refusal> {
        if self.spec.ring_cookie == DISCARD {
            return Ok(Action::Drop);
        }
        let queue = u32::try_from(self.spec.ring_cookie).map_err(|_| {
            Refusal::new(
                EOPNOTSUPP,
                c"a rule can only drop a frame or pick its queue",
            )
        })?;
        Ok(match self.spec.flow_type & bindings::FLOW_RSS {
            0 => Action::Queue(queue),
            _ => Action::Rss {
                context: self.rss_context,
                offset: queue,
            },
        })
    }
}

/// A driver with a table of rules, in which the lowest location that matches wins.
pub trait Flows: Driver {
    /// The locations in the table.
    fn rule_capacity(&self) -> u32;

    /// The rule at a location, if there is one.
    fn rule(&self, location: u32) -> Option<Rule>;

    /// Puts a rule at a location within the table, in place of any that is there.
    fn insert_rule(&self, dev: &OpsLocked<Self>, location: u32, rule: Rule) -> Result<(), Refusal>;

    /// Removes the rule at a location.
    fn remove_rule(&self, location: u32) -> Result;
}

impl<T: Flows> Ops<T> {
    /// Adds the operations of [`Flows`].
    pub const fn with_flows(mut self) -> Self {
        self.0.get_rxnfc = Some(Self::get_rxnfc);
        self.0.set_rxnfc = Some(Self::set_rxnfc);
        self
    }

    /// # Safety
    ///
    /// Only for `get_rxnfc`.
    unsafe extern "C" fn get_rxnfc(
        dev: *mut bindings::net_device,
        query: *mut bindings::ethtool_rxnfc,
        locations: *mut u32,
    ) -> c_int {
        // SAFETY: By the contract. `locations` may start in the padding that ends the query, so
        // only its fields are borrowed.
        let (dev, command, data, spec, number) = unsafe {
            (
                OpsLocked::<T>::from_raw(dev),
                (*query).cmd,
                &mut (*query).data,
                &mut (*query).fs,
                &mut (*query).__bindgen_anon_1,
            )
        };
        let driver = dev.driver();
        let capacity = driver.rule_capacity();
        let used = (0..capacity).filter(|&location| driver.rule(location).is_some());
        from_result(|| {
            match command {
                bindings::ETHTOOL_GRXCLSRULE => {
                    let location = spec.location;
                    let rule = driver.rule(location).ok_or_else(|| {
                        dev.refuse(ENOENT, fmt!("location {location} has no rule"))
                    })?;
                    rule.write_to(spec);
                    number.rss_context = rule.rss_context;
                }
                bindings::ETHTOOL_GRXCLSRLCNT => {
                    *data = (capacity | bindings::RX_CLS_LOC_SPECIAL).into();
                    number.rule_cnt = used.count() as u32;
                }
                bindings::ETHTOOL_GRXCLSRLALL => {
                    // SAFETY: Both members of the union are plain numbers.
                    let room = unsafe { number.rule_cnt };
                    let mut count = 0;
                    for location in used {
                        if count == room {
                            return Err(dev.refuse(EMSGSIZE, fmt!("rule_cnt {room} is too low")));
                        }
                        // SAFETY: For this command the buffer has `room` entries.
                        unsafe { locations.add(count as usize).write(location) };
                        count += 1;
                    }
                    *data = capacity.into();
                    number.rule_cnt = count;
                }
                _ => return Err(dev.refuse(EOPNOTSUPP, fmt!("rxnfc cmd {command:#x} is unknown"))),
            }
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `set_rxnfc`.
    unsafe extern "C" fn set_rxnfc(
        dev: *mut bindings::net_device,
        request: *mut bindings::ethtool_rxnfc,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, request) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *request) };
        let (driver, location) = (dev.driver(), request.fs.location);
        let outcome = match request.cmd {
            bindings::ETHTOOL_SRXCLSRLDEL => driver.remove_rule(location).map_err(Refusal::from),
            bindings::ETHTOOL_SRXCLSRLINS => {
                let mut rule = Rule {
                    spec: request.fs,
                    // SAFETY: Both members of the union are plain numbers.
                    rss_context: unsafe { request.__bindgen_anon_1.rss_context },
                };
                rule.location_in(driver).and_then(|location| {
                    (rule.spec.location, request.fs.location) = (location, location);
                    driver.insert_rule(dev, location, rule)
                })
            }
            cmd => Err(dev
                .refuse(EOPNOTSUPP, fmt!("rxnfc cmd {cmd:#x} is unknown"))
                .into()),
        };
        Refusal::log_errno(outcome, dev)
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_ethtool_flow)]
mod tests {
    use super::*;

    fn rule(flow_type: u32) -> Rule {
        let mut spec: bindings::ethtool_rx_flow_spec = pin_init::zeroed();
        spec.flow_type = flow_type;
        Rule {
            spec,
            rss_context: 5,
        }
    }

    fn refusal<T>(outcome: Result<T, Refusal>) -> Option<Error> {
        outcome.err().map(Error::from)
    }

    #[test]
    fn a_tcp_rule_implies_its_ether_type_and_protocol() -> Result {
        let mut rule = rule(bindings::TCP_V4_FLOW);
        rule.spec.h_u.tcp_ip4_spec.ip4dst = u32::from_ne_bytes([192, 0, 2, 1]);
        rule.spec.h_u.tcp_ip4_spec.pdst = 0x1234u16.to_be();
        rule.spec.m_u.tcp_ip4_spec.pdst = u16::MAX;
        let (value, mask) = rule.pattern()?;
        assert_eq!(value.destination_address[..5], [192, 0, 2, 1, 0]);
        assert_eq!(value.destination_port, [0x12, 0x34]);
        assert_eq!(
            (mask.destination_port, mask.source_port),
            ([0xff; 2], [0; 2])
        );
        assert_eq!(
            (value.ether_type, mask.ether_type),
            ([0x08, 0x00], [0xff; 2])
        );
        assert_eq!((value.protocol, mask.protocol), (6, 0xff));
        Ok(())
    }

    #[test]
    fn an_extension_counts_only_with_its_flag() -> Result {
        for (flag, expected) in [(0, [0; 2]), (bindings::FLOW_EXT, [0x0f, 0xff])] {
            let mut rule = rule(bindings::UDP_V6_FLOW | flag);
            rule.spec.m_ext.vlan_tci = 0x0fffu16.to_be();
            assert_eq!(rule.pattern()?.1.vlan_tci, expected);
        }
        Ok(())
    }

    #[test]
    fn what_cannot_be_matched_is_refused() {
        let mut raw_bytes = rule(bindings::IPV4_USER_FLOW);
        raw_bytes.spec.m_u.usr_ip4_spec.l4_4_bytes = 1;
        let mut user_data = rule(bindings::ETHER_FLOW | bindings::FLOW_EXT);
        user_data.spec.m_ext.data = [0, 1];
        for rule in [raw_bytes, user_data, rule(bindings::SCTP_V4_FLOW)] {
            assert_eq!(refusal(rule.pattern()), Some(EOPNOTSUPP));
        }
    }

    #[test]
    fn the_cookie_gives_the_action() {
        let action = |flag, cookie| {
            let mut rule = rule(bindings::ETHER_FLOW | flag);
            rule.spec.ring_cookie = cookie;
            rule.action()
        };
        assert!(matches!(action(0, DISCARD), Ok(Action::Drop)));
        assert!(matches!(action(0, 3), Ok(Action::Queue(3))));
        let rss = action(bindings::FLOW_RSS, 3);
        assert!(matches!(
            rss,
            Ok(Action::Rss {
                context: 5,
                offset: 3
            })
        ));
        // The bits above the queue's name a virtual function.
        assert_eq!(refusal(action(0, 1 << 32)), Some(EOPNOTSUPP));
    }
}
