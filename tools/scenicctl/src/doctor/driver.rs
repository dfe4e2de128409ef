// SPDX-License-Identifier: MIT
//! Whether the card answers, and has our driver in the right version.

use super::Finding;
use crate::card::{Card, Shell, NATIVE_MODULE};
use crate::devlink::{Devlink, Diagnosis};
use crate::host::Host;
use crate::identity::Identity;
use crate::pci::BUS;
use crate::{saved, Result, VERSION};

pub fn no_card() -> Finding {
    Finding::error(
        "no card is on the PCI bus",
        "Look for it with 'lspci -nn'. An FPGA that was programmed after the host had started \
         needs a warm reboot. Otherwise check the card's seat and its power cable.",
    )
}

pub fn unresponsive(card: &Card) -> Option<Finding> {
    card.pci.config().is_all_ones().then(|| {
        Finding::error(
            "the card does not answer: it reads as all ones",
            "It has lost power or its link, or was programmed anew. Remove it and scan the bus; \
             if it does not come back, reboot.",
        )
        .command(format!("echo 1 >{BUS}/devices/{}/remove", card.pci.address))
        .command(format!("echo 1 >{BUS}/rescan"))
    })
}

pub fn check(host: &Host, card: &Card, identity: &Identity) -> Finding {
    let address = card.pci.address;
    if let Some(module) = card.module() {
        return version(host, module);
    }
    match (card.shell, card.pci.driver()) {
        (Shell::Native, None) => unbound(host, card),
        (Shell::Native, Some(other)) => Finding::error(
            format!("{other} has the card"),
            "Unless that is meant, as for a virtual machine, take it back.",
        )
        .command(format!(
            "echo {address} >{BUS}/devices/{address}/driver/unbind"
        ))
        .command(format!("scenicctl bind {address}")),
        (_, Some(other)) => Finding::note(
            format!("{other} has the card, which may run Coyote, OpenNIC or another design"),
            format!("To see which, unbind {other} and go on with 'scenicctl probe'."),
        ),
        (_, None) => unbound_alveo(host, card, identity),
    }
}

fn unbound_alveo(host: &Host, card: &Card, identity: &Identity) -> Finding {
    let address = card.pci.address;
    let probe = format!("scenicctl probe {address}");
    if let Some(problem) = &identity.problem {
        return match identity.shell {
            // It may be there for another purpose.
            Shell::Unknown => Finding::warning(&problem.message, &problem.advice),
            _ => Finding::error(&problem.message, &problem.advice),
        };
    }
    if let Some(why) = &identity.unread {
        return Finding::warning(
            format!(
                "no driver has the card, which may run Coyote, OpenNIC or another design: {why}"
            ),
            "See what it is, and go on with 'scenicctl bind'.",
        )
        .command(probe);
    }
    let message = format!(
        "no driver has the card, which runs {}",
        identity.shell.title()
    );
    let saved = saved::Saved::read(host, address).ok().flatten();
    if saved.is_some_and(|saved| saved.shell == identity.shell) {
        Finding::warning(
            message,
            "Restore its saved binding. If that fails, this says why.",
        )
        .command(format!("scenicctl restore {address}"))
    } else if identity.shell == Shell::Coyote {
        Finding::warning(message, "Find its layout, and go on with 'scenicctl bind'.")
            .command(probe)
    } else {
        Finding::warning(message, "Bind it. With --persist, that lasts across boots.")
            .command(format!("scenicctl bind {address}"))
    }
}

fn unbound(host: &Host, card: &Card) -> Finding {
    let (address, module) = (card.pci.address, NATIVE_MODULE);
    let bind = format!("scenicctl bind {address}");
    if let Some(other) = card.pci.driver_override().filter(|name| name != module) {
        return Finding::error(
            format!("driver_override keeps the card for {other}"),
            "Unless that is meant, bind ours.",
        )
        .command(bind);
    }
    if host.module(module).exists() {
        return Finding::error(
            format!("{module} is loaded, but not bound to the card"),
            "Bind it. If it refuses the card, this says why.",
        )
        .command(bind);
    }
    match host.run("modprobe", &["--dry-run", module]) {
        Ok(_) => Finding::error(
            format!("{module} is not loaded"),
            "Load it. If its key is rejected, Secure Boot is on: enrol the key that DKMS signs \
             with, by 'mokutil --import /var/lib/dkms/mok.pub' and a reboot.",
        )
        .command(format!("modprobe {module}")),
        Err(_) => Finding::error(
            format!(
                "{module} is not installed for Linux {}",
                host.kernel_release()
            ),
            "Install the package scenic-dkms and this kernel's headers. If both are there, \
             'dkms autoinstall' builds the module or says what it lacks.",
        ),
    }
}

fn version(host: &Host, module: &str) -> Finding {
    match host.module(module).at("version").text() {
        Some(version) if version == VERSION => Finding::ok(format!(
            "{module} {version} on Linux {}",
            host.kernel_release()
        )),
        Some(version) => Finding::warning(
            format!("{module} {version} is loaded, but scenicctl is {VERSION}"),
            "Install one version of both. After an upgrade the old module runs until it is \
             unloaded or the host reboots.",
        ),
        None => Finding::unknown(
            format!("{module} is bound, but does not tell its version"),
            format!("Install the modules of version {VERSION}, and load them."),
        ),
    }
}

pub fn health(devlink: &Devlink, diagnosis: &Result<Diagnosis>) -> Finding {
    match diagnosis {
        Ok(diagnosis) if diagnosis.state == "alive" => Finding::ok(match devlink.firmware() {
            Some(firmware) => format!("the card runs firmware {firmware}"),
            None => "the card runs".into(),
        }),
        Ok(Diagnosis { fault, .. }) => Finding::error(
            format!(
                "the card has failed: {}",
                fault.as_deref().unwrap_or("see dmesg")
            ),
            "Keep what 'devlink health dump show' prints for a report, and reset the card.",
        )
        .command(format!(
            "devlink health recover {} reporter card",
            devlink.handle
        )),
        Err(error) => without_devlink(error),
    }
}

pub fn without_devlink(error: &crate::Error) -> Finding {
    Finding::unknown(
        error.to_string(),
        "Run this as root, with iproute2 installed.",
    )
}
