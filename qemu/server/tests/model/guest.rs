// SPDX-License-Identifier: MIT
//! As much of QEMU as it takes for the driver to move Ethernet frames through a card.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};

use scenic_abi::command::ethernet::{PortFlags, SetChannels, SetPort};
use scenic_abi::command::qp::{QpFlags, QpType, FIRST_ETHERNET_QP};
use scenic_abi::command::{Command, Status};
use scenic_abi::cqe::{CompletionStatus, Cqe};
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::encode::WorkQueue;
use scenic_abi::memory::PHYSICAL_KEY;
use scenic_abi::registers::{DOORBELL_BAR, REGISTER_BAR};
use scenic_abi::ring::FIRST_INDEX;
use scenic_abi::wqe::{Segment, SendOpcode};
use scenic_driver::{Cq, Device, Driver, Qp, Request};
use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD, VFIO_PCI_CONFIG_REGION_INDEX,
    VFIO_PCI_MSIX_IRQ_INDEX,
};
use vfio_user::Client;
use vm_memory::{MmapRegion, VolatileMemory};
use vmm_sys_util::eventfd::{EventFd, EFD_NONBLOCK};
use vmm_sys_util::tempfile::TempFile;
use zerocopy::IntoBytes;

use crate::process::{wait_for, Model};

pub const CONFIG: u32 = VFIO_PCI_CONFIG_REGION_INDEX;
pub const PCI_COMMAND: usize = 0x04;
pub const MEMORY_AND_BUS_MASTER: u32 = 0x06;

/// Where the card sees the guest's memory.
pub const BUS_BASE: u64 = 0x12_0000_0000;
pub const PAGE: u64 = 4096;
/// The mailbox, five rings with their page lists, and a buffer for each WQE.
const MEMORY_SIZE: u64 = (1 + 2 * 5 + 2 * DEPTH as u64) * PAGE;

/// The entries of every ring, so that each fits one page.
pub const DEPTH: u32 = 64;
pub const RECEIVE_CQ: u32 = 1;
const VECTOR: u16 = 5;

/// A card behind its socket, and the memory that is shared with it.
struct Function {
    client: Client,
    memory: File,
    allocated: u64,
    /// The first page of the shared file, so that the model sees no access to a doorbell.
    doorbells: MmapRegion,
}

impl Function {
    fn read(&mut self, region: u32, offset: usize) -> u32 {
        let mut value = 0;
        self.client
            .region_read(region, offset as u64, value.as_mut_bytes())
            .unwrap();
        value
    }

    fn write(&mut self, region: u32, offset: usize, value: u32) {
        self.client
            .region_write(region, offset as u64, value.as_bytes())
            .unwrap();
    }
}

impl Device for Function {
    fn read_register(&mut self, offset: usize) -> u32 {
        self.read(REGISTER_BAR, offset)
    }

    fn write_register(&mut self, offset: usize, value: u32) {
        self.write(REGISTER_BAR, offset, value);
    }

    fn write_doorbell(&mut self, record: Record, slot: Slot, value: u32) {
        let word: &AtomicU32 = self.doorbells.get_atomic_ref(record.offset(slot)).unwrap();
        word.store(value, Ordering::Release);
    }

    fn allocate(&mut self, length: usize) -> u64 {
        let address = BUS_BASE + self.allocated;
        self.allocated += (length as u64).next_multiple_of(PAGE);
        assert!(self.allocated <= MEMORY_SIZE);
        address
    }

    fn read_memory(&mut self, address: u64, data: &mut [u8]) {
        self.memory.read_exact_at(data, address - BUS_BASE).unwrap();
    }

    fn write_memory(&mut self, address: u64, data: &[u8]) {
        self.memory.write_all_at(data, address - BUS_BASE).unwrap();
    }

    fn poll_timeout<T>(&mut self, mut poll: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        Some(wait_for(|| poll(self)))
    }
}

/// An Ethernet QP, with a page for each of its WQEs.
#[derive(Clone, Copy)]
struct Channel {
    qp: Qp,
    receive_cq: Cq,
    send_buffers: u64,
    receive_buffers: u64,
}

pub struct Guest {
    pub interrupt: EventFd,
    driver: Driver<Function>,
    channel: Option<Channel>,
    sent: u32,
    received: u32,
}

impl Guest {
    /// Attaches to a card, shares memory with it a page at a time, and lets it master the bus.
    pub fn attach(model: &Model, socket: &str) -> Self {
        let mut client = Client::new(&model.path(socket)).unwrap();
        let memory = TempFile::new_in(model.directory.as_path())
            .unwrap()
            .into_file();
        memory.set_len(MEMORY_SIZE).unwrap();
        for offset in (0..MEMORY_SIZE).step_by(PAGE as usize) {
            client
                .dma_map(offset, BUS_BASE + offset, PAGE, memory.as_raw_fd())
                .unwrap();
        }
        let interrupt = EventFd::new(EFD_NONBLOCK).unwrap();
        let flags = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
        let events = [interrupt.as_raw_fd()];
        client
            .set_irqs(VFIO_PCI_MSIX_IRQ_INDEX, flags, VECTOR.into(), 1, &events)
            .unwrap();
        let bar = client.region(DOORBELL_BAR).unwrap().file_offset.clone();
        let function = Function {
            client,
            memory,
            allocated: 0,
            doorbells: MmapRegion::from_file(bar.unwrap(), PAGE as usize).unwrap(),
        };
        let mut guest = Self {
            interrupt,
            driver: Driver::new(function),
            channel: None,
            sent: FIRST_INDEX,
            received: FIRST_INDEX,
        };
        guest.write(CONFIG, PCI_COMMAND, MEMORY_AND_BUS_MASTER);
        guest
    }

    /// Also sets up one promiscuous Ethernet QP, with all its receive buffers posted.
    pub fn with_ethernet(model: &Model, socket: &str) -> Self {
        let mut guest = Self::attach(model, socket);
        let driver = &mut guest.driver;
        driver.set_mailbox(driver.mailbox);
        driver.create_eq(DEPTH, VECTOR).unwrap();
        let [send_cq, receive_cq] = [(); 2].map(|()| driver.create_cq(DEPTH).unwrap());
        assert_eq!(receive_cq.number, RECEIVE_CQ);
        let kind = QpType::Ethernet;
        let send = WorkQueue::for_sends(kind, DEPTH, 1, 0).unwrap();
        let layouts = (send, WorkQueue::for_receives(DEPTH, 1));
        let qp = driver.create_qp(FIRST_ETHERNET_QP, kind, layouts, send_cq, |context| {
            context.receive_cq = RECEIVE_CQ;
            context.flags = QpFlags::PRIVILEGED;
        });
        let size = DEPTH as usize * PAGE as usize;
        guest.channel = Some(Channel {
            qp: qp.unwrap(),
            receive_cq,
            send_buffers: driver.device.allocate(size),
            receive_buffers: driver.device.allocate(size),
        });
        for index in 0..DEPTH {
            guest.post_receive(FIRST_INDEX.wrapping_add(index));
        }
        guest.run(
            0,
            SetPort {
                flags: PortFlags::PROMISCUOUS | PortFlags::ENABLED,
                mtu: 1500,
                ..Default::default()
            },
        );
        guest.run(
            0,
            SetChannels {
                count: 1,
                ..Default::default()
            },
        );
        guest
    }

    pub fn client(&mut self) -> &mut Client {
        &mut self.driver.device.client
    }

    pub fn read(&mut self, region: u32, offset: usize) -> u32 {
        self.driver.device.read(region, offset)
    }

    pub fn write(&mut self, region: u32, offset: usize, value: u32) {
        self.driver.device.write(region, offset, value);
    }

    /// Starts a command and gives its status right afterwards. The card may have been reset.
    pub fn command(&mut self, object: u32, command: impl Command) -> Status {
        self.driver.set_mailbox(self.driver.mailbox);
        self.driver.adopt_command_count();
        self.driver.submit(object, command)
    }

    pub fn driver(&mut self) -> &mut Driver<impl Device> {
        &mut self.driver
    }

    #[track_caller]
    pub fn run(&mut self, object: u32, command: impl Command) {
        assert_eq!(self.command(object, command), Status::Success);
    }

    /// Sends `frame`, and waits for its completion.
    pub fn send(&mut self, frame: &[u8]) {
        let index = self.post_send(frame);
        let cq = self.channel.unwrap().qp.cq;
        // Earlier frames may have been posted without a wait.
        let mut completions = std::iter::from_fn(|| self.driver.wait_cq(&cq));
        let cqe = completions.find(|cqe| cqe.index == index).unwrap();
        assert_eq!(cqe.status, CompletionStatus::Success.raw());
    }

    pub fn post_send(&mut self, frame: &[u8]) -> u32 {
        let channel = self.channel.unwrap();
        let buffer = buffer(channel.send_buffers, self.sent, frame.len());
        self.sent = self.sent.wrapping_add(1);
        self.driver.device.write_memory(buffer.address, frame);
        self.driver
            .post(channel.qp, &Request::new(SendOpcode::Frame, &[buffer]))
    }

    /// Waits for the next completion of a send, whatever it says.
    pub fn send_completion(&mut self) -> Cqe {
        self.driver.wait_cq(&self.channel.unwrap().qp.cq).unwrap()
    }

    /// Waits for the next frame.
    pub fn receive(&mut self) -> Vec<u8> {
        let (channel, index) = (self.channel.unwrap(), self.received);
        self.received = index.wrapping_add(1);
        let cqe = self.driver.wait_cq(&channel.receive_cq).unwrap();
        assert_eq!(
            (cqe.index, cqe.status),
            (index, CompletionStatus::Success.raw())
        );
        let mut frame = vec![0; cqe.length as usize];
        let buffer = buffer(channel.receive_buffers, index, frame.len());
        self.driver.device.read_memory(buffer.address, &mut frame);
        self.post_receive(index.wrapping_add(DEPTH));
        frame
    }

    /// Asks for an interrupt at the next frame.
    pub fn arm(&mut self) {
        self.driver
            .arm(self.channel.unwrap().receive_cq, Slot::ArmNext);
    }

    fn post_receive(&mut self, index: u32) {
        let channel = self.channel.unwrap();
        let buffer = buffer(channel.receive_buffers, index, PAGE as usize);
        self.driver.post_receive(channel.qp, &[buffer]);
    }
}

/// The start of the page for WQE `index`.
fn buffer(buffers: u64, index: u32, length: usize) -> Segment {
    Segment {
        address: buffers + u64::from(index % DEPTH) * PAGE,
        length: length as u32,
        key: PHYSICAL_KEY,
    }
}

/// A frame of `len` bytes that carries `number`, of a type that is set aside for experiments.
pub fn frame(number: u8, len: usize) -> Vec<u8> {
    let mut frame = vec![2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5];
    frame.resize(len, number);
    frame
}
