// SPDX-License-Identifier: MIT
//! What a context has of rate limits and multipath (§13).

use std::env;

use scenic_abi::command::congestion::Multipath;
use scenic_abi::uverbs::Offers;

use crate::error::{Result, EINVAL, EOPNOTSUPP};
use crate::memory::Status;
use crate::sys;

/// Chooses the multipath of every RC QP, for programs that know nothing of it.
const MULTIPATH_VARIABLE: &str = "SCENIC_MULTIPATH";

/// What the environment asks for. A mistake is explained on standard error, since an `errno` from
/// opening the device would point nowhere.
pub fn default_multipath(status: &Status) -> Result<Multipath> {
    let value = env::var_os(MULTIPATH_VARIABLE).unwrap_or_default();
    let (error, problem) = match value.to_str() {
        Some("" | "off") => return Ok(Multipath::Off),
        Some("spray" | "adaptive") if !status.limits()?.offers.contains(Offers::MULTIPATH) => {
            (EOPNOTSUPP, "is set, but the card has no multipath")
        }
        Some("spray") => return Ok(Multipath::Spray),
        Some("adaptive") => return Ok(Multipath::Adaptive),
        _ => (EINVAL, "must be off, spray or adaptive"),
    };
    eprintln!("scenic: {MULTIPATH_VARIABLE} {problem}");
    Err(error)
}

/// What `ibv_query_device_ex` says of rate limits.
pub fn pacing_capabilities(status: &Status) -> sys::ibv_packet_pacing_caps {
    match status.limits() {
        Ok(page) if page.offers.contains(Offers::RATE_LIMIT) => sys::ibv_packet_pacing_caps {
            qp_rate_limit_min: 1,
            qp_rate_limit_max: u32::MAX,
            supported_qpts: (1 << sys::IBV_QPT_RC)
                | (1 << sys::IBV_QPT_UC)
                | (1 << sys::IBV_QPT_UD),
        },
        _ => sys::ibv_packet_pacing_caps::default(),
    }
}
