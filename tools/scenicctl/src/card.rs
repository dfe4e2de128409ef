// SPDX-License-Identifier: MIT
//! The cards of a host, and what their drivers have registered.

use scenic_abi::registers::{DEVICE_ID, VENDOR_ID};
use serde::{Deserialize, Serialize};

use crate::coyote::{self, Layout};
use crate::host::{Host, Node};
use crate::pci::{Address, Device, Id};
use crate::{opennic, Result};

pub const NATIVE_MODULE: &str = "scenic";
const NATIVE_ID: Id = Id(VENDOR_ID, DEVICE_ID);

/// The interface that a card shows to the host. A saved binding names one of two.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    Coyote,
    OpenNic,
    #[serde(skip_deserializing)]
    Native,
    #[serde(skip_deserializing)]
    RecoNic,
    #[serde(skip_deserializing)]
    Unknown,
}

pub struct Card {
    pub pci: Device,
    /// What its id and its driver tell. Designs that share an id are `Unknown` until one of our
    /// drivers is bound, and `Identity` tells them apart.
    pub shell: Shell,
}

impl Card {
    pub fn all(host: &Host) -> Vec<Self> {
        let devices = Device::all(host).into_iter();
        devices.filter_map(Self::recognise).collect()
    }

    /// The card at `address`, or else all of them.
    pub fn select(host: &Host, address: Option<Address>) -> Result<Vec<Self>> {
        match address {
            Some(address) => Ok(vec![Self::find(host, address)?]),
            None => Ok(Self::all(host)),
        }
    }

    pub fn find(host: &Host, address: Address) -> Result<Self> {
        let [first, second] = opennic::IDS;
        let refusal = format!("{address} has neither the id {NATIVE_ID} nor {first} nor {second}");
        Ok(Self::recognise(Device::find(host, address)?).ok_or(refusal)?)
    }

    fn recognise(pci: Device) -> Option<Self> {
        let shell = match pci.id()? {
            NATIVE_ID => Shell::Native,
            coyote::ID if Layout::bound_to(&pci).is_some() => Shell::Coyote,
            id if !opennic::IDS.contains(&id) => return None,
            _ if pci.driver().as_deref() == Some(opennic::MODULE) => Shell::OpenNic,
            _ => Shell::Unknown,
        };
        Some(Self { pci, shell })
    }

    /// The module of ours that has it.
    pub fn module(&self) -> Option<&'static str> {
        match self.shell {
            Shell::Native if self.pci.driver().as_deref() != Some(NATIVE_MODULE) => None,
            shell => shell.module(),
        }
    }

    pub fn is_ours(&self) -> bool {
        self.module().is_some()
    }

    /// Its network interface, if that is in this namespace.
    pub fn netdev(&self) -> Option<Node> {
        self.child("net")
    }

    /// Its own RDMA device, if that is in this namespace.
    pub fn rdma(&self) -> Option<Node> {
        self.child("infiniband")
    }

    pub fn soft_roce(&self, host: &Host) -> Option<Node> {
        crate::soft_roce::find(host, &self.netdev()?.name())
    }

    pub fn uverbs(&self) -> Option<Node> {
        self.child("infiniband_verbs")
    }

    fn child(&self, class: &str) -> Option<Node> {
        self.pci.dir.at(class).children().into_iter().next()
    }
}

impl Shell {
    /// As in JSON and in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Coyote => "coyote",
            Self::OpenNic => "opennic",
            Self::RecoNic => "reconic",
            Self::Unknown => "unknown",
        }
    }

    /// As in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Native => "the native interface",
            Self::Coyote => "Coyote",
            Self::OpenNic => "OpenNIC",
            Self::RecoNic => "RecoNIC",
            Self::Unknown => "an unknown design",
        }
    }

    /// The name of our module for it.
    pub fn module(self) -> Option<&'static str> {
        match self {
            Self::Native => Some(NATIVE_MODULE),
            Self::Coyote => Some(coyote::MODULE),
            Self::OpenNic => Some(opennic::MODULE),
            Self::RecoNic | Self::Unknown => None,
        }
    }
}
