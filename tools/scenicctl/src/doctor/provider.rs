// SPDX-License-Identifier: MIT
//! Whether libibverbs will find the provider, and the provider will take the driver.
//!
//! The libraries are read and never loaded, so a broken one cannot harm the check.

use std::fs::File;

use super::Finding;
use crate::card::Card;
use crate::host::{Host, Node};
use crate::{soft_roce, VERSION};

const CONFIG_DIR: &str = "/etc/libibverbs.d";
/// In the order of the dynamic linker's search.
const LIBRARY_DIRS: [&str; 5] = [
    "/usr/local/lib/x86_64-linux-gnu",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];

pub struct Provider {
    file: Node,
    /// The version of the provider, and that of the driver's ABI which it takes.
    label: Option<(String, u32)>,
}

impl Provider {
    /// Searches as libibverbs does.
    pub fn find(host: &Host) -> Result<Self, Finding> {
        let dirs = LIBRARY_DIRS.map(|dir| host.at(dir));
        let (dir, private_abi) = dirs
            .iter()
            .find_map(|dir| {
                let library = dir.at("libibverbs.so.1").bytes()?;
                Some((dir, string_after(&library, "IBVERBS_PRIVATE_")?))
            })
            .ok_or_else(|| {
                Finding::error(
                    "libibverbs is not installed",
                    "Install the package libibverbs1.",
                )
            })?;

        let suffix = format!("-rdmav{private_abi}.so");
        let name = format!("libscenic{suffix}");
        let plugins = dir.at("libibverbs");
        let listed = listed_name(host);
        let file = match &listed {
            Some(path) if path.starts_with('/') => Some(host.at(&format!("{path}{suffix}"))),
            _ => std::iter::once(&plugins)
                .chain(&dirs)
                .map(|dir| dir.at(&name))
                .find(Node::exists),
        };
        let Some((contents, file)) = file.and_then(|file| Some((file.bytes()?, file))) else {
            return Err(missing(&plugins, &name));
        };
        if listed.is_none() {
            return Err(Finding::error(
                format!("the provider is installed, but {CONFIG_DIR} does not name it"),
                "Add it there.",
            )
            .command(format!("mkdir -p {CONFIG_DIR}"))
            .command(format!("echo 'driver scenic' >{CONFIG_DIR}/scenic.driver")));
        }
        let label = read_label(&contents);
        Ok(Self { file, label })
    }

    pub fn version(&self) -> Finding {
        let path = self.file.path().display();
        match &self.label {
            Some((version, _)) if version == VERSION => Finding::ok(format!("{version} in {path}")),
            Some((version, _)) => Finding::warning(
                format!("the provider is {version}, but scenicctl is {VERSION}"),
                "Install one version of both.",
            ),
            None => Finding::warning(
                format!("{path} does not tell its version"),
                "It is old or damaged. Install the package scenic-provider again.",
            ),
        }
    }
}

/// The name or path by which libibverbs' configuration lists the provider.
fn listed_name(host: &Host) -> Option<String> {
    let in_line = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        ["driver", name, ..] if name == "scenic" || name.ends_with("/libscenic") => {
            Some(name.into())
        }
        _ => None,
    };
    let files = host.at(CONFIG_DIR).children();
    files
        .iter()
        .find_map(|file| file.text()?.lines().find_map(in_line))
}

fn missing(plugins: &Node, wanted: &str) -> Finding {
    let mut names = plugins.children().into_iter().map(|file| file.name());
    match names.find(|name| name.starts_with("libscenic-rdmav") && name != wanted) {
        Some(other) => Finding::error(
            format!("libibverbs looks for {wanted}, but the provider is {other}"),
            "It was built for another rdma-core. Build and install it again on this host.",
        ),
        None => Finding::error(
            format!("the provider, {wanted}, is not installed"),
            "Install the package scenic-provider.",
        ),
    }
}

/// Reads what `label.rs` of the provider puts there.
fn read_label(contents: &[u8]) -> Option<(String, u32)> {
    let label = string_after(contents, "scenic provider version=")?;
    let (version, abi) = label.split_once(" abi=")?;
    Some((version.into(), abi.parse().ok()?))
}

/// The rest of the first C string that has `prefix` in it.
fn string_after(contents: &[u8], prefix: &str) -> Option<String> {
    let mut windows = contents.windows(prefix.len());
    let start = windows.position(|window| window == prefix.as_bytes())? + prefix.len();
    let rest = std::ffi::CStr::from_bytes_until_nul(&contents[start..]).ok()?;
    rest.to_str().ok().map(String::from)
}

/// Soft-RoCE's provider is rdma-core's own.
pub fn soft_roce(host: &Host, card: &Card, device: &Node) -> Finding {
    let name = device.name();
    let mut plugins = LIBRARY_DIRS
        .iter()
        .flat_map(|dir| host.at(dir).at("libibverbs").children());
    match plugins.any(|file| file.name().starts_with("librxe-rdmav")) {
        true => Finding::note(
            format!("{name} is the kernel's Soft-RoCE"),
            soft_roce::caveat(card.shell),
        ),
        false => Finding::error(
            format!("{name} is the kernel's Soft-RoCE, but libibverbs lacks its provider"),
            "Install the package ibverbs-providers.",
        ),
    }
}

/// Whether this user's programs can open the RDMA device.
pub fn verbs(host: &Host, card: &Card, provider: Option<&Provider>) -> Finding {
    let Some(uverbs) = card.uverbs() else {
        return Finding::error(
            "programs cannot reach the RDMA device, because ib_uverbs is not loaded",
            "Load it. The package rdma-core does so at each boot.",
        )
        .command("modprobe ib_uverbs");
    };
    let Some(abi) = uverbs.at("abi_version").parse::<u32>() else {
        return Finding::unreadable("the driver's ABI version");
    };
    let label = provider.and_then(|provider| provider.label.as_ref());
    if let Some((_, taken)) = label.filter(|(_, taken)| *taken != abi) {
        return Finding::error(
            format!("the driver has ABI {abi}, but the provider takes only ABI {taken}"),
            "Install one version of both, and load the module again.",
        );
    }
    let path = format!("/dev/infiniband/{}", uverbs.name());
    match File::options()
        .read(true)
        .write(true)
        .open(host.at(&path).path())
    {
        Ok(_) => Finding::ok(format!("{path} opens, and has ABI {abi}")),
        Err(error) => Finding::error(
            format!("cannot open {path}: {error}"),
            "The udev rules of the package rdma-core open it to all users. A container must be \
             given the device.",
        ),
    }
}
