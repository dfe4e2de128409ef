// SPDX-License-Identifier: GPL-2.0

//! Allocation of object numbers, which software chooses (§3).

use kernel::{bitmap::BitmapVec, prelude::*, sync::Arc};
use kext::sync::{new_spinlock_irq, SpinLockIrq};

/// A range of numbers. They are handed out in a cycle, so that a freed one rests for as long as
/// possible and late packets for it find nothing.
#[pin_data]
pub(crate) struct IdAllocator {
    first: u32,
    count: u32,
    #[pin]
    state: SpinLockIrq<State>,
}

struct State {
    taken: BitmapVec,
    next: usize,
}

impl IdAllocator {
    /// The `count` numbers from `first` on.
    pub(crate) fn new(first: u32, count: u32) -> Result<Arc<Self>> {
        first.checked_add(count).ok_or(EOVERFLOW)?;
        let taken = BitmapVec::new(count.try_into()?, GFP_KERNEL)?;
        let numbers = pin_init!(Self {
            first,
            count,
            state <- new_spinlock_irq!(State { taken, next: 0 }),
        });
        Arc::pin_init(numbers, GFP_KERNEL)
    }

    /// How many numbers the range has.
    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// Takes a free number, or fails with `ENOMEM`. Works in any context.
    pub(crate) fn take(self: &Arc<Self>) -> Result<Id> {
        let mut state = self.state.lock();
        let free = [state.next, 0]
            .into_iter()
            .filter(|&from| from < state.taken.len())
            .find_map(|from| state.taken.next_zero_bit(from))
            .ok_or(ENOMEM)?;
        let value = self.first + u32::try_from(free)?;
        state.taken.set_bit(free);
        state.next = free + 1;
        Ok(Id {
            range: self.clone(),
            value,
        })
    }
}

/// A number that is taken until this is dropped.
pub(crate) struct Id {
    range: Arc<IdAllocator>,
    value: u32,
}

impl Id {
    pub(crate) fn get(&self) -> u32 {
        self.value
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        let bit = (self.value - self.range.first) as usize;
        self.range.state.lock().taken.clear_bit(bit);
    }
}
