// SPDX-License-Identifier: MIT
//! As much of libibverbs and the driver as it takes to get a QP and a CQ from the provider.
//!
//! The program exports the functions below, so the provider calls them instead of libibverbs'.

use std::cell::Cell;
use std::ffi::{c_int, c_void, CString};
use std::fs::File;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::ptr;

use scenic_abi::cqe::Cqe;
use scenic_abi::doorbell::Record;
use scenic_abi::ring::stamp;
use scenic_abi::uverbs::{QueueResponse, RingRequest, StatusPage, STATUS_PAGE_OFFSET};
use scenic_abi::PAGE_SIZE;
use zerocopy::IntoBytes;

use crate::sys;

pub const DEPTH: u32 = 128;
pub const GENERATION: u32 = 1;
pub const QP_NUMBER: u32 = 2;
const DOORBELL_PAGE: u64 = PAGE_SIZE as u64;
const PUSH_PAGE: u64 = 2 * DOORBELL_PAGE;

thread_local! {
    static DRIVER: Cell<Option<sys::verbs_device_ops>> = const { Cell::new(None) };
    static VERBS: Cell<Option<sys::verbs_context_ops>> = const { Cell::new(None) };
    static CQ_RING: Cell<u64> = const { Cell::new(0) };
}

#[export_name = concat!("verbs_register_driver_", env!("IBVERBS_PABI_VERSION"))]
extern "C" fn register_driver(driver: &sys::verbs_device_ops) {
    DRIVER.set(Some(*driver));
}

#[no_mangle]
extern "C" fn _verbs_init_and_alloc_context(_: *mut c_void, _: c_int, size: usize) -> *mut c_void {
    // SAFETY: Any size may be asked for.
    unsafe { libc::calloc(1, size) }
}

#[no_mangle]
extern "C" fn verbs_set_ops(_: *mut c_void, verbs: &sys::verbs_context_ops) {
    VERBS.set(Some(*verbs));
}

#[no_mangle]
extern "C" fn ibv_cmd_get_context() -> c_int {
    0
}

#[no_mangle]
extern "C" fn ibv_cmd_alloc_pd(context: *mut sys::ibv_context, pd: &mut sys::ibv_pd) -> c_int {
    pd.context = context;
    0
}

/// Fills in the driver's part of a response.
///
/// # Safety
///
/// A [`QueueResponse`] must follow `standard`.
unsafe fn respond<T>(standard: *mut T, record: u32) -> c_int {
    let response = QueueResponse {
        doorbell_offset: DOORBELL_PAGE,
        doorbell: Record(record),
        number: QP_NUMBER,
        push_offset: PUSH_PAGE,
        generation: GENERATION,
        reserved: 0,
    };
    // SAFETY: By this function's contract.
    unsafe { standard.add(1).cast::<QueueResponse>().write(response) };
    0
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_cq_ex(
    _context: *mut c_void,
    _attributes: *const c_void,
    #[cfg(since_abi_59)] _buffer: *mut c_void,
    _cq: *mut c_void,
    request: *mut sys::ibv_create_cq_ex,
    _request_size: usize,
    response: *mut sys::ib_uverbs_ex_create_cq_resp,
) -> c_int {
    // SAFETY: The provider puts the driver's parts straight after the standard ones.
    unsafe {
        CQ_RING.set(request.add(1).cast::<RingRequest>().read().ring.address);
        respond(response, 0)
    }
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_qp_ex2(
    _context: *mut c_void,
    qp: *mut sys::ibv_qp,
    attributes: *const sys::ibv_qp_init_attr_ex,
    _request: *mut c_void,
    _request_size: usize,
    response: *mut sys::ib_uverbs_ex_create_qp_resp,
) -> c_int {
    // SAFETY: As above, and the provider passes its new QP with that QP's attributes.
    unsafe {
        ((*qp).send_cq, (*qp).recv_cq) = ((*attributes).send_cq, (*attributes).recv_cq);
        (*qp).state = sys::IBV_QPS_RTS;
        respond(response, 1)
    }
}

/// A file with a status page, a doorbell page and a page of the push window.
fn device_file() -> c_int {
    // SAFETY: The name is a C string.
    let fd = unsafe { libc::memfd_create(c"device".as_ptr(), 0) };
    assert!(fd >= 0);
    // SAFETY: The descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    let status = StatusPage {
        generation: GENERATION,
        completion_depth: DEPTH,
        work_depth: DEPTH,
        ..StatusPage::default()
    };
    file.set_len(3 * DOORBELL_PAGE).expect("room in memory");
    file.write_all_at(status.as_bytes(), STATUS_PAGE_OFFSET)
        .expect("room in memory");
    file.into_raw_fd()
}

pub struct Queues {
    pub verbs: sys::verbs_context_ops,
    pub qp: *mut sys::ibv_qp,
    pub cq: *mut sys::ibv_cq,
    ring: *mut Cqe,
}

impl Queues {
    /// Loads the provider, and has it make an RC QP that is ready to send.
    pub fn create(library: &str) -> Self {
        let path = CString::new(library).expect("a path");
        // SAFETY: The path is a C string, and each verb gets what the one before it made.
        unsafe {
            libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            let driver = DRIVER.get().expect("the provider did not load");
            let open = driver.alloc_context.expect("alloc_context");
            let base = open(ptr::null_mut(), device_file(), ptr::null_mut());
            assert!(!base.is_null());
            let (context, verbs) = (&raw mut (*base).context, VERBS.get().expect("verbs"));
            let pd = verbs.alloc_pd.expect("alloc_pd")(context);
            let cq = verbs.create_cq.expect("create_cq")(context, DEPTH as i32, ptr::null_mut(), 0);
            assert!(!pd.is_null() && !cq.is_null());
            let mut attributes = sys::ibv_qp_init_attr {
                send_cq: cq,
                recv_cq: cq,
                qp_type: sys::IBV_QPT_RC,
                ..Default::default()
            };
            (attributes.cap.max_send_wr, attributes.cap.max_send_sge) = (DEPTH, 1);
            let qp = verbs.create_qp.expect("create_qp")(pd, &mut attributes);
            assert!(!qp.is_null());
            let ring = CQ_RING.get() as *mut Cqe;
            Self {
                verbs,
                qp,
                cq,
                ring,
            }
        }
    }

    /// Writes entry `index` of the CQ, as the card would.
    pub fn complete(&self, index: u32, entry: Cqe) {
        let entry = Cqe {
            stamp: stamp(index),
            ..entry
        };
        // SAFETY: The ring has `DEPTH` entries, and lives as long as the process.
        unsafe { self.ring.add((index % DEPTH) as usize).write(entry) };
    }
}
