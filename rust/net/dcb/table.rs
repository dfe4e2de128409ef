// SPDX-License-Identifier: GPL-2.0

//! The application table that the kernel keeps for a device.

use super::{Applications, DSCPS};
use crate::{
    bindings::{self, dcb_app},
    net::{Device, Refusal},
};
use kernel::prelude::*;

/// The application table, with a bit for the priority of each entry.
pub(super) struct Table {
    dscp: [u8; DSCPS],
    default: u8,
}

impl Table {
    pub(super) fn of(dev: &Device) -> Self {
        let mut dscp = bindings::dcb_ieee_app_dscp_map::default();
        // SAFETY: The device is valid, and the map is only written to.
        let default = unsafe {
            bindings::dcb_ieee_getapp_dscp_prio_mask_map(dev.as_raw(), &mut dscp);
            bindings::dcb_ieee_getapp_default_prio_mask(dev.as_raw())
        };
        Self {
            dscp: dscp.map,
            default,
        }
    }

    /// Adds `entry` if it is absent and `present` is wanted, or removes it in the opposite case.
    /// Gives what the table then says, or `None` if it was so already.
    pub(super) fn change(
        &mut self,
        entry: &dcb_app,
        present: bool,
    ) -> Result<Option<Applications>, Refusal> {
        let priorities = match (entry.selector.into(), entry.protocol) {
            (bindings::IEEE_8021QAZ_APP_SEL_ETHERTYPE, 0) => &mut self.default,
            (bindings::IEEE_8021QAZ_APP_SEL_DSCP, dscp) => self
                .dscp
                .get_mut(usize::from(dscp))
                .ok_or(Refusal::new(EINVAL, c"a DSCP goes up to 63"))?,
            _ => {
                let reason = c"the application table takes only dscp-prio and default-prio";
                return Err(Refusal::new(EOPNOTSUPP, reason));
            }
        };
        let bit = 1u8
            .checked_shl(entry.priority.into())
            .ok_or(Refusal::new(EINVAL, c"priorities go up to 7"))?;
        if (*priorities & bit != 0) == present {
            return Ok(None);
        }
        *priorities ^= bit;
        Ok(Some(self.applications()))
    }

    pub(super) fn applications(&self) -> Applications {
        // CAST: The logarithm of a byte is below eight.
        let highest = |priorities: u8| priorities.checked_ilog2().map(|bit| bit as u8);
        Applications {
            dscp: self.dscp.map(highest),
            default: highest(self.default),
        }
    }
}
