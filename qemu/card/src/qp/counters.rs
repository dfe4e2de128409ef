// SPDX-License-Identifier: MIT

//! A QP's completion counters (§16).

use scenic_abi::command::qp::{CompletionCounts, CountQp, QpType};
use scenic_abi::command::Status;
use scenic_abi::memory::Access;
use scenic_abi::wqe::Segment;
use zerocopy::IntoBytes;

use super::context::Context;
use crate::env::Env;
use crate::limits::require;
use crate::queue::QueueError;
use crate::Atomic;

/// The bytes in a counter.
pub const WORD: u32 = size_of::<u64>() as u32;

type Words = [u64; size_of::<CompletionCounts>() / size_of::<u64>()];

struct CounterSet {
    place: Segment,
    counts: CompletionCounts,
    /// As host memory has them.
    published: CompletionCounts,
}

#[derive(Default)]
pub struct Counters {
    set: Option<Box<CounterSet>>,
}

impl Counters {
    #[inline]
    pub fn are_enabled(&self) -> bool {
        self.set.is_some()
    }

    pub fn set_counters(
        &mut self,
        env: &mut Env,
        context: &Context,
        command: CountQp,
    ) -> Result<(), Status> {
        require(command.reserved == 0 && matches!(context.kind, QpType::Rc | QpType::Uc))?;
        if command.key == 0 {
            self.set = None;
            return Ok(());
        }
        let place = Segment {
            address: command.address,
            length: size_of::<CompletionCounts>() as u32,
            key: command.key,
        };
        let view = env
            .shared
            .keys
            .local(context.domain(), &place, Access::LOCAL_WRITE);
        let view = view
            .filter(|view| view.is_aligned())
            .ok_or(Status::BadField)?;
        let zeros = CompletionCounts::default();
        view.write(env.host, zeros.as_bytes(), None)?;
        self.set = Some(Box::new(CounterSet {
            place,
            counts: zeros,
            published: zeros,
        }));
        Ok(())
    }

    /// Adds one to the counter that `choose` gives.
    #[inline]
    pub fn count(&mut self, choose: impl FnOnce(&mut CompletionCounts) -> &mut u64) {
        if let Some(set) = &mut self.set {
            *choose(&mut set.counts) += 1;
        }
    }

    /// Writes the counts that have changed. It stops counting if that cannot be done.
    #[inline(never)]
    pub fn publish_counts(&mut self, env: &mut Env, context: &Context) -> Result<(), QueueError> {
        let domain = context.domain();
        let Some(set) = self.set.as_mut().filter(|it| it.counts != it.published) else {
            return Ok(());
        };
        let old: Words = zerocopy::transmute!(std::mem::replace(&mut set.published, set.counts));
        let new: Words = zerocopy::transmute!(set.counts);
        let view = env
            .shared
            .keys
            .local(domain, &set.place, Access::LOCAL_WRITE);
        let is_written = view.filter(|view| view.is_aligned()).is_some_and(|view| {
            (0..new.len()).filter(|&at| new[at] != old[at]).all(|at| {
                let word = view.skip(at as u32 * WORD);
                word.atomic(env.host, Atomic::Swap(new[at])).is_ok()
            })
        });
        if !is_written {
            self.set = None;
            return Err(QueueError);
        }
        Ok(())
    }
}
