// SPDX-License-Identifier: GPL-2.0

//! A function that has been identified as OpenNIC, and its registers.

use super::wait;
use kernel::{
    device::Device,
    fmt,
    prelude::*,
    sync::Arc,
    time::{delay::fsleep, Delta},
};
use kext::{
    binding::Binding,
    log::refuse_device,
    pci::{Bar, SharedRegisters},
};
use scenic_abi::{
    mmio::{Reader, Value, Writer},
    opennic::{
        self,
        qdma::{self, Qdma},
        shell::{self, BuildTime, Port, QueueRange, Shell},
        Design, Mismatch,
    },
};

/// The most queues of a port. The second function has nine vectors, and errors take one.
pub(crate) const MAX_QUEUES: u8 = 8;
/// A queue that is never set up, so that QDMA drops the frames that are steered to it.
pub(crate) const DISCARD_QUEUE: u8 = MAX_QUEUES;
const QUEUES_PER_PORT: u16 = DISCARD_QUEUE as u16 + 1;
/// The card's queues up to the last that either port uses.
pub(super) const ALL_QUEUES: u16 = 1 + 2 * QUEUES_PER_PORT;

/// A reset takes 100 clocks, during which the card may not answer.
const RESET_PULSE: Delta = Delta::from_millis(1);
const RESET_TIMEOUT: Delta = Delta::from_secs(2);

fn map(binding: &Binding, bar: u8) -> Result<Bar> {
    Bar::map(binding, bar.into(), c"scenic_opennic")
}

/// QDMA's registers, which any context may use.
pub(crate) struct QdmaBar(Bar);

impl Reader for QdmaBar {
    type Block = Qdma;

    fn read_raw(&self, offset: usize) -> u64 {
        self.0.read32(offset).into()
    }
}

impl Writer for QdmaBar {
    #[inline]
    fn write_raw(&self, offset: usize, bits: u64) {
        self.0.write32(offset, u32::from_bits(bits));
    }
}

/// The shell's registers. An access may sleep.
pub(crate) struct ShellBar(Bar);

impl ShellBar {
    /// A block that is being reset takes an access and never answers, which would hang the whole
    /// BAR. So an access waits for any reset that the other port's function has begun.
    fn exclude_resets(offset: usize) -> Option<SharedRegisters> {
        (offset >= shell::SYSTEM_BLOCK_SIZE).then(SharedRegisters::lock_access)
    }
}

impl Reader for ShellBar {
    type Block = Shell;

    fn read_raw(&self, offset: usize) -> u64 {
        let _no_reset = Self::exclude_resets(offset);
        self.0.read32(offset).into()
    }
}

impl Writer for ShellBar {
    fn write_raw(&self, offset: usize, bits: u64) {
        let _no_reset = Self::exclude_resets(offset);
        self.0.write32(offset, u32::from_bits(bits));
    }
}

pub(crate) struct Card {
    pub(crate) binding: Arc<Binding>,
    pub(crate) port: Port,
    pub(crate) qdma: QdmaBar,
    pub(crate) shell: ShellBar,
    /// The major version of QDMA: 4 or 5.
    pub(super) qdma_version: u8,
    built: BuildTime,
}

/// Refuses what the ids and the BARs rule out, and gives the function's port.
fn check_function(binding: &Binding) -> Result<Port> {
    let pci = binding.pci();
    let (vendor, device) = (pci.vendor_id().as_raw(), pci.device_id());
    let Some(port) = Port::from_device_id(device).filter(|_| vendor == opennic::VENDOR_ID) else {
        return Err(refuse_device!(
            binding,
            "not OpenNIC: its id is {vendor:04x}:{device:04x}, not 10ee:903f or 10ee:913f"
        ));
    };
    if !opennic::has_bars(
        pci.resource_len(0)?,
        pci.resource_len(2)?,
        pci.resource_len(4)?,
    ) {
        return Err(refuse_device!(
            binding,
            "not OpenNIC: that has QDMA in BAR 0, 4 MiB in BAR 2 and no BAR 4"
        ));
    }
    Ok(port)
}

fn check_design(binding: &Binding, design: Result<Design, Mismatch>) -> Result {
    Err(match design {
        Ok(Design::OpenNic) => return Ok(()),
        Ok(Design::RecoNic) => refuse_device!(
            binding,
            "this is RecoNIC, whose rings have another format, and which keeps some UDP from the host"
        ),
        Err(Mismatch::Dead) => refuse_device!(binding, "the card is dead: QDMA reads as all ones"),
        Err(Mismatch::NoQdma(word)) => {
            refuse_device!(binding, "not OpenNIC: BAR 0 starts with {word:#010x}, not QDMA's id")
        }
        Err(Mismatch::NoShell) => {
            refuse_device!(binding, "not OpenNIC: it has QDMA, but BAR 2 is not the shell")
        }
    })
}

impl Card {
    /// Writes nothing to the card.
    pub(crate) fn probe(binding: &Arc<Binding>) -> Result<Arc<Self>> {
        let port = check_function(binding)?;
        let qdma = QdmaBar(map(binding, qdma::BAR)?);
        let shell = ShellBar(map(binding, shell::BAR)?);
        check_design(binding, opennic::identify(&qdma, &shell))?;
        if !port.exists(&shell) {
            return Err(refuse_device!(
                binding,
                "the bitstream has no port for this function"
            ));
        }
        let version = qdma.read(qdma::VERSION);
        let Some(qdma_version @ 4..) = version.major() else {
            let version = version.bits();
            return Err(refuse_device!(
                binding,
                "QDMA is not 4.0 or 5.0: its version is {version:#x}"
            ));
        };
        let card = Self {
            binding: binding.clone(),
            port,
            qdma_version,
            built: shell.read(shell::BUILD_TIME),
            qdma,
            shell,
        };
        let (has, needs) = (
            card.qdma.read(qdma::CAPACITY).queues(),
            card.queue(DISCARD_QUEUE) + 1,
        );
        if has < needs {
            return Err(refuse_device!(
                binding,
                "the bitstream has {has} queues, and this port needs {needs}"
            ));
        }
        Ok(Arc::new(card, GFP_KERNEL)?)
    }

    pub(crate) fn device(&self) -> &Device {
        self.binding.device()
    }

    /// Whether the card answers, with the bitstream that it had at probe.
    pub(crate) fn is_alive(&self) -> bool {
        self.qdma.read(qdma::ID).core() == qdma::CORE_ID
            && self.shell.read(shell::BUILD_TIME) == self.built
    }

    /// The number of the port's queue `index` among all of the card's. No port has queue 0, since
    /// that is where the frames of a port without a range go.
    pub(crate) fn queue(&self, index: u8) -> u16 {
        1 + u16::from(self.port.number()) * QUEUES_PER_PORT + u16::from(index)
    }

    pub(super) fn queue_range(&self) -> QueueRange {
        QueueRange::default()
            .with_first(self.queue(0))
            .with_count(QUEUES_PER_PORT)
    }

    /// Whether the port was started, and the card has not been reset since.
    pub(crate) fn is_started(&self) -> bool {
        self.shell.read(self.port.function(shell::QUEUES)) == self.queue_range()
    }

    /// Whether any driver has started the card's other port.
    pub(crate) fn is_other_port_started(&self) -> bool {
        let other = self.port.other();
        other.exists(&self.shell) && self.shell.read(other.function(shell::QUEUES)).count() != 0
    }

    /// Has `begin` reset `part`, and waits until that `is_done`. Both use only the system registers.
    pub(super) fn reset(
        &self,
        part: &str,
        begin: impl FnOnce(),
        is_done: impl Fn() -> bool,
    ) -> Result {
        let _no_access = SharedRegisters::lock_access();
        // The last write to the part may still be on its way.
        self.shell.read(shell::BUILD_TIME);
        begin();
        fsleep(RESET_PULSE);
        if wait::poll(|| Ok(is_done()), |&done| done, RESET_PULSE, RESET_TIMEOUT).is_err() {
            dev_err!(self.device(), "{} does not leave its reset\n", part);
            return Err(ETIMEDOUT);
        }
        // All ones look like success.
        self.is_alive().then_some(()).ok_or(ENODEV)
    }
}

/// The bitstream, in the 31 characters that `ethtool -i` has for it.
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (built, version) = (self.built, self.qdma_version);
        let (month, day, hour, minute) = (built.month(), built.day(), built.hour(), built.minute());
        f.write_fmt(fmt!(
            "QDMA {version}, built {month:02x}-{day:02x} {hour:02x}:{minute:02x}"
        ))
    }
}
