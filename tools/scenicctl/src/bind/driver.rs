// SPDX-License-Identifier: MIT
//! Choosing the PCI driver for a card, and giving the card to it.

use super::{unsafe_dma, Options};
use crate::card::{Card, Shell, NATIVE_MODULE};
use crate::coyote::{self, Layout};
use crate::host::Host;
use crate::identity::Identity;
use crate::kernel_log::KernelLog;
use crate::module::Module;
use crate::pci::BUS;
use crate::{opennic, Result};

pub struct Driver {
    pub shell: Shell,
    pub module: &'static str,
    pub layout: Option<Layout>,
    pub allow_unsafe_dma: bool,
}

impl Driver {
    pub fn is_ours(name: &str) -> bool {
        [NATIVE_MODULE, opennic::MODULE].contains(&name) || name.starts_with(coyote::MODULE)
    }

    /// Checks the options against the card, and changes nothing.
    pub fn choose(card: &Card, identity: &Identity, options: &Options) -> Result<Self> {
        let (pci, address) = (&card.pci, card.pci.address);
        let taken = |bound| format!("{bound} has {address}; unbind it first").into();
        if let Some(other) = pci.driver().filter(|_| !card.is_ours()) {
            return Err(taken(other));
        }
        let shell = identity.candidate;
        // The Coyote driver has its own words for each fault of a shell.
        let problem = identity.problem.as_ref().filter(|_| shell != Shell::Coyote);
        let (None, Some(module)) = (problem, shell.module()) else {
            let why = problem.map_or(String::new(), |problem| format!(": {problem}"));
            return Err(format!("no driver of ours can have {address}{why}").into());
        };
        let driver = Self {
            shell,
            module,
            layout: options.layout.or(Layout::bound_to(pci)),
            allow_unsafe_dma: options.allow_unsafe_dma,
        };
        let has = |rest| Err(format!("{address} has {}, {rest}", shell.title()).into());
        match (shell, driver.layout) {
            (Shell::Coyote, None) => Err(format!(
                "give --layout fork or --layout upstream; 'scenicctl probe {address}' helps to \
                 tell which"
            )
            .into()),
            (Shell::Coyote, Some(_)) => match pci.driver() {
                Some(bound) if bound != driver.name() => Err(taken(bound)),
                _ => Ok(driver),
            },
            (_, Some(_)) => has("which has no layouts"),
            _ if options.allow_unsafe_dma => has("and --allow-unsafe-dma is for Coyote alone"),
            (Shell::Native, _) if options.soft_roce => has("which has offloaded verbs of its own"),
            _ => Ok(driver),
        }
    }

    pub fn name(&self) -> String {
        self.layout.map_or(self.module.into(), Layout::driver)
    }

    /// Binds the card unless it is bound. A failure leaves its override as it was.
    pub fn attach(&self, host: &Host, card: &Card) -> Result {
        if card.is_ours() {
            return Ok(());
        }
        // With an earlier override still there, loading the module could bind another layout.
        let earlier = card.pci.driver_override();
        card.pci.set_driver_override(None)?;
        self.load_and_bind(host, card).or_else(|error| {
            card.pci.set_driver_override(earlier.as_deref())?;
            Err(error)
        })
    }

    fn load_and_bind(&self, host: &Host, card: &Card) -> Result {
        let (pci, address, driver) = (&card.pci, card.pci.address, self.name());
        let dir = host.at(BUS).at("drivers").at(&driver);
        if !dir.exists() {
            let name = self.module;
            Module { host, name }.load()?;
        }
        if self.shell != Shell::Native {
            pci.set_driver_override(Some(&driver))?;
        } else if card.is_ours() {
            return Ok(());
        }

        // The write gives an errno at most. The driver's words are in the kernel's log.
        let log = KernelLog::from_now(host);
        let bind = || dir.at("bind").write(&address.to_string());
        let outcome = match self.allow_unsafe_dma {
            true => unsafe_dma::allow_during(host, bind),
            false => bind(),
        };
        let prefix = format!("{driver} {address}: ");
        let warnings = log.map_or_else(Vec::new, |log| log.warnings(&prefix));
        let Err(error) = outcome else {
            for warning in warnings {
                eprintln!("scenicctl: {driver} warns: {warning}");
            }
            return Ok(());
        };
        let refusal = warnings
            .iter()
            .find_map(|line| line.strip_prefix("refused: "));
        Err(match refusal.or(warnings.first().map(String::as_str)) {
            Some(cause) => {
                let cause = unsafe_dma::explain(cause);
                format!("{driver} refused {address}: {cause}").into()
            }
            None => format!("{error}; see dmesg").into(),
        })
    }
}
