// SPDX-License-Identifier: GPL-2.0

//! The application table that the kernel keeps for a device.

use super::{Applications, DSCPS};
use crate::{
    bindings::{self, dcb_app},
    error::EOPNOTSUPP,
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

#[cfg(kext_kunit)]
#[kunit_tests(kext_dcb_app)]
mod tests {
    use super::*;

    const DSCP: u32 = bindings::IEEE_8021QAZ_APP_SEL_DSCP;
    const ETHER_TYPE: u32 = bindings::IEEE_8021QAZ_APP_SEL_ETHERTYPE;
    const EMPTY: Table = Table {
        dscp: [0; DSCPS],
        default: 0,
    };

    fn entry(selector: u32, protocol: u16, priority: u8) -> dcb_app {
        dcb_app {
            selector: selector as u8,
            priority,
            protocol,
        }
    }

    #[test]
    fn the_highest_priority_of_a_dscp_counts() -> Result {
        let mut table = EMPTY;
        for (priority, present, expected) in [
            (5, true, Some(Some(5))),
            (3, true, Some(Some(5))),
            (3, true, None),
            (5, false, Some(Some(3))),
            (5, false, None),
            (3, false, Some(None)),
        ] {
            let after = table.change(&entry(DSCP, 63, priority), present)?;
            assert_eq!(after.map(|after| after.dscp[63]), expected);
        }
        Ok(())
    }

    #[test]
    fn ether_type_zero_is_the_default() -> Result {
        let mut table = EMPTY;
        table.change(&entry(ETHER_TYPE, 0, 7), true)?;
        assert_eq!(table.applications().default, Some(7));
        Ok(())
    }

    #[test]
    fn an_entry_out_of_range_is_refused() {
        let mut table = EMPTY;
        for (entry, error) in [
            (entry(DSCP, 64, 0), EINVAL),
            (entry(DSCP, 0, 8), EINVAL),
            (entry(ETHER_TYPE, 0x8915, 0), EOPNOTSUPP),
        ] {
            assert_eq!(
                table.change(&entry, true).err().map(Error::from),
                Some(error)
            );
        }
    }
}
