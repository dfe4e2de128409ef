// SPDX-License-Identifier: GPL-2.0

//! One PCI function: what is set up at probe, and what is redone around a reset.

use crate::{card::Card, counters::SAMPLE_INTERVAL, memory, net::Ethernet, scu};
use core::marker::PhantomData;
use kernel::{device_id::IdArray, pci::IdTable, prelude::*, sync::Arc};
use kext::{
    binding::{Binding, Registered},
    log::refuse_device,
    new_work, pci,
};
use scenic_abi::coyote::shell::Layout;

/// What the name of one of the module's PCI drivers says.
pub(crate) trait Name: Send + Sync + 'static {
    const LAYOUT: Option<Layout>;
}

pub(crate) enum Fork {}
pub(crate) enum Upstream {}
pub(crate) enum Unspecified {}

impl Name for Fork {
    const LAYOUT: Option<Layout> = Some(Layout::Fork);
}

impl Name for Upstream {
    const LAYOUT: Option<Layout> = Some(Layout::Upstream);
}

impl Name for Unspecified {
    const LAYOUT: Option<Layout> = None;
}

/// Samples the counters now, and then often enough to see every wrap.
fn keep_sampling(card: &Arc<Card>) -> Result<Registered> {
    card.counters.sample(&card.shell);
    let work = new_work!()?;
    let (again, sampled) = (work.clone(), card.clone());
    let attached = work.attach(&card.binding, move || {
        sampled.counters.sample(&sampled.shell);
        again.schedule_after(SAMPLE_INTERVAL);
    })?;
    work.schedule_after(SAMPLE_INTERVAL);
    Ok(attached)
}

/// A bound card. Teardown is the order of the fields.
pub(crate) struct Function<N> {
    _scus: KVec<Registered>,
    ethernet: Ethernet,
    _sampling: Registered,
    card: Arc<Card>,
    _name: PhantomData<N>,
}

impl<N: Name> pci::Driver for Function<N> {
    const ID_TABLE: IdTable<()> = &IdArray::new_without_index([]);
    const DMA_BITS: u32 = memory::DMA_BITS;

    fn probe(binding: &Arc<Binding>) -> Result<Self> {
        let Some(layout) = N::LAYOUT else {
            let _ = refuse_device!(
                binding,
                "no register layout given: bind to scenic_coyote_fork or scenic_coyote_upstream"
            );
            return Err(EINVAL);
        };
        let card = Card::probe(binding, layout)?;
        let function = Self {
            _sampling: keep_sampling(&card)?,
            ethernet: Ethernet::register(&card)?,
            _scus: scu::register(&card)?,
            card,
            _name: PhantomData,
        };
        function.card.shell.log_features(binding);
        binding.log_link_status();
        Ok(function)
    }

    fn pause(&self) {
        self.ethernet.0.pause();
        self.card.counters.set_paused(&self.card.shell, true);
    }

    fn resume(&self) -> Result {
        self.card.counters.set_paused(&self.card.shell, false);
        self.ethernet.0.resume().inspect_err(|error| {
            dev_err!(
                self.card.device(),
                "cannot start the card again: {:?}\n",
                error
            );
        })
    }
}
