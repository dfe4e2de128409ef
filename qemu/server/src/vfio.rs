// SPDX-License-Identifier: MIT
//! Serves one card to QEMU over vfio-user.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;

use scenic_abi::command::Opcode;
use scenic_abi::registers::{REGISTER_BAR, WAKE};
use scenic_card::Time;
use vfio_bindings::bindings::vfio::{
    vfio_region_info, vfio_region_sparse_mmap_area, VFIO_DMA_UNMAP_FLAG_ALL, VFIO_IRQ_INFO_EVENTFD,
    VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD, VFIO_PCI_CONFIG_REGION_INDEX,
    VFIO_PCI_ERR_IRQ_INDEX, VFIO_PCI_MSIX_IRQ_INDEX, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS,
    VFIO_REGION_INFO_FLAG_MMAP, VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE,
};
use vfio_user::{
    DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion, SparseArea,
};

use crate::device::{Device, Space};
use crate::engine::{self, Engine};
use crate::pci::{Identity, Permissions, CONFIG_SIZE};

/// The files behind BARs, by index. QEMU has to trap each access to a BAR without one.
pub type BarFiles = BTreeMap<u32, File>;

/// Serves card `number` to one QEMU after another. Returns only if the socket fails.
pub fn serve(
    engine: &Engine,
    number: usize,
    listener: UnixListener,
    files: &BarFiles,
) -> io::Error {
    engine::prefer_low_latency();
    let identity = engine.with_lock(|model, _| model.devices[number].bus.identity);
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| region(identity, index, files.get(&index)));
    let interrupts = (0..VFIO_PCI_NUM_IRQS).map(|index| interrupts(identity, index));
    let server = Server::from_owned_fd(
        listener.into(),
        true,
        interrupts.collect(),
        regions.collect(),
    );
    let mut backend = Backend {
        engine,
        identity,
        number,
    };
    loop {
        match server.run(&mut backend) {
            Ok(()) => log::info!("card {number}: QEMU has left"),
            Err(vfio_user::Error::SocketAccept(error)) => return error,
            Err(error) => log::info!("card {number}: QEMU has left: {error}"),
        }
        backend.with_lock(|device, _| device.detach());
    }
}

/// What region `index` is, and its size.
fn space(identity: &Identity, index: u32) -> Option<(Space, u64)> {
    if index == VFIO_PCI_CONFIG_REGION_INDEX {
        return Some((Space::Config, CONFIG_SIZE as u64));
    }
    let bar = identity.bars.iter().find(|bar| bar.index == index)?;
    Some((Space::Bar(index), bar.size.into()))
}

fn region(identity: &Identity, index: u32, file: Option<&File>) -> ServerRegion {
    let mut region = ServerRegion {
        region_info: vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            index,
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    };
    let Some((_, size)) = space(identity, index) else {
        return region;
    };
    region.region_info.size = size;
    region.region_info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    if let Some(file) = file {
        // The library passes the file on only with a sparse area, so list one that covers it all.
        let area = vfio_region_sparse_mmap_area { offset: 0, size };
        region.sparse_areas.push(SparseArea { area });
        region.mmap_fd = Some(file.as_raw_fd());
        region.region_info.flags |= VFIO_REGION_INFO_FLAG_MMAP;
    }
    region
}

fn interrupts(identity: &Identity, index: u32) -> IrqInfo {
    let (flags, count) = match index {
        VFIO_PCI_MSIX_IRQ_INDEX => (VFIO_IRQ_INFO_EVENTFD, identity.vectors as u32),
        // It is never raised, but QEMU warns of a PCI Express device that lacks it.
        VFIO_PCI_ERR_IRQ_INDEX => (VFIO_IRQ_INFO_EVENTFD, 1),
        _ => (0, 0),
    };
    IrqInfo {
        index,
        flags,
        count,
    }
}

/// The command that this write to the registers starts, if any.
fn started_command(offset: u64, data: &[u8]) -> Option<Opcode> {
    let value = u32::from_le_bytes(data.try_into().ok()?);
    Opcode::decode(offset as usize, value).map(|(opcode, _)| opcode)
}

struct Backend<'a> {
    engine: &'a Engine,
    identity: &'a Identity,
    number: usize,
}

impl Backend<'_> {
    fn with_lock<T>(&self, action: impl FnOnce(&mut Device, Time) -> T) -> T {
        self.engine.with_lock(|model, real| {
            let now = model.time(real);
            action(&mut model.devices[self.number], now)
        })
    }

    /// The library's error replies carry no errno, so the log is the only place that says why.
    fn refuse(&self, why: String) -> io::Error {
        log::warn!("card {}: refusing {why}", self.number);
        io::Error::new(ErrorKind::InvalidInput, why)
    }

    fn access(
        &self,
        region: u32,
        offset: u64,
        len: usize,
        action: impl FnOnce(&mut Device, Time, Space) -> Option<()>,
    ) -> io::Result<()> {
        let end = offset.checked_add(len as u64);
        space(self.identity, region)
            .filter(|(_, size)| end.is_some_and(|end| end <= *size))
            .and_then(|(space, _)| self.with_lock(|device, now| action(device, now, space)))
            .ok_or_else(|| self.refuse(format!("{len} bytes at {offset:#x} of region {region}")))
    }
}

impl ServerBackend for Backend<'_> {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.access(region, offset, data.len(), |device, now, space| {
            device.read(now, space, offset, data)
        })
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        // Programs count on the completions of their last sends being there when they resize a CQ.
        if region == REGISTER_BAR && started_command(offset, data) == Some(Opcode::ResizeCq) {
            self.engine.catch_up();
        }
        self.access(region, offset, data.len(), |device, now, space| {
            device.write(now, space, offset, data)
        })?;
        match (region, offset as usize) {
            (REGISTER_BAR, WAKE) => self.engine.send_frame(),
            _ => self.engine.wake(),
        }
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // ROMs and other devices' memory come with no file. They stay out of the card's reach.
        let Some(file) = file else { return Ok(()) };
        let permissions = Permissions {
            read: flags.contains(DmaMapFlags::READ),
            write: flags.contains(DmaMapFlags::WRITE),
        };
        self.with_lock(|device, _| {
            device
                .bus
                .memory
                .map(address, size, file, offset, permissions)
        })
        .map_err(|error| self.refuse(format!("to map {size:#x} bytes at {address:#x}: {error}")))
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        // QEMU sends the kernel's flag, which is not the one that the library names.
        let all = DmaUnmapFlags::from_bits_retain(VFIO_DMA_UNMAP_FLAG_ALL);
        let (address, size) = match flags.contains(all) {
            true => (0, u64::MAX),
            false => (address, size),
        };
        self.with_lock(|device, _| device.bus.memory.unmap(address, size));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.with_lock(|device, _| device.reset());
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        events: Vec<File>,
    ) -> io::Result<()> {
        if index != VFIO_PCI_MSIX_IRQ_INDEX || flags & VFIO_IRQ_SET_ACTION_TRIGGER == 0 {
            return Ok(());
        }
        let range = match (flags & VFIO_IRQ_SET_DATA_EVENTFD, count) {
            (0, 0) => 0..self.identity.vectors,
            (0, _) => return Err(self.refuse("to raise an interrupt on request".into())),
            _ => start as usize..start as usize + count as usize,
        };
        // A vector that comes with no file is switched off.
        let mut events = events.into_iter();
        self.with_lock(|device, _| {
            let vectors = device.bus.vectors.get_mut(range.clone());
            vectors.map(|vectors| vectors.fill_with(|| events.next()))
        })
        .ok_or_else(|| self.refuse(format!("vectors {range:?}")))?;
        // An interrupt may have been waiting for its vector.
        self.engine.wake();
        Ok(())
    }
}
