// SPDX-License-Identifier: MIT
//! Alveo cards that run AMD's OpenNIC shell, or RecoNIC, which is built on it.

use std::cell::RefCell;

use scenic_abi::mmio::{Block, Reader};
use scenic_abi::opennic::shell::{self, Port};
use scenic_abi::opennic::{self, qdma, Design, Mismatch, VENDOR_ID};
use serde::Serialize;

use crate::card::Shell;
use crate::output::or_dash;
use crate::pci::{Device, Id};
use crate::probe::{Dump, Mapped, Problem, Reading, ANOTHER_DESIGN};
use crate::Result;

/// The module's name, and its PCI driver's.
pub const MODULE: &str = "scenic_opennic";
/// That of each port's function.
pub const IDS: [Id; 2] = [
    Id(VENDOR_ID, Port::First.device_id()),
    Id(VENDOR_ID, Port::Second.device_id()),
];

#[derive(Serialize)]
pub struct Facts {
    /// As `MM-DD hh:mm`, since the register has no year.
    built: String,
    /// The major version of the DMA core.
    qdma: Option<u8>,
    queues: u16,
    ports: usize,
    /// The one that this function serves, from 0.
    port: u8,
}

/// A BAR that notes each read, so that the report has all that the verdict rests on.
struct Noted<'a, B> {
    bar: Mapped<B>,
    dumps: &'a RefCell<Vec<Dump>>,
}

impl<B: Block> Reader for Noted<'_, B> {
    type Block = B;

    fn read_raw(&self, offset: usize) -> u64 {
        let value = self.bar.read_raw(offset);
        let (dump, mut dumps) = (self.bar.dump(offset, &[value]), self.dumps.borrow_mut());
        if !dumps.contains(&dump) {
            dumps.push(dump);
        }
        value
    }
}

pub fn has_bars(pci: &Device) -> bool {
    matches!(pci.bar_sizes()[..], [bar0, _, bar2, _, bar4, _] if opennic::has_bars(bar0, bar2, bar4))
}

/// Reads a function that has those BARs, and gives the reason why the driver cannot have it.
pub fn read(pci: &Device, reading: &mut Reading) -> Result<Option<Problem>> {
    let dumps = &RefCell::default();
    let qdma = Noted {
        bar: Mapped::new(pci, qdma::BAR)?,
        dumps,
    };
    let shell = Noted {
        bar: Mapped::new(pci, shell::BAR)?,
        dumps,
    };
    let port = pci.id().and_then(|Id(_, id)| Port::from_device_id(id));
    let port = port.ok_or("the card has gone")?;
    let design = opennic::identify(&qdma, &shell);
    if let Ok(design) = design {
        reading.design = match design {
            Design::OpenNic => Shell::OpenNic,
            Design::RecoNic => Shell::RecoNic,
        };
        reading.opennic = Some(Facts::read(&qdma, &shell, port));
    }
    let problem = match design {
        Ok(Design::OpenNic) if port.exists(&shell) => None,
        Ok(Design::OpenNic) => Some(Problem::new(
            "the bitstream has a second function, but no second port",
            "Use the first function, or build the bitstream with -num_cmac_port 2.",
        )),
        Ok(Design::RecoNic) => Some(Problem::new(
            "the card runs RecoNIC, whose descriptors and completions differ from OpenNIC's, and \
             which keeps from the host every UDP packet whose payload starts with a byte below \
             0x20, such as those of DHCP, VXLAN and Soft-RoCE",
            "Program a plain OpenNIC bitstream, and reboot warm.",
        )),
        Err(Mismatch::Dead) => Some(Problem::all_ones()),
        Err(Mismatch::NoQdma(word)) => Some(Problem::new(
            format!("BAR 0 is not OpenNIC's DMA core, since it starts with {word:#010x}"),
            ANOTHER_DESIGN,
        )),
        Err(Mismatch::NoShell) => Some(Problem::new(
            "the card has QDMA, but BAR 2 holds no OpenNIC shell",
            ANOTHER_DESIGN,
        )),
    };
    reading.registers = dumps.take();
    Ok(problem)
}

impl Facts {
    fn read(qdma: &Noted<qdma::Qdma>, shell: &Noted<shell::Shell>, port: Port) -> Self {
        let time = shell.read(shell::BUILD_TIME);
        let (month, day, hour, minute) = (time.month(), time.day(), time.hour(), time.minute());
        Self {
            built: format!("{month:02x}-{day:02x} {hour:02x}:{minute:02x}"),
            qdma: qdma.read(qdma::VERSION).major(),
            queues: qdma.read(qdma::CAPACITY).queues(),
            ports: Port::ALL.iter().filter(|port| port.exists(shell)).count(),
            port: port.number(),
        }
    }

    pub fn rows(&self) -> [(&'static str, String); 3] {
        let (version, queues) = (or_dash(&self.qdma), self.queues);
        let (ports, port) = (self.ports, self.port);
        [
            ("Built", format!("{} (month and day)", self.built)),
            ("QDMA", format!("version {version}, {queues} queues")),
            (
                "Ports",
                format!("{ports}; this function serves port {port}"),
            ),
        ]
    }
}
