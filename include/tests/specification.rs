// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds the crate to the tables in `Documentation/card/`, which it reads.
//!
//! Driver and model share this crate, so a field in the wrong place would go unnoticed by both.

use scenic_abi::command::{compute::*, congestion::*, dcb::*, policy::*, split::*};
use scenic_abi::command::{ethernet::*, key::*, qp::*, queue::*, Opcode};
use scenic_abi::{cqe::*, eqe::*, image::*, memory::*, registers, registers::Capabilities, wqe::*};

const SPECIFICATION: &str = concat!(
    include_str!("../../Documentation/card/function.rst"),
    include_str!("../../Documentation/card/commands.rst"),
    include_str!("../../Documentation/card/queues.rst"),
    include_str!("../../Documentation/card/memory.rst"),
    include_str!("../../Documentation/card/rdma.rst"),
    include_str!("../../Documentation/card/ethernet.rst"),
    include_str!("../../Documentation/card/priorities.rst"),
    include_str!("../../Documentation/card/congestion.rst"),
    include_str!("../../Documentation/card/compute.rst"),
    include_str!("../../Documentation/card/shortcuts.rst"),
);

/// A field's offset, size and name.
type Field = (usize, usize, &'static str);

/// The rows of the table after the label `.. _name:`.
fn table(name: &str) -> Vec<Field> {
    let (_, rest) = SPECIFICATION.split_once(&format!(".. _{name}:\n")).unwrap();
    let is_rule = |line: &&str| line.starts_with("====");
    rest.lines()
        .skip_while(|line| !is_rule(line))
        .skip(3)
        .take_while(|line| !is_rule(line))
        .map(|row| {
            let mut cells = row.split_whitespace();
            let mut number = || cells.next().unwrap().parse().unwrap();
            (number(), number(), cells.next().unwrap().trim_matches('`'))
        })
        .collect()
}

/// The rows, anywhere, that give a hexadecimal number and then a name.
fn numbered_names(digits: usize) -> Vec<(usize, &'static str)> {
    SPECIFICATION
        .lines()
        .filter_map(|row| {
            let mut cells = row.strip_prefix("0x")?.split_whitespace();
            let number = cells.next().filter(|number| number.len() == digits)?;
            let name = cells.next()?.trim_matches('`');
            Some((usize::from_str_radix(number, 16).ok()?, name))
        })
        .collect()
}

macro_rules! layouts {
    ($($layout:ident: $($field:ident)*;)*) => {
        #[test]
        fn fields_lie_where_the_tables_say() {
            $(
                let value = $layout::default();
                let fields = [$((
                    std::mem::offset_of!($layout, $field),
                    size_of_val(&value.$field),
                    stringify!($field),
                )),*];
                assert_eq!(table(stringify!($layout)), fields, stringify!($layout));
            )*
            let tables = SPECIFICATION.lines().filter(|line| line.starts_with(".. _"));
            assert_eq!(tables.count(), [$(stringify!($layout)),*].len(), "a table is unchecked");
        }
    };
}

layouts! {
    Capabilities: features doorbell_pages eqs cqs qps srqs keys gids completion_depth work_depth
        message_size reads_in_flight translation_pages fast_region_pages multicast_groups
        multicast_members ethernet_qps channels ethernet_depth ethernet_mtu segmentation_size
        rss_contexts flow_rules compute_units;
    RingDescriptor: page_list first_index first_page depth_log2 stride_log2;
    CacheHint: mode tag;
    CreateEq: ring doorbell hint vector interval_us;
    Eqe: kind object cookie stamp;
    CreateCq: ring doorbell hint cookie eq moderation;
    Cqe: qp index length data source vlan_tci checksum flags kind status stamp;
    CqeExtension: timestamp payload_length network_start transport_start;
    Moderation: count period_us;
    Region: iova length page_list first_page pd access page_shift variant;
    CreateFastRegion: pd pages first_page;
    CreateWindow: pd window_type variant;
    SetPeerRanges: starts lengths;
    CreateQp: send_ring receive_ring doorbell hint cookie pd send_cq receive_cq srq buffer_size
        qp_type flags priority;
    ModifyQp: mask attributes;
    QpAttributes: address remote_qp send_psn receive_psn qkey access mtu state timeout retries
        rnr_retries rnr_timer requester_reads responder_reads draining;
    SetGid: gid mac tag_protocols vlans;
    AddressVector: gid mac source_index hop_limit traffic_class priority source_port flow_label;
    SendHeader: opcode flags segments length data operands;
    Segment: address length key;
    Remote: address key placement whole_region operand compare;
    Datagram: qp qkey;
    Bind: window_key region_key address length access window_type;
    FastRegister: key access page_shift iova length page_list;
    ReceiveHeader: segments tag;
    CreateSrq: ring doorbell pd cookie;
    SetPort: mac flags mtu fec;
    SetAddressFilter: count addresses;
    Frame: offloads vlan_tci checksum_start checksum_offset network_start header_length
        segment_size;
    SetChannels: count qps;
    SetRss: key fields transform table;
    SetReceive: split_threshold coalescing_us;
    SetFlowRule: value mask action channel rss_context;
    FlowFields: source_address destination_address destination_mac source_mac ether_type vlan_tci
        source_port destination_port protocol traffic_class;
    SetDcb: trust default_priority lossless strict watchdog_ms classes weights buffers buffer_sizes
        dscp_priorities;
    SetCongestion: algorithm tuning;
    Tuning: min_rate_mbps cnp_interval_us cnp_dscp cnp_priority dcqcn_gain dcqcn_alpha_us
        dcqcn_timer_us dcqcn_bytes dcqcn_fast_steps dcqcn_additive_mbps dcqcn_hyper_mbps
        gradient_beta hpcc_target_percent hpcc_rtt_us hpcc_additive_bytes hpcc_max_stage
        reorder_timeout_us reroute_interval_us;
    WritePolicy: offset length bytes;
    PolicyVerdict: refusal instruction;
    PolicyContext: event qp now_ns link_mbps rate_mbps acked_bytes rtt_ns hop_count timer_us window
        telemetry hops state;
    ShapeQp: mask multipath rate_limit_kbps;
    QpFlow: rate_kbps rate_limit_kbps window source_port multipath priority;
    UnitStatus: operator version qps send_credits receive_credits sent_bytes received_bytes refusals;
    WriteUnit: register value;
    ImageHeader: magic format version operator length checksum;
    LoadUnit: page_list length;
    AttachUnits: units shared;
    CountQp: address key;
    CompletionCounts: local_read local_write remote_read remote_write;
    WarmRegion: segment pd;
}

#[test]
fn registers_lie_where_the_map_says() {
    macro_rules! map {
        ($($name:ident)*) => { [$((registers::$name, stringify!($name))),*] };
    }
    let map = map!(
        QP_CTX_DB CQ_DB EQ_DB COMMAND_DB COMMAND_STATUS MAILBOX_LOW MAILBOX_HIGH MAGIC VERSION
        FIRMWARE_VERSION CONTROL STATUS LINK LINK_SPEED MAC_LOW MAC_HIGH TX_PKT_CNT RX_DROP_CNT
        CLOCK WAKE HPDE_PROG_CTRL PFC_XOFF_TH PAUSED CAPABILITIES
    );
    assert_eq!(numbered_names(3), map);
    assert_eq!(registers::MAGIC_VALUE, 0x434e_4353);
}

#[test]
fn commands_have_the_codes_of_the_table() {
    let declared: Vec<_> = (0..=u8::MAX)
        .filter_map(Opcode::from_raw)
        .map(|opcode| (usize::from(opcode.raw()), format!("{opcode:?}")))
        .collect();
    let specified: Vec<_> = numbered_names(2)
        .into_iter()
        .map(|(code, name)| (code, name.to_owned()))
        .collect();
    assert_eq!(specified, declared);
}

#[test]
fn parameters_have_the_ranges_and_first_values_of_the_table() {
    for parameter in Tuning::PARAMETERS {
        let name = format!("``{}``", parameter.name.to_str().unwrap());
        let mut rows = SPECIFICATION
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row.get(2) == Some(&&*name) && row[1] == "4");
        let range = format!("{}-{}", parameter.min, parameter.max);
        assert_eq!(row.unwrap()[3..5], [range, parameter.initial.to_string()]);
    }
    assert!(Tuning::INITIAL.is_valid() && SetDcb::INITIAL.is_valid());
}
