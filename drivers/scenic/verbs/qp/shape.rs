// SPDX-License-Identifier: GPL-2.0

//! A QP's rate limit and its use of paths (§13).

use crate::hw::{Card, CommandError, Qp};
use kernel::prelude::*;
use kext::{
    error::EOPNOTSUPP,
    log::refuse,
    rdma::{qp::Changes, DriverAttributes},
};
use scenic_abi::{
    command::congestion::{Multipath, QueryQpFlow, ShapeMask, ShapeQp},
    registers::Features,
    uverbs::{ModifyQpMask, ModifyQpRequest},
};

/// The command for what `changes` and `request` say of the two, if they say anything.
///
/// The card checks that the QP is of a type that can have multipath.
pub(super) fn command(
    card: &Card,
    changes: &Changes<'_>,
    request: &ModifyQpRequest,
) -> Result<Option<ShapeQp>> {
    let dev = card.device();
    if !request.mask.is_valid() || request.reserved != [0; 3] {
        return Err(refuse!(
            dev,
            EOPNOTSUPP,
            "the provider's mask or reserved has unknown bits"
        ));
    }
    let sets_multipath = request.mask.contains(ModifyQpMask::MULTIPATH);
    let multipath = Multipath::from_raw(request.multipath)
        .ok_or_else(|| refuse!(dev, EINVAL, "multipath {} is unknown", request.multipath))?;
    // Multipath comes without other changes, whose failure would have to undo it.
    let is_malformed = match sets_multipath {
        true => !changes.is_at_most_rate_limit(),
        false => multipath != Multipath::Off,
    };
    if is_malformed {
        return Err(refuse!(dev, EINVAL, "multipath comes with other changes"));
    }
    let mask = ShapeMask::NONE
        .with(ShapeMask::RATE_LIMIT, changes.rate_limit.is_some())
        .with(ShapeMask::MULTIPATH, sets_multipath);
    if mask == ShapeMask::NONE {
        return Ok(None);
    }
    if !card.has(Features::CONGESTION_ENGINE) {
        return Err(refuse!(
            dev,
            EOPNOTSUPP,
            "the card has neither rate_limit nor multipath"
        ));
    }
    Ok(Some(ShapeQp {
        mask,
        multipath: multipath.raw(),
        rate_limit_kbps: changes.rate_limit.unwrap_or(0),
        ..Default::default()
    }))
}

/// Gives `qp` its former `rate_limit` back.
pub(super) fn restore(card: &Card, qp: &Qp, rate_limit: u32) {
    let command = ShapeQp {
        mask: ShapeMask::RATE_LIMIT,
        rate_limit_kbps: rate_limit,
        ..Default::default()
    };
    if let Err(CommandError::Refused(_)) = qp.command(&command) {
        card.report_fault(c"it refused a QP's former rate limit");
    }
}

/// Tells how QP `number` sends at present. A card that cannot say leaves `details` empty.
pub(super) fn describe(card: &Card, number: u32, details: &mut DriverAttributes<'_>) -> Result {
    let query = || card.command(number, &QueryQpFlow {}).ok();
    let Some(flow) = card.has(Features::CONGESTION_ENGINE).then(query).flatten() else {
        return Ok(());
    };
    details.number(c"rate_kbps", flow.rate_kbps)?;
    details.number(c"rate_limit_kbps", flow.rate_limit_kbps)?;
    details.number(c"window", flow.window)?;
    details.number(c"priority", flow.priority.into())?;
    details.number(c"source_port", flow.source_port.into())?;
    let multipath = match Multipath::from_raw(flow.multipath) {
        Some(Multipath::Off) => c"off",
        Some(Multipath::Spray) => c"spray",
        Some(Multipath::Adaptive) => c"adaptive",
        None => c"unknown",
    };
    details.text(c"multipath", multipath)
}
