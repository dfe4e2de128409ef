// SPDX-License-Identifier: MIT
//! A card for the data path's tests and for the fuzzer. It writes whatever CQEs it is told to.

pub mod reference;

use std::fs::File;
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use scenic_abi::cqe::Cqe;
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::ring::{stamp, Geometry, FIRST_INDEX};
use scenic_abi::uverbs::{QueueResponse, UserRing, STATUS_PAGE_OFFSET};
use scenic_abi::wqe::ReceiveHeader;
use scenic_abi::{encode, PAGE_SIZE};

use crate::error::{ensure, Result, EINVAL};
use crate::memory::{CqeRing, DevicePages, Doorbell, WqeRing};
use crate::queue::{CompletionQueue, QueuePair, Receives, SharedQueue, WorkQueue};

/// That of every work queue.
pub const DEPTH: u32 = 4;
const DOORBELL_PAGE: u64 = PAGE_SIZE as u64;
const CQ_RECORD: Record = Record(0);
const OTHER_RECORD: Record = Record(1);

/// A card with one CQ and one SRQ. A file stands in for the device's pages.
pub struct Card {
    device: File,
    pages: DevicePages,
    pub cq: CompletionQueue,
    cq_ring: UserRing,
    /// The index of the next CQE.
    pub produced: u32,
    pub srq: Arc<SharedQueue>,
    srq_ring: UserRing,
    /// The index of the SRQ's next WQE.
    srq_posted: u32,
}

fn doorbell(device: &File, pages: &DevicePages, doorbell: Record) -> Doorbell {
    let queue = QueueResponse {
        doorbell_offset: DOORBELL_PAGE,
        doorbell,
        ..Default::default()
    };
    pages.doorbell(device.as_fd(), &queue).unwrap()
}

fn wqe_ring() -> WqeRing {
    let shape = encode::WorkQueue::for_receives(DEPTH, 1).unwrap();
    WqeRing::new(&Arc::default(), shape).unwrap()
}

/// Finds an entry as a card does, by what the driver is told of the ring.
fn entry<T>(ring: UserRing, index: u32) -> *mut T {
    let geometry = Geometry::from_log2(ring.depth_log2, ring.stride_log2).unwrap();
    (ring.address as usize + geometry.offset(index)) as *mut T
}

/// Posts a request for each `wr_id`, or none if the queue lacks the room.
pub fn try_post(queue: &WorkQueue, ids: &[u64]) -> Result {
    let mut batch = queue.batch();
    for &id in ids {
        batch.encoder()?.finish_receive(0);
        batch.push(id);
    }
    batch.commit(Slot::Send);
    Ok(())
}

impl Card {
    /// Its CQ holds this many entries.
    pub fn holding(entries: u32) -> Self {
        // SAFETY: The name is a C string.
        let fd = unsafe { libc::memfd_create(c"scenic".as_ptr(), libc::MFD_CLOEXEC) };
        assert!(fd >= 0, "{}", std::io::Error::last_os_error());
        // SAFETY: The descriptor is new.
        let device = unsafe { File::from_raw_fd(fd) };
        device.set_len(2 * DOORBELL_PAGE).unwrap();

        let pages = DevicePages::new(device.as_fd()).unwrap();
        let liveness = pages.status().liveness(&QueueResponse {
            generation: 1,
            ..Default::default()
        });
        let (cq, srq) = (
            CqeRing::new(&Arc::default(), entries, false).unwrap(),
            wqe_ring(),
        );
        let card = Self {
            cq_ring: cq.describe(),
            cq: CompletionQueue::new(cq, doorbell(&device, &pages, CQ_RECORD), liveness),
            produced: FIRST_INDEX,
            srq_ring: srq.describe(),
            srq: SharedQueue::new(srq, doorbell(&device, &pages, OTHER_RECORD)).into(),
            srq_posted: FIRST_INDEX,
            device,
            pages,
        };
        card.set_generation(1);
        card
    }

    /// Zero is a dead card, and any other but 1 a card that has been reset.
    pub fn set_generation(&self, generation: u32) {
        let bytes = generation.to_le_bytes();
        self.device
            .write_all_at(&bytes, STATUS_PAGE_OFFSET)
            .unwrap();
    }

    fn queue(&self) -> WorkQueue {
        WorkQueue::new(
            wqe_ring(),
            doorbell(&self.device, &self.pages, OTHER_RECORD),
        )
    }

    fn attach(&self, number: u32, receives: Receives) -> Arc<QueuePair> {
        let qp = Arc::new(QueuePair {
            number,
            sends: self.queue(),
            receives,
        });
        self.cq.attach(&qp, true, true);
        qp
    }

    pub fn qp(&self, number: u32) -> Arc<QueuePair> {
        self.attach(number, Receives::Own(self.queue()))
    }

    pub fn qp_on_srq(&self, number: u32) -> Arc<QueuePair> {
        self.attach(number, Receives::Shared(self.srq.clone()))
    }

    /// Posts a receive to the SRQ, and gives the tag in its WQE.
    pub fn post_shared(&mut self, wr_id: u64) -> Result<u32> {
        self.srq.batch().push(wr_id, |_| Ok(()))?;
        // SAFETY: The SRQ keeps its ring mapped, and has just written this aligned entry.
        let header = unsafe { entry::<ReceiveHeader>(self.srq_ring, self.srq_posted).read() };
        self.srq_posted = self.srq_posted.wrapping_add(1);
        Ok(header.tag)
    }

    pub fn cq_depth(&self) -> u32 {
        1 << self.cq_ring.depth_log2
    }

    /// Writes the next CQE, for which the CQ must have room.
    pub fn write(&mut self, cqe: Cqe) {
        let stamp = stamp(self.produced);
        // SAFETY: The CQ keeps its ring mapped, and nothing borrows an entry between two calls.
        unsafe { entry::<Cqe>(self.cq_ring, self.produced).write(Cqe { stamp, ..cqe }) };
        self.produced = self.produced.wrapping_add(1);
    }

    /// Refuses a ring that would not hold the `unpolled` entries.
    pub fn resize(&mut self, entries: u32, unpolled: u32) -> Result {
        self.cq.resize(entries, |ring| {
            ensure(unpolled <= 1 << ring.depth_log2, EINVAL).map(|()| self.cq_ring = ring)
        })
    }

    /// Polls for up to `room` completions, as `ibv_poll_cq` does.
    pub fn take(&self, room: u32) -> Result<Vec<(u64, Cqe)>> {
        let mut taken = Vec::new();
        let count = (self.cq.lock()).take(room, |wr_id, cqe, _| taken.push((wr_id, *cqe)))?;
        assert_eq!(count as usize, taken.len());
        Ok(taken)
    }

    pub fn consumer_doorbell(&self) -> u32 {
        let mut word = [0; 4];
        self.device.read_exact_at(&mut word, DOORBELL_PAGE).unwrap();
        u32::from_le_bytes(word)
    }
}
