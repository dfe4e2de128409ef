// SPDX-License-Identifier: GPL-2.0

//! Synchronisation primitives that `kernel::sync` lacks.
//!
//! # Examples
//!
//! An interrupt handler finds the command that has ended by its number, and wakes its caller.
//!
//! ```
//! use kernel::{sync::Arc, time::Delta};
//! use kext::sync::{new_id_table, Completion, IdTable};
//!
//! fn on_interrupt(commands: &IdTable<Arc<Completion>>, id: u32) {
//!     commands.with(id, |done| done.complete());
//! }
//!
//! let commands = new_id_table!(16)?;
//! let done = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
//! commands.insert(3, done.clone())?;
//! on_interrupt(&commands, 3);
//! let outcome = done.wait_timeout(Delta::from_secs(1));
//! // From here on no handler uses the entry.
//! commands.remove(3);
//! outcome?;
//! # Ok::<(), Error>(())
//! ```

mod completion;
mod id_table;
mod ranges;

pub use crate::{new_id_table, new_spinlock_irq, series::SpinLockIrq};
pub use completion::Completion;
pub use id_table::IdTable;
pub use ranges::{RangeAllocator, TakenRange};

/// Creates a [`SpinLockIrq`] with a lock class of its own, and optionally a name.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($inner:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::SpinLockIrq::new(
            $inner,
            ::kernel::optional_name!($($name)?),
            ::kernel::static_lock_class!(),
        )
    };
}

use kernel::{
    prelude::*,
    time::{msecs_to_jiffies, Delta, Jiffies},
};

/// `delta` in jiffies, rounded up. A negative one is zero.
pub(crate) fn to_jiffies(delta: Delta) -> Jiffies {
    let micros = u64::try_from(delta.as_micros_ceil()).unwrap_or(0);
    msecs_to_jiffies(c_uint::try_from(micros.div_ceil(1000)).unwrap_or(c_uint::MAX))
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_sync)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_rounds_up_and_is_never_negative() {
        assert_eq!(to_jiffies(Delta::from_millis(-5)), 0);
        assert_eq!(to_jiffies(Delta::ZERO), 0);
        assert_eq!(to_jiffies(Delta::from_nanos(1)), 1);
        assert!(to_jiffies(Delta::from_secs(1 << 32)) > to_jiffies(Delta::from_secs(3600)));
    }

    #[test]
    fn each_event_ends_one_wait() {
        pin_init::stack_pin_init!(let completion = Completion::new());
        completion.complete();
        completion.complete();
        let waits = [(); 3].map(|()| completion.wait_timeout(Delta::from_millis(1)));
        assert_eq!(waits, [Ok(()), Ok(()), Err(ETIMEDOUT)]);
    }

    #[test]
    fn an_id_holds_one_value_until_it_is_removed() -> Result {
        let table = new_id_table!(4)?;
        table.insert(3, 'a')?;
        assert_eq!(table.insert(3, 'b'), Err(EEXIST));
        assert_eq!(table.with(3, |value| *value), Some('a'));
        assert_eq!(table.with(2, |value| *value), None);
        assert_eq!(table.remove(3), Some('a'));
        assert_eq!(table.remove(3), None);
        table.insert(3, 'b')
    }

    #[test]
    fn a_range_takes_the_lowest_gap_that_holds_it() -> Result {
        let ranges = RangeAllocator::new()?;
        let take = |count| ranges.take(count, 10..20);
        let (first, second, third) = (take(3)?, take(3)?, take(3)?);
        assert_eq!([first.start(), second.start(), third.start()], [10, 13, 16]);
        drop((second, take(0)?));
        assert_eq!(take(4).err(), Some(ENOMEM));
        assert_eq!(take(11).err(), Some(ENOMEM));
        assert_eq!(take(3)?.start(), 13);
        Ok(())
    }

    #[test]
    fn an_id_beyond_the_table_is_refused() -> Result {
        let table = new_id_table!(4)?;
        for id in [4, u32::MAX] {
            assert_eq!(table.insert(id, 'a'), Err(EINVAL));
            assert_eq!(table.with(id, |value| *value), None);
            assert_eq!(table.remove(id), None);
        }
        Ok(())
    }
}
