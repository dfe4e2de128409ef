// SPDX-License-Identifier: MIT

//! The model's limits (§2.3).

use scenic_abi::command::Status;
use scenic_abi::registers::{Capabilities, Features};
use scenic_abi::wqe::MAX_MESSAGE;

use crate::{eth, DmaError};

/// What the capability registers say. The third of each table that the driver keeps for the kernel
/// holds 16 NVMe-oF controllers on 128 CPUs: 2,064 QPs, and 128 fast regions for each.
pub const LIMITS: Capabilities = Capabilities {
    features: Features::ALL,
    doorbell_pages: 1024,
    eqs: 64,
    cqs: 32_768,
    qps: 8192,
    srqs: 8192,
    keys: 1 << 20,
    gids: 128,
    completion_depth: 1 << 20,
    work_depth: 32_768,
    message_size: MAX_MESSAGE,
    // As many as Soft-RoCE, since perftest asks its own QP for what the peer offers.
    reads_in_flight: 128,
    translation_pages: 1 << 28,
    fast_region_pages: 256,
    multicast_groups: 16_384,
    multicast_members: 96,
    ethernet_qps: eth::QPS,
    channels: eth::CHANNELS,
    ethernet_depth: eth::DEPTH,
    ethernet_mtu: eth::MTU,
    segmentation_size: eth::SEGMENTATION_SIZE,
    rss_contexts: eth::RSS_CONTEXTS,
    flow_rules: eth::FLOW_RULES,
    compute_units: 8,
};

/// Refuses a command whose fields do not meet `condition`.
pub fn require(condition: bool) -> Result<(), Status> {
    condition.then_some(()).ok_or(Status::BadField)
}

impl From<DmaError> for Status {
    fn from(_: DmaError) -> Self {
        Status::BadAddress
    }
}
