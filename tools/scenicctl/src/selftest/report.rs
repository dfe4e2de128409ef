// SPDX-License-Identifier: MIT
//! What a self-test has found.

use std::fmt::Display;

use serde::Serialize;

use super::evidence::Counters;
use crate::card::{Card, Shell};
use crate::host::Host;
use crate::identity::Identity;
use crate::pci::{Address, Id, Link};
use crate::{iommu, Result, Status, VERSION};

#[derive(Serialize)]
pub struct Report {
    /// The worst among the tests.
    pub result: Verdict,
    pub scenicctl: &'static str,
    pub kernel: String,
    pub address: Address,
    pub id: Option<Id>,
    pub subsystem: Option<Id>,
    pub pcie: Option<Link>,
    pub best_pcie: Option<Link>,
    pub iommu: Option<String>,
    pub shell: Shell,
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub firmware: Option<String>,
    pub netdev: Option<String>,
    pub carrier: Option<bool>,
    pub tests: Vec<Test>,
    pub counters: Option<Counters>,
    pub kernel_log: Option<Vec<String>>,
    #[serde(skip)]
    pub has_driver_tests: bool,
}

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Untested,
    Failed,
}

#[derive(Serialize)]
pub struct Test {
    pub name: String,
    pub result: Verdict,
    pub detail: Option<String>,
}

impl Report {
    pub fn new(host: &Host, card: &Card, identity: &Identity) -> Self {
        let pci = &card.pci;
        Self {
            result: Verdict::Passed,
            scenicctl: VERSION,
            kernel: host.kernel_release(),
            address: pci.address,
            id: pci.id(),
            subsystem: pci.subsystem(),
            pcie: pci.link(),
            best_pcie: pci.best_link(),
            iommu: iommu::domain(pci),
            shell: identity.shell,
            driver: None,
            driver_version: None,
            firmware: None,
            netdev: None,
            carrier: None,
            tests: Vec::new(),
            counters: None,
            kernel_log: None,
            has_driver_tests: false,
        }
    }

    pub fn add(&mut self, test: Test) {
        self.result = self.result.max(test.result);
        self.tests.push(test);
    }

    /// A card that is not left as it was found is a failure too.
    pub fn note_clean_up(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.add(Test::failed("Clean-up", error));
        }
    }

    pub fn status(&self) -> Status {
        match self.result {
            Verdict::Passed => Status::Good,
            Verdict::Untested => Status::Warnings,
            Verdict::Failed => Status::Errors,
        }
    }
}

impl Test {
    pub fn passed(name: &str) -> Self {
        Self::new(name, Verdict::Passed)
    }

    pub fn untested(name: &str, why: impl Display) -> Self {
        Self::new(name, Verdict::Untested).saying(why)
    }

    pub fn failed(name: &str, why: impl Display) -> Self {
        Self::new(name, Verdict::Failed).saying(why)
    }

    pub fn of(name: &str, outcome: &Result) -> Self {
        match outcome {
            Ok(()) => Self::passed(name),
            Err(error) => Self::failed(name, error),
        }
    }

    pub fn saying(mut self, detail: impl Display) -> Self {
        self.detail = Some(detail.to_string());
        self
    }

    fn new(name: &str, result: Verdict) -> Self {
        Self {
            name: name.into(),
            result,
            detail: None,
        }
    }
}
