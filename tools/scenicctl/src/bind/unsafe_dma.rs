// SPDX-License-Identifier: MIT
//! `--allow-unsafe-dma`, which is meant for one card and one bind.
//!
//! The Coyote module takes the permission as a parameter, for all cards and for as long as it is
//! loaded, and does not show it in sysfs. So a file in `/run` records that it was given here, other
//! cards are refused in the meantime, and the module is unloaded with its last card.

use std::fs;

use crate::coyote::MODULE;
use crate::host::{Host, Node};
use crate::lock::RUN_DIR;
use crate::module::Module;
use crate::pci::Device;
use crate::{iommu, Result};

const PARAMETER: &str = "allow_unsafe_dma=1";
/// The driver's words.
const REFUSAL: &str = "no translating IOMMU";

fn record(host: &Host) -> Node {
    host.at(RUN_DIR).at("unsafe-dma")
}

/// Sees to it that the module has the permission only if this bind gives it, and needs it.
pub fn prepare(host: &Host, card: &Device, allow: bool) -> Result {
    let (module, record) = (Module { host, name: MODULE }, record(host));
    revoke(host)?;
    if iommu::translates(card) {
        return Ok(());
    }
    if !allow && record.exists() {
        let hint = hint(REFUSAL, false);
        return Err(format!("{} has {REFUSAL}{hint}", card.address).into());
    }
    if allow && !module.is_in_use() {
        module.unload_if_idle()?;
        fs::write(record.path(), "").map_err(|error| record.failure("write", &error))?;
        module.load(&[PARAMETER])?;
    }
    Ok(())
}

/// Takes the permission back, unless a card still has the module.
pub fn revoke(host: &Host) -> Result {
    let (module, record) = (Module { host, name: MODULE }, record(host));
    if !record.exists() || module.is_in_use() {
        return Ok(());
    }
    module.unload_if_idle()?;
    fs::remove_file(record.path()).map_err(|error| record.failure("remove", &error))
}

/// What to add to the cause of a refusal.
pub fn hint(cause: &str, allowed: bool) -> &'static str {
    match (cause.contains(REFUSAL), allowed) {
        (false, _) => "",
        (true, false) => {
            "; 'scenicctl doctor' says how to turn it on, and --allow-unsafe-dma takes the risk"
        }
        (true, true) => "; the module must be loaded again for that, so unbind its other cards",
    }
}
