// SPDX-License-Identifier: GPL-2.0

//! A QP's stream compute unit (§15.3) and its completion counters (§16).

use crate::{
    compute::Claims,
    hw::{Card, Qp},
};
use kernel::prelude::*;
use kext::{
    log::refuse,
    rdma::{qp::Changes, DriverAttributes},
};
use scenic_abi::{
    command::{
        compute::{AttachUnits, QueryQpUnit},
        qp::CountQp,
    },
    registers::Features,
    uverbs::{ModifyQpMask, ModifyQpRequest},
};

/// Does what `request` says of the two for `qp`, and tells whether it says anything.
pub(super) fn apply(
    card: &Card,
    qp: &Qp,
    claims: Option<&Claims>,
    changes: &Changes<'_>,
    request: ModifyQpRequest,
) -> Result<bool> {
    let ModifyQpRequest {
        mask,
        units,
        counters_key,
        counters_address,
        ..
    } = request;
    let mut rest = request;
    let mixed = || {
        refuse!(
            card.device(),
            EINVAL,
            "units or counters come with other changes"
        )
    };
    let ours = ModifyQpMask::UNITS | ModifyQpMask::SHARED_UNITS | ModifyQpMask::COUNTERS;
    match mask {
        ModifyQpMask::UNITS | ModifyQpMask::SHARED_UNITS => rest.units = 0,
        ModifyQpMask::COUNTERS => (rest.counters_key, rest.counters_address) = (0, 0),
        _ if mask.intersects(ours) => return Err(mixed()),
        _ if (units, counters_key, counters_address) != (0, 0, 0) => return Err(mixed()),
        _ => return Ok(false),
    }
    rest.mask = ModifyQpMask::NONE;
    // Each comes without other changes, whose failure would have to undo it.
    let is_alone = changes.is_at_most_rate_limit() && changes.rate_limit.is_none();
    if !is_alone || rest != ModifyQpRequest::default() {
        return Err(mixed());
    }
    let attach = |shared| move || Ok(qp.command(&AttachUnits { units, shared })?);
    if mask == ModifyQpMask::UNITS {
        claims.ok_or(EINVAL)?.with_claimed(units, attach(0))?;
    } else if mask == ModifyQpMask::SHARED_UNITS {
        claims.ok_or(EINVAL)?.with_unclaimed(units, attach(1))?;
    } else {
        let command = CountQp {
            address: counters_address,
            key: counters_key,
            reserved: 0,
        };
        qp.command(&command)?;
    }
    Ok(true)
}

/// Tells which unit serves QP `number`, if one does.
pub(super) fn describe(card: &Card, number: u32, details: &mut DriverAttributes<'_>) -> Result {
    let query = || card.command(number, &QueryQpUnit {}).ok();
    let reply = card.has(Features::STREAM_COMPUTE).then(query).flatten();
    match reply.and_then(|reply| reply.unit.checked_ilog2()) {
        Some(unit) => details.number(c"scu", unit),
        None => Ok(()),
    }
}
