// SPDX-License-Identifier: MIT
//! A CQ, and RC QPs. Requests name memory by key, so a mistake in one harms nothing.

use std::ffi::CStr;
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::events::CompletionChannel;
use super::{check, created, Action, Device, Port, Region, Remote, CARD_FAILED};
use crate::counters::Counters;
use crate::{sys, Error, Result};

/// The entries of a send queue.
pub const DEPTH: u32 = 256;
const INLINE_BYTES: u32 = 64;
const MOST_RETRIES: u8 = 7;
/// 0.16 ms.
const RNR_TIMER: u8 = 8;
const HOP_LIMIT: u8 = 64;

/// What a QP has room for, and how patient it is.
#[derive(Clone, Copy)]
pub struct Shape {
    pub sends: u32,
    pub receives: u32,
    pub segments: u32,
    /// It waits 4.096 µs times 2 to this power for an acknowledgement.
    pub timeout: u8,
}

const THREAD_SHAPE: Shape = Shape {
    sends: DEPTH,
    receives: 16,
    segments: 16,
    // About 270 ms.
    timeout: 16,
};

pub struct Cq {
    device: Arc<Device>,
    raw: NonNull<sys::ibv_cq>,
    /// How often the card had failed when this was made.
    earlier_failures: u64,
    channel: Option<CompletionChannel>,
}

// SAFETY: The verbs may be called from any thread.
unsafe impl Send for Cq {}
// SAFETY: As above.
unsafe impl Sync for Cq {}

pub enum Completion {
    Sent,
    /// With the number that its receive was posted under.
    Received(usize),
}

impl Cq {
    /// One with room for all requests of two QPs.
    pub fn new(device: &Arc<Device>) -> Result<Arc<Self>> {
        Self::create(device, 2 * (DEPTH + THREAD_SHAPE.receives), None)
    }

    /// One that a thread can sleep on: see [`Self::arm`].
    pub fn with_events(device: &Arc<Device>, entries: u32) -> Result<Arc<Self>> {
        Self::create(device, entries, Some(CompletionChannel::new(device)?))
    }

    fn create(
        device: &Arc<Device>,
        entries: u32,
        channel: Option<CompletionChannel>,
    ) -> Result<Arc<Self>> {
        let (earlier_failures, context) = (device.failures(), device.context.as_ptr());
        let events = channel
            .as_ref()
            .map_or(ptr::null_mut(), CompletionChannel::as_raw);
        // SAFETY: The context is open, and the channel outlasts the CQ.
        let raw = unsafe {
            device
                .call
                .ibv_create_cq(context, entries as i32, ptr::null_mut(), events, 0)
        };
        Ok(Arc::new(Self {
            raw: created(raw, Action::MakeQueue, "create a CQ")?,
            device: device.clone(),
            earlier_failures,
            channel,
        }))
    }

    /// Has the next completion make [`Self::event_file`] readable, until [`Self::take_event`].
    pub fn arm(&self) -> Result {
        // SAFETY: The CQ and its context are valid.
        let status = unsafe {
            let arm = (*self.device.context.as_ptr()).ops.req_notify_cq;
            arm.map_or(-1, |arm| arm(self.raw.as_ptr(), 0))
        };
        check(status, "arm a CQ")
    }

    pub fn event_file(&self) -> RawFd {
        self.channel.as_ref().map_or(-1, CompletionChannel::file)
    }

    pub fn take_event(&self) -> Result {
        self.channel
            .as_ref()
            .map_or(Ok(()), CompletionChannel::take_event)
    }

    /// Gives the part of `entries` that it has filled, with failed requests too.
    pub fn poll_into<'a>(&self, entries: &'a mut [sys::ibv_wc]) -> Result<&'a [sys::ibv_wc]> {
        // SAFETY: The CQ and its context are valid, and there is room for so many entries.
        let count = unsafe {
            let poll = (*self.device.context.as_ptr()).ops.poll_cq;
            poll.map_or(-1, |poll| {
                poll(
                    self.raw.as_ptr(),
                    entries.len() as i32,
                    entries.as_mut_ptr(),
                )
            })
        };
        let broken = |_| Error::Connection("the CQ cannot be polled".into());
        Ok(&entries[..usize::try_from(count).map_err(broken)?])
    }

    pub fn status_text(&self, status: u32) -> &'static str {
        // SAFETY: The function gives a static string for any status.
        let text = unsafe { CStr::from_ptr(self.device.call.ibv_wc_status_str(status)) };
        text.to_str().unwrap_or("?")
    }

    pub fn has_lost_card(&self) -> bool {
        self.device.is_dead() || self.device.failures() != self.earlier_failures
    }

    pub fn poll(&self) -> Result<Option<Completion>> {
        self.device.process.check()?;
        let mut entry = sys::ibv_wc::default();
        // SAFETY: The CQ and its context are valid, and there is room for one entry.
        let count = unsafe {
            let poll = (*self.device.context.as_ptr()).ops.poll_cq;
            poll.map_or(-1, |poll| poll(self.raw.as_ptr(), 1, &mut entry))
        };
        let failure = match (count, entry.status, entry.opcode) {
            (0, ..) => return Ok(None),
            (1, sys::IBV_WC_SUCCESS, sys::IBV_WC_RECV) => {
                return Ok(Some(Completion::Received(entry.wr_id as usize)))
            }
            (1, sys::IBV_WC_SUCCESS, _) => return Ok(Some(Completion::Sent)),
            _ if self.has_lost_card() => CARD_FAILED,
            (1, sys::IBV_WC_LOC_QP_OP_ERR, _) => "this end's SCU refused it",
            (1, sys::IBV_WC_REM_INV_REQ_ERR, _) => "the peer's SCU refused it",
            (1, sys::IBV_WC_REM_ACCESS_ERR, _) => "it reaches beyond the peer's buffer",
            (1, status, _) => self.status_text(status),
            _ => "the CQ cannot be polled",
        };
        Err(Error::Connection(format!("a request failed: {failure}")))
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        if self.device.process.is_current() {
            // SAFETY: The CQ is ours, and each of its QPs holds it.
            unsafe { self.device.call.ibv_destroy_cq(self.raw.as_ptr()) };
        }
    }
}

/// A request that moves data.
pub enum Transfer<'a> {
    /// To this offset of the peer's region.
    Write(&'a [sys::ibv_sge], Remote, u64),
    Read(&'a [sys::ibv_sge], Remote, u64),
    Message(&'a [u8]),
}

pub struct Qp {
    cq: Arc<Cq>,
    raw: NonNull<sys::ibv_qp>,
    timeout: u8,
}

// SAFETY: The verbs may be called from any thread.
unsafe impl Send for Qp {}
// SAFETY: As above.
unsafe impl Sync for Qp {}

impl Qp {
    /// Makes one in INIT, whose peer gets the rights `access`.
    pub fn new(cq: &Arc<Cq>, access: u32) -> Result<Self> {
        Self::with_shape(cq, access, THREAD_SHAPE)
    }

    pub fn with_shape(cq: &Arc<Cq>, access: u32, shape: Shape) -> Result<Self> {
        let mut wanted = sys::ibv_qp_init_attr {
            send_cq: cq.raw.as_ptr(),
            recv_cq: cq.raw.as_ptr(),
            qp_type: sys::IBV_QPT_RC,
            cap: sys::ibv_qp_cap {
                max_send_wr: shape.sends,
                max_recv_wr: shape.receives,
                max_send_sge: shape.segments,
                max_recv_sge: 1,
                max_inline_data: INLINE_BYTES,
            },
            ..Default::default()
        };
        // SAFETY: The PD and the CQ are valid.
        let raw = unsafe {
            cq.device
                .call
                .ibv_create_qp(cq.device.pd.as_ptr(), &mut wanted)
        };
        let qp = Self {
            raw: created(raw, Action::MakeQueue, "create a QP")?,
            cq: cq.clone(),
            timeout: shape.timeout,
        };
        let mut attributes = sys::ibv_qp_attr {
            qp_access_flags: access,
            port_num: 1,
            ..Default::default()
        };
        let mask = sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_ACCESS_FLAGS;
        qp.enter(sys::IBV_QPS_INIT, &mut attributes, mask)
            .map(|()| qp)
    }

    fn call(&self) -> &sys::Functions {
        self.cq.device.call
    }

    fn enter(&self, state: u32, attributes: &mut sys::ibv_qp_attr, mask: u32) -> Result {
        attributes.qp_state = state;
        let mask = (mask | sys::IBV_QP_STATE) as i32;
        let qp = self.raw.as_ptr();
        // SAFETY: The QP is valid.
        let status = unsafe { self.call().ibv_modify_qp(qp, attributes, mask) };
        check(status, "connect a QP")
    }

    pub fn number(&self) -> u32 {
        // SAFETY: The QP is valid, and the field never changes.
        unsafe { (*self.raw.as_ptr()).qp_num }
    }

    /// What has put it out of use, if anything has. This leaves the completions alone.
    pub fn failure(&self) -> Option<&'static str> {
        let (mut attributes, mut initial) = Default::default();
        let (qp, mask) = (self.raw.as_ptr(), sys::IBV_QP_STATE as i32);
        // SAFETY: The QP is valid.
        let status = unsafe {
            self.call()
                .ibv_query_qp(qp, &mut attributes, mask, &mut initial)
        };
        let sys::ibv_qp_attr { qp_state, .. } = attributes;
        match status {
            0 if qp_state != sys::IBV_QPS_ERR => None,
            _ if self.cq.has_lost_card() => Some(CARD_FAILED),
            0 => Some("a message failed or was refused"),
            _ => None,
        }
    }

    pub fn attach(&self, scu: u32) -> Result {
        // SAFETY: The QP is valid.
        let status = unsafe {
            self.call()
                .scenicdv_attach_scus(self.raw.as_ptr(), 1 << scu)
        };
        check(status, format_args!("attach a QP to SCU {scu}"))
    }

    /// Says whether it now shares the SCU, which it cannot if somebody has claimed that.
    pub fn share(&self, scu: u32) -> Result<bool> {
        // SAFETY: The QP is valid.
        match unsafe { self.call().scenicdv_share_scus(self.raw.as_ptr(), 1 << scu) } {
            libc::EBUSY => Ok(false),
            status => check(status, format_args!("share SCU {scu}")).map(|()| true),
        }
    }

    pub fn count_into(&self, region: &Region, counters: &Counters) -> Result {
        let identity = ptr::from_ref(counters).cast_mut().cast();
        // SAFETY: Both objects are valid, and the card writes only within the region.
        let status = unsafe {
            self.call()
                .scenicdv_set_counters(self.raw.as_ptr(), region.as_raw(), identity)
        };
        check(status, "start the completion counters")
    }

    /// `port` has the MTU that both ends can use. `psns` are the first of this end and of the peer.
    pub fn connect(&self, port: Port, peer_gid: [u8; 16], peer_qp: u32, psns: [u32; 2]) -> Result {
        let mut attributes = sys::ibv_qp_attr {
            path_mtu: port.mtu,
            dest_qp_num: peer_qp,
            sq_psn: psns[0],
            rq_psn: psns[1],
            max_rd_atomic: 1,
            max_dest_rd_atomic: 1,
            min_rnr_timer: RNR_TIMER,
            timeout: self.timeout,
            retry_cnt: MOST_RETRIES,
            rnr_retry: MOST_RETRIES,
            ..Default::default()
        };
        let path = &mut attributes.ah_attr;
        (path.is_global, path.port_num, path.grh.hop_limit) = (1, 1, HOP_LIMIT);
        (path.grh.dgid.raw, path.grh.sgid_index) = (peer_gid, port.gid_index);
        let to_receive = sys::IBV_QP_AV
            | sys::IBV_QP_PATH_MTU
            | sys::IBV_QP_DEST_QPN
            | sys::IBV_QP_RQ_PSN
            | sys::IBV_QP_MAX_DEST_RD_ATOMIC
            | sys::IBV_QP_MIN_RNR_TIMER;
        let to_send = sys::IBV_QP_TIMEOUT
            | sys::IBV_QP_RETRY_CNT
            | sys::IBV_QP_RNR_RETRY
            | sys::IBV_QP_SQ_PSN
            | sys::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(sys::IBV_QPS_RTR, &mut attributes, to_receive)?;
        self.enter(sys::IBV_QPS_RTS, &mut attributes, to_send)
    }

    /// Posts a request. Only one that `is_last` has a completion on success.
    pub fn post(&self, transfer: Transfer, is_last: bool) -> Result {
        self.post_as(0, transfer, None, is_last)
    }

    /// The same with an `id` for its completion. A WRITE may bring the peer an `immediate` value.
    pub fn post_as(
        &self,
        id: u64,
        transfer: Transfer,
        immediate: Option<u32>,
        is_last: bool,
    ) -> Result {
        self.cq.device.process.check()?;
        let mut request = sys::ibv_send_wr {
            wr_id: id,
            ..Default::default()
        };
        request.__bindgen_anon_1.imm_data = immediate.unwrap_or(0).to_be();
        let inline;
        let (opcode, list) = match transfer {
            Transfer::Write(list, ..) if immediate.is_some() => {
                (sys::IBV_WR_RDMA_WRITE_WITH_IMM, list)
            }
            Transfer::Write(list, ..) => (sys::IBV_WR_RDMA_WRITE, list),
            Transfer::Read(list, ..) => (sys::IBV_WR_RDMA_READ, list),
            Transfer::Message(bytes) => {
                request.send_flags = sys::IBV_SEND_INLINE;
                inline = [sys::ibv_sge {
                    addr: bytes.as_ptr() as u64,
                    length: bytes.len() as u32,
                    lkey: 0,
                }];
                (sys::IBV_WR_SEND, &inline[..])
            }
        };
        if let Transfer::Write(_, to, offset) | Transfer::Read(_, to, offset) = transfer {
            (request.wr.rdma.remote_addr, request.wr.rdma.rkey) =
                (to.address.wrapping_add(offset), to.key);
        }
        (request.opcode, request.sg_list, request.num_sge) =
            (opcode, list.as_ptr().cast_mut(), list.len() as i32);
        request.send_flags |= u32::from(is_last) * sys::IBV_SEND_SIGNALED;
        // SAFETY: The QP and its context are valid, as are the list and any inline data.
        let status = unsafe {
            let post = (*self.cq.device.context.as_ptr()).ops.post_send;
            post.map_or(-1, |post| {
                post(self.raw.as_ptr(), &mut request, &mut ptr::null_mut())
            })
        };
        check(status, "post a request")
    }

    /// Has the card hold later requests back until `word` reaches `count`.
    pub fn post_wait(&self, word: sys::ibv_sge, count: u64) -> Result {
        self.cq.device.process.check()?;
        let qp = self.raw.as_ptr();
        // SAFETY: The QP is valid.
        let status = unsafe { self.call().scenicdv_post_wait(qp, 0, 0, &word, count) };
        check(status, "post a wait")
    }

    pub fn post_receive(&self, number: usize, mut buffer: sys::ibv_sge) -> Result {
        self.cq.device.process.check()?;
        let mut request = sys::ibv_recv_wr {
            wr_id: number as u64,
            sg_list: &mut buffer,
            num_sge: 1,
            ..Default::default()
        };
        // SAFETY: The QP and its context are valid.
        let status = unsafe {
            let post = (*self.cq.device.context.as_ptr()).ops.post_recv;
            post.map_or(-1, |post| {
                post(self.raw.as_ptr(), &mut request, &mut ptr::null_mut())
            })
        };
        check(status, "post a receive")
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        if self.cq.device.process.is_current() {
            // SAFETY: The QP is ours.
            unsafe { self.call().ibv_destroy_qp(self.raw.as_ptr()) };
        }
    }
}
