// SPDX-License-Identifier: MIT
//! What the IOMMU does with a card's DMA, and how to make it translate.

use crate::host::Host;
use crate::pci::Device;

/// Words of the kernel's command line that keep the IOMMU from translating.
const HINDRANCES: [&str; 5] = [
    "iommu=off",
    "intel_iommu=off",
    "amd_iommu=off",
    "iommu=pt",
    "iommu.passthrough=1",
];
const HOW: &str = "On Debian, that is GRUB_CMDLINE_LINUX in /etc/default/grub; \
                   then run update-grub and reboot.";

/// The type of the card's domain as sysfs names it, or `None` without an IOMMU.
pub fn domain(card: &Device) -> Option<String> {
    let group = card.dir.at("iommu_group").resolve()?;
    Some(group.at("type").text().unwrap_or("unknown".into()))
}

pub fn translates(card: &Device) -> bool {
    matches!(domain(card).as_deref(), Some("DMA" | "DMA-FQ"))
}

/// What this host needs, for a card whose DMA is not translated.
pub fn remedy(host: &Host, card: &Device) -> String {
    let line = host.at("/proc/cmdline").text().unwrap_or_default();
    let words = line.split_whitespace();
    let hindrances = Vec::from_iter(words.filter(|word| HINDRANCES.contains(word))).join(" and ");
    let has_table = |name| host.at("/sys/firmware/acpi/tables").at(name).exists();
    if !hindrances.is_empty() {
        format!("remove {hindrances} from the kernel's command line. {HOW}")
    } else if domain(card).is_some() {
        format!("add iommu.passthrough=0 to the kernel's command line. {HOW}")
    } else if has_table("DMAR") {
        format!("add intel_iommu=on to the kernel's command line. {HOW}")
    } else if has_table("IVRS") {
        "see in 'dmesg | grep AMD-Vi' why the kernel does not use the firmware's IOMMU.".into()
    } else {
        "turn VT-d or AMD-Vi on in the firmware's set-up, and on Intel boot with intel_iommu=on. \
         A virtual machine needs a virtual IOMMU."
            .into()
    }
}
