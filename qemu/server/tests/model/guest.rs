// SPDX-License-Identifier: MIT
//! As much of QEMU and of a driver as it takes to move Ethernet frames through a card.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};

use scenic_abi::command::ethernet::{PortFlags, SetChannels, SetPort};
use scenic_abi::command::qp::{CreateQp, QpFlags, QpType, FIRST_ETHERNET_QP};
use scenic_abi::command::queue::{CreateCq, CreateEq};
use scenic_abi::command::{Command, Status};
use scenic_abi::cqe::{CompletionStatus, Cqe};
use scenic_abi::doorbell::{Record, Slot, RECORD_SIZE};
use scenic_abi::encode::{Encoder, WorkQueue};
use scenic_abi::memory::{RingDescriptor, PHYSICAL_KEY};
use scenic_abi::registers::{
    COMMAND_STATUS, DOORBELL_BAR, MAILBOX_HIGH, MAILBOX_LOW, REGISTER_BAR,
};
use scenic_abi::ring::{stamp, Geometry, FIRST_INDEX};
use scenic_abi::wqe::{Frame, Segment, SendFlags, SendOpcode};
use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD, VFIO_PCI_CONFIG_REGION_INDEX,
    VFIO_PCI_MSIX_IRQ_INDEX,
};
use vfio_user::Client;
use vm_memory::{MmapRegion, VolatileMemory};
use vmm_sys_util::eventfd::{EventFd, EFD_NONBLOCK};
use vmm_sys_util::tempfile::TempFile;
use zerocopy::{FromZeros, IntoBytes};

use crate::process::{wait_for, Model};

pub const CONFIG: u32 = VFIO_PCI_CONFIG_REGION_INDEX;
pub const PCI_COMMAND: usize = 0x04;
pub const MEMORY_AND_BUS_MASTER: u32 = 0x06;

/// Where the card sees the guest's memory. The addresses below count from there.
pub const BUS_BASE: u64 = 0x12_0000_0000;
pub const PAGE: u64 = 4096;
const MAILBOX: u64 = 0;
const PAGE_LISTS: u64 = PAGE;
const RINGS: u64 = 2 * PAGE;
const SEND_BUFFERS: u64 = 8 * PAGE;
const RECEIVE_BUFFERS: u64 = SEND_BUFFERS + DEPTH as u64 * PAGE;
const MEMORY_SIZE: u64 = RECEIVE_BUFFERS + DEPTH as u64 * PAGE;

/// The entries of every ring, so that each fits one page.
pub const DEPTH: u32 = 64;
const VECTOR: u16 = 5;

/// Each names a ring's page, and also the doorbell record and the number of a CQ.
#[derive(Clone, Copy)]
enum Ring {
    Events,
    SendCompletions,
    ReceiveCompletions,
    Sends,
    Receives,
}

impl Ring {
    fn geometry(self) -> Geometry {
        let stride = match self {
            Self::Events => 16,
            Self::SendCompletions | Self::ReceiveCompletions => 32,
            Self::Sends | Self::Receives => 64,
        };
        Geometry::holding(DEPTH, stride).unwrap()
    }

    fn entry(self, index: u32) -> u64 {
        RINGS + self as u64 * PAGE + self.geometry().offset(index) as u64
    }
}

pub const RECEIVE_CQ: u32 = Ring::ReceiveCompletions as u32;

pub struct Guest {
    pub client: Client,
    pub interrupt: EventFd,
    memory: File,
    sent: u32,
    received: u32,
    arms: u32,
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
        let mut guest = Self {
            client,
            interrupt,
            memory,
            sent: FIRST_INDEX,
            received: FIRST_INDEX,
            arms: 0,
        };
        guest.write(CONFIG, PCI_COMMAND, MEMORY_AND_BUS_MASTER);
        guest
    }

    /// Also sets up one promiscuous Ethernet QP, with all its receive buffers posted.
    pub fn with_ethernet(model: &Model, socket: &str) -> Self {
        let mut guest = Self::attach(model, socket);
        let (ring, doorbell) = guest.describe(Ring::Events);
        guest.run(
            0,
            CreateEq {
                ring,
                doorbell,
                vector: VECTOR,
                ..Default::default()
            },
        );
        for cq in [Ring::SendCompletions, Ring::ReceiveCompletions] {
            let (ring, doorbell) = guest.describe(cq);
            guest.run(
                cq as u32,
                CreateCq {
                    ring,
                    doorbell,
                    ..Default::default()
                },
            );
        }
        let (send_ring, doorbell) = guest.describe(Ring::Sends);
        let qp = CreateQp {
            send_ring,
            receive_ring: guest.describe(Ring::Receives).0,
            doorbell,
            send_cq: Ring::SendCompletions as u32,
            receive_cq: RECEIVE_CQ,
            qp_type: QpType::Ethernet.raw(),
            flags: QpFlags::PRIVILEGED,
            ..Default::default()
        };
        guest.run(FIRST_ETHERNET_QP, qp);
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

    pub fn read(&mut self, region: u32, offset: usize) -> u32 {
        let mut value = 0;
        self.client
            .region_read(region, offset as u64, value.as_mut_bytes())
            .unwrap();
        value
    }

    pub fn write(&mut self, region: u32, offset: usize, value: u32) {
        self.client
            .region_write(region, offset as u64, value.as_bytes())
            .unwrap();
    }

    /// Starts a command and gives its status right afterwards.
    pub fn command<C: Command>(&mut self, object: u32, command: C) -> Status {
        self.memory
            .write_all_at(command.as_bytes(), MAILBOX)
            .unwrap();
        self.write(REGISTER_BAR, MAILBOX_LOW, (BUS_BASE + MAILBOX) as u32);
        self.write(REGISTER_BAR, MAILBOX_HIGH, (BUS_BASE >> 32) as u32);
        self.write(
            REGISTER_BAR,
            C::OPCODE.register(),
            C::OPCODE.start(object).unwrap(),
        );
        Status::from_raw(self.read(REGISTER_BAR, COMMAND_STATUS)).unwrap()
    }

    #[track_caller]
    pub fn run(&mut self, object: u32, command: impl Command) {
        assert_eq!(self.command(object, command), Status::Success);
    }

    /// Sends `frame`, and waits for its completion.
    pub fn send(&mut self, frame: &[u8]) {
        let index = self.post_send(frame);
        self.completion(Ring::SendCompletions, index);
    }

    pub fn post_send(&mut self, frame: &[u8]) -> u32 {
        let index = self.sent;
        self.sent = index.wrapping_add(1);
        let buffer = buffer(SEND_BUFFERS, index);
        self.memory.write_all_at(frame, buffer).unwrap();
        self.post(Ring::Sends, index, buffer, frame.len(), |wqe| {
            wqe.finish_send(
                SendOpcode::Frame,
                SendFlags::SIGNALED,
                0,
                Frame::default().into(),
            );
        });
        self.ring(Ring::Sends, Slot::Send, self.sent);
        index
    }

    /// Waits for the next frame.
    pub fn receive(&mut self) -> Vec<u8> {
        let index = self.received;
        self.received = index.wrapping_add(1);
        let mut frame = vec![0; self.completion(Ring::ReceiveCompletions, index).length as usize];
        self.memory
            .read_exact_at(&mut frame, buffer(RECEIVE_BUFFERS, index))
            .unwrap();
        self.post_receive(index.wrapping_add(DEPTH));
        frame
    }

    /// Asks for an interrupt at the next frame.
    pub fn arm(&mut self) {
        self.arms += 1;
        self.ring(Ring::ReceiveCompletions, Slot::ArmNext, self.arms);
    }

    fn post_receive(&mut self, index: u32) {
        let buffer = buffer(RECEIVE_BUFFERS, index);
        self.post(Ring::Receives, index, buffer, PAGE as usize, |wqe| {
            wqe.finish_receive(0)
        });
        self.ring(Ring::Sends, Slot::Receive, index.wrapping_add(1));
    }

    fn post(
        &self,
        ring: Ring,
        index: u32,
        buffer: u64,
        len: usize,
        finish: impl FnOnce(Encoder<&mut [u8]>),
    ) {
        let queue = match ring {
            Ring::Sends => WorkQueue::send(QpType::Ethernet, ring.geometry()),
            _ => WorkQueue::receive(ring.geometry()),
        };
        let (queue, mut entry) = (queue.unwrap(), [0; 64]);
        let mut wqe = Encoder::new(&queue, &mut entry[..]);
        wqe.segment(Segment {
            address: BUS_BASE + buffer,
            length: len as u32,
            key: PHYSICAL_KEY,
        })
        .unwrap();
        finish(wqe);
        self.memory.write_all_at(&entry, ring.entry(index)).unwrap();
    }

    /// Waits for the completion of a send, whatever it says.
    pub fn send_completion(&self, index: u32) -> Cqe {
        self.written(Ring::SendCompletions, index)
    }

    fn written(&self, cq: Ring, index: u32) -> Cqe {
        let read = || {
            let mut cqe = Cqe::new_zeroed();
            self.memory
                .read_exact_at(cqe.as_mut_bytes(), cq.entry(index))
                .unwrap();
            cqe
        };
        wait_for(|| (read().stamp == stamp(index)).then_some(()));
        read()
    }

    fn completion(&self, cq: Ring, index: u32) -> Cqe {
        let cqe = self.written(cq, index);
        assert_eq!(
            (cqe.index, cqe.status),
            (index, CompletionStatus::Success.raw())
        );
        self.ring(cq, Slot::Consumer, index.wrapping_add(1));
        cqe
    }

    fn describe(&self, ring: Ring) -> (RingDescriptor, Record) {
        let list = PAGE_LISTS + ring as u64 * 8;
        self.memory
            .write_all_at((BUS_BASE + ring.entry(0)).as_bytes(), list)
            .unwrap();
        (
            RingDescriptor::new(BUS_BASE + list, ring.geometry()),
            Record(ring as u32),
        )
    }

    /// Writes a doorbell through the shared file, so that the model sees no access.
    fn ring(&self, record: Ring, slot: Slot, value: u32) {
        let pages = self
            .client
            .region(DOORBELL_BAR)
            .unwrap()
            .file_offset
            .as_ref()
            .unwrap();
        let offset = record as usize * RECORD_SIZE + slot.word() * 4;
        let pages: MmapRegion = MmapRegion::from_file(pages.clone(), PAGE as usize).unwrap();
        let slot: &AtomicU32 = pages.get_atomic_ref(offset).unwrap();
        slot.store(value, Ordering::Release);
    }
}

fn buffer(buffers: u64, index: u32) -> u64 {
    buffers + u64::from(index % DEPTH) * PAGE
}

/// A frame of `len` bytes that carries `number`, of a type that is set aside for experiments.
pub fn frame(number: u8, len: usize) -> Vec<u8> {
    let mut frame = vec![2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5];
    frame.resize(len, number);
    frame
}
