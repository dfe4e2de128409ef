// SPDX-License-Identifier: GPL-2.0

//! One PCI function: what is set up at probe, and what is redone around a reset.

use crate::{
    clock,
    compute::Units,
    congestion::Congestion,
    devlink::Devlink,
    hints::{HintUpdates, Hints},
    hw::ActiveCard,
    module_parameters,
    net::{self, Ethernet},
    verbs::{self, Rdma},
};
use kernel::{pci::IdTable, prelude::*, sync::Arc};
use kext::{binding::Binding, irq, pci, ptp, trace};
use scenic_abi::{
    registers::{DEVICE_ID, VENDOR_ID},
    wqe::MAX_MESSAGE,
};

kext::pci_device_table!(PCI_TABLE, [(pci::device_id(VENDOR_ID, DEVICE_ID), ())]);

/// A bound card. Teardown is the order of the fields.
pub(crate) struct Function {
    _devlink: Devlink,
    rdma: Rdma,
    ethernet: Ethernet,
    _clock: Option<ptp::Registration>,
    congestion: Arc<Congestion>,
    units: Arc<Units>,
    _hints: HintUpdates,
    running: ActiveCard,
}

impl pci::Driver for Function {
    const ID_TABLE: IdTable<()> = &PCI_TABLE;
    const DMA_BITS: u32 = u64::BITS;
    const DMA_SEGMENT_SIZE: u32 = MAX_MESSAGE;
    const STEERING_TAGS: bool = true;

    // The parts are not inlined. Their frames would add up, and lie below the RDMA core's clients.
    fn probe(binding: &Arc<Binding>) -> Result<Self> {
        let vectors = match kext::parameter!(module_parameters::vectors) {
            0 => irq::online_cpus(),
            asked => asked,
        };
        let running = ActiveCard::probe(binding, vectors)?;
        let card = running.card();
        let (hints, following) = Hints::start(card)?;
        let congestion = Congestion::new(card)?;
        let units = Units::new(card)?;
        let clock = clock::probe(card)?;
        let ethernet = net::probe(card, clock.as_ref())?;
        let rdma = verbs::probe(card, &units, ethernet.netdev())?;
        let devlink = Devlink::register(
            card,
            hints,
            congestion.clone(),
            units.clone(),
            ethernet.split(),
        )?;

        let firmware = card.identity().firmware;
        dev_info!(
            card.device(),
            "firmware {}.{}, {} MSI-X vectors\n",
            firmware.major,
            firmware.minor,
            card.vectors().len()
        );
        binding.log_link_status();
        Ok(Self {
            _devlink: devlink,
            rdma,
            ethernet,
            _clock: clock,
            congestion,
            units,
            _hints: following,
            running,
        })
    }

    fn pause(&self) {
        self.running.card().halt();
        self.ethernet.pause();
        trace::reset(self.running.card().device(), fmt!("paused"));
    }

    fn resume(&self) -> Result {
        let dev = self.running.card().device();
        // A reset by the administrator can come between a bus error's pause and its resume.
        self.pause();
        match self.restart() {
            Ok(()) => dev_info!(dev, "the card is running again\n"),
            Err(error) => {
                dev_err!(dev, "cannot start the card again: {:?}\n", error);
                self.pause();
                return Err(error);
            }
        }
        Ok(())
    }
}

impl Function {
    fn restart(&self) -> Result {
        let card = self.running.card();
        card.restart()?;
        trace::reset(card.device(), fmt!("started"));
        self.congestion.replay()?;
        self.units.replay()?;
        // Consumers reconnect when the port comes up, so that is last.
        self.rdma.restore()?;
        self.ethernet.resume()?;
        trace::reset(card.device(), fmt!("restored"));
        card.health_changed().schedule();
        Ok(())
    }
}
