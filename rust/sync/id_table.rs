// SPDX-License-Identifier: GPL-2.0

//! A table from small numbers to objects, for interrupt handlers.

use crate::sync::SpinLockIrq;
use kernel::{prelude::*, sync::LockClassKey};

/// Makes an [`IdTable`] for the ids below `len`, with a lock class of its own.
#[macro_export]
macro_rules! new_id_table {
    ($len:expr) => {
        $crate::sync::IdTable::new(
            $len,
            ::kernel::optional_name!(),
            ::kernel::static_lock_class!(),
        )
    };
}

/// A table of fixed size that works in any context and never allocates after it is made.
///
/// Each slot has its own lock. So users of different ids never contend, users of one id run one
/// at a time, and once [`IdTable::remove`] returns nobody is using the value.
pub struct IdTable<T> {
    slots: Pin<KVBox<[Slot<T>]>>,
}

#[pin_data]
struct Slot<T> {
    #[pin]
    value: SpinLockIrq<Option<T>>,
}

impl<T: Unpin> IdTable<T> {
    /// Use [`new_id_table!`](crate::new_id_table).
    pub fn new(len: u32, name: &'static CStr, key: Pin<&'static LockClassKey>) -> Result<Self> {
        let slot = |_| try_pin_init!(Slot { value <- SpinLockIrq::new(None, name, key) });
        let slots = KVBox::pin_slice(slot, len.try_into()?, GFP_KERNEL)?;
        Ok(Self { slots })
    }

    fn slot(&self, id: u32) -> Option<&SpinLockIrq<Option<T>>> {
        Some(&self.slots.get(usize::try_from(id).ok()?)?.value)
    }

    /// Stores `value`. Fails with `EINVAL` if `id` is out of range, and `EEXIST` if it is taken.
    pub fn insert(&self, id: u32, value: T) -> Result {
        let mut slot = self.slot(id).ok_or(EINVAL)?.lock();
        if slot.is_some() {
            return Err(EEXIST);
        }
        *slot = Some(value);
        Ok(())
    }

    /// Takes the value out, after waiting for a running [`IdTable::with`].
    pub fn remove(&self, id: u32) -> Option<T> {
        self.slot(id)?.lock().take()
    }

    /// Runs `f` on the value, if there is one, with interrupts disabled.
    pub fn with<R>(&self, id: u32, f: impl FnOnce(&T) -> R) -> Option<R> {
        self.slot(id)?.lock().as_ref().map(f)
    }
}
