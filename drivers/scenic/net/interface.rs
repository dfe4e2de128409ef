// SPDX-License-Identifier: GPL-2.0

//! What the network stack asks of the interface.

use super::{
    napi::ChannelNapi,
    port::Settings,
    split::LONGEST_UNSPLIT,
    tx::{self, TxQueue},
    Nic,
};
use kernel::prelude::*;
use kext::net::{
    dcb,
    ethtool::Ops,
    restart,
    skb::SkBuff,
    stats::{LinkStats, RxQueueStats, TxQueueStats},
    xdp::Program,
    Driver, Features, Interface, Locked, MacAddress, OpsLocked, Refusal, RxMode,
};
use scenic_abi::registers;

impl Nic {
    pub(super) fn port_settings(&self) -> Settings {
        *self.state.lock().port.settings()
    }

    pub(super) fn update_port(&self, change: impl FnOnce(&mut Settings)) -> Result {
        self.state.lock().port.update(&self.card, change)
    }
}

#[vtable]
impl Driver for Nic {
    type Transmitter = TxQueue;
    type Napi = ChannelNapi;

    const ETHTOOL: Ops<Self> = Ops::BASIC
        .with_diagnostics()
        .with_link()
        .with_flow_control()
        .with_queues()
        .with_tunables();

    const RESTART: Option<restart::Ops<Self>> = Some(restart::Ops::ALL);

    fn ethtool_ops(&self) -> Ops<Self> {
        let (caps, mut ops) = (self.card.caps(), Self::ETHTOOL);
        if caps.rss_contexts != 0 {
            ops = ops.with_rss_contexts();
        }
        if caps.flow_rules != 0 {
            ops = ops.with_flows();
        }
        if self.card.has(registers::Features::HASH_OPTIONS) {
            ops = ops.with_symmetric_rss();
        }
        ops
    }

    fn header_split(&self) -> Option<u32> {
        self.card
            .has(registers::Features::HEADER_SPLIT)
            .then_some(LONGEST_UNSPLIT)
    }

    fn dcb_ops(&self) -> Option<dcb::Ops<Self>> {
        self.card
            .has(registers::Features::PRIORITY_PAUSE)
            .then_some(dcb::Ops::ALL)
    }

    fn open(&self, dev: &Locked<Self>) -> Result {
        // The interface may have lost its table on the way to this namespace.
        if self.card.has(registers::Features::PRIORITY_PAUSE) {
            self.apply_app_table(dev, &dcb::Applications::of(dev))?;
        }
        self.up(dev)
    }

    fn stop(&self, dev: &Locked<Self>) {
        self.down(dev);
    }

    fn link_stats(&self) -> LinkStats {
        self.stats.link(&self.card)
    }

    fn rx_queue_stats(&self, queue: u32) -> RxQueueStats {
        self.stats
            .channel(queue)
            .map(|stats| stats.rx())
            .unwrap_or_default()
    }

    fn tx_queue_stats(&self, queue: u32) -> TxQueueStats {
        self.stats
            .channel(queue)
            .map(|stats| stats.tx())
            .unwrap_or_default()
    }

    /// A frame takes as many buffers as it needs, so the queues stay as they are.
    fn change_mtu(&self, _dev: &Locked<Self>, mtu: u32) -> Result<(), Refusal> {
        Ok(self.update_port(|port| port.mtu = mtu)?)
    }

    fn set_address(&self, _dev: &Locked<Self>, address: MacAddress) -> Result {
        self.update_port(|port| port.mac = address)
    }

    fn set_rx_mode(&self, _dev: &Locked<Self>, mode: &RxMode<'_>) -> Result {
        self.state.lock().port.set_rx_mode(&self.card, mode)
    }

    fn set_vlan(&self, _dev: &Interface<Self>, id: u16, member: bool) -> Result {
        self.state.lock().port.set_vlan(&self.card, id, member)
    }

    fn set_features(&self, _dev: &Locked<Self>, features: Features) -> Result {
        if !features.contains(Features::NTUPLE) {
            self.state.lock().steering.clear_rules(&self.card)?;
        }
        self.update_port(|port| port.features = features)
    }

    #[inline]
    fn check_features(&self, skb: &SkBuff, features: Features) -> Features {
        tx::check_features(skb, features)
    }

    fn select_queue(&self, skb: &SkBuff) -> Option<u32> {
        self.classifier.select_queue(skb)
    }

    fn set_xdp(&self, _dev: &OpsLocked<Self>, program: Option<&Program>) -> Result<(), Refusal> {
        if program.is_none() {
            self.state.lock().port.remove_xdp(&self.card);
            self.split.remove_xdp();
            return Ok(());
        }
        if !self.port_settings().runs_xdp {
            let split = self.split.update(|settings| settings.runs_xdp = true);
            split
                .and_then(|()| self.update_port(|port| port.runs_xdp = true))
                .inspect_err(|_| self.split.remove_xdp())?;
        }
        Ok(())
    }

    fn tx_timeout(&self, _dev: &Interface<Self>, _queue: u32) {
        self.card.report_fault(c"a transmit queue has stalled");
    }

    fn work(&self, dev: &Locked<Self>) {
        self.update_carrier(dev);
    }
}
