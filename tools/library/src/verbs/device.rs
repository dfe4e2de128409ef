// SPDX-License-Identifier: MIT
//! An open card with its one PD, its port and its SCUs.

use std::ffi::CStr;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::ptr::NonNull;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::{check, created, Action};
use crate::error::{ensure, failed};
use crate::process::Process;
use crate::{sys, Error, Operator, Result};

const PORT: u8 = 1;

static FUNCTIONS: LazyLock<std::result::Result<sys::Functions, libloading::Error>> =
    // SAFETY: Loading the provider only registers it with libibverbs, which it brings along.
    LazyLock::new(|| unsafe { sys::Functions::new("libscenic.so.1") });

pub struct Device {
    pub(super) call: &'static sys::Functions,
    pub(super) context: NonNull<sys::ibv_context>,
    pub(super) pd: NonNull<sys::ibv_pd>,
    pub process: Process,
    /// The fatal events that have been read.
    failures: Mutex<u64>,
}

// SAFETY: The verbs may be called from any thread.
unsafe impl Send for Device {}
// SAFETY: As above.
unsafe impl Sync for Device {}

/// How the card is reached.
#[derive(Clone, Copy)]
pub struct Port {
    pub gid: [u8; 16],
    pub gid_index: u8,
    pub mtu: u32,
}

/// An SCU that has been claimed.
pub struct Scu {
    pub number: u32,
    pub operator: Operator,
}

impl Device {
    /// Opens the card of this name, or the first.
    pub fn open(name: Option<&str>) -> Result<Arc<Self>> {
        let missing =
            |error| failed("load the scenic provider")(io::Error::other(format!("{error}")));
        let call = FUNCTIONS.as_ref().map_err(missing)?;
        let mut count = 0;
        // SAFETY: The list has `count` devices, and none is used after it is freed.
        let context = unsafe {
            let list = created(
                call.ibv_get_device_list(&mut count),
                Action::Other,
                "list the RDMA devices",
            )?;
            let is_wanted = |&device: &*mut sys::ibv_device| {
                let own = CStr::from_ptr(call.ibv_get_device_name(device)).to_bytes();
                call.scenicdv_is_supported(device) && name.is_none_or(|name| name.as_bytes() == own)
            };
            let found = (0..count as usize)
                .map(|at| list.add(at).read())
                .find(is_wanted);
            let context = found.map(|device| {
                created(call.ibv_open_device(device), Action::Other, "open the card")
            });
            call.ibv_free_device_list(list.as_ptr());
            context
        };
        let context = context.ok_or_else(|| match name {
            Some(name) => Error::Invalid(format!("there is no scenic card named {name}")),
            None => failed("find a scenic card")(io::ErrorKind::NotFound.into()),
        })??;
        // SAFETY: The context is open, and is not used again if it is closed.
        let pd = unsafe {
            created(
                call.ibv_alloc_pd(context.as_ptr()),
                Action::Other,
                "allocate a PD",
            )
            .inspect_err(|_| _ = call.ibv_close_device(context.as_ptr()))
        }?;
        Ok(Arc::new(Self {
            call,
            context,
            pd,
            process: Process::current(),
            failures: Mutex::new(0),
        }))
    }

    /// How often the card has died, been reset or been removed since it was opened.
    pub fn failures(&self) -> u64 {
        if !self.process.is_current() {
            return 0;
        }
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let (context, mut event) = (self.context.as_ptr(), sys::ibv_async_event::default());
        // SAFETY: The context is open, and each event is acknowledged once. The lock keeps other
        // readers away, so the read does not block.
        unsafe {
            let mut file = libc::pollfd {
                fd: (*context).async_fd,
                events: libc::POLLIN,
                revents: 0,
            };
            while libc::poll(&mut file, 1, 0) == 1 {
                if self.call.ibv_get_async_event(context, &mut event) != 0 {
                    // The kernel has taken the context away.
                    *failures = (*failures).max(1);
                    break;
                }
                *failures += u64::from(event.event_type == sys::IBV_EVENT_DEVICE_FATAL);
                self.call.ibv_ack_async_event(&mut event);
            }
        }
        *failures
    }

    /// Asks the card something, since a dead one is noticed only by its silence, and the event comes
    /// later still.
    pub fn is_dead(&self) -> bool {
        if !self.process.is_current() {
            return false;
        }
        let (context, mut scu) = (self.context.as_ptr(), sys::scenicdv_scu::default());
        // SAFETY: The context is open.
        let status = unsafe { self.call.scenicdv_query_scu(context, 0, &mut scu) };
        matches!(status, libc::EIO | libc::ENODEV | libc::ETIMEDOUT)
    }

    /// Whether it is dead, or has been since it was opened.
    pub fn has_failed(&self) -> bool {
        self.is_dead() || self.failures() != 0
    }

    /// Uses `address` if the card has it, and else the card's first IPv4 or IPv6 address.
    pub fn port(&self, address: IpAddr) -> Result<Port> {
        let (context, mut port) = (self.context.as_ptr(), sys::ibv_port_attr::default());
        let attributes = (&raw mut port).cast();
        // SAFETY: The function fills the start of the attributes, under their older type.
        let status = unsafe { self.call.ibv_query_port(context, PORT, attributes) };
        check(status, "query the port")?;
        let entry = |index: u8| {
            let (mut entry, size) = (
                sys::ibv_gid_entry::default(),
                size_of::<sys::ibv_gid_entry>(),
            );
            // SAFETY: The entry has that size, and any bytes are a GID.
            unsafe {
                let status = self.call._ibv_query_gid_ex(
                    context,
                    PORT.into(),
                    index.into(),
                    &mut entry,
                    0,
                    size,
                );
                (status == 0).then_some((index, Ipv6Addr::from(entry.gid.raw)))
            }
        };
        let rank = |(_, gid): &(u8, Ipv6Addr)| {
            let own = gid.to_canonical();
            (
                own != address.to_canonical(),
                own.is_ipv6(),
                gid.is_unicast_link_local(),
            )
        };
        let indices = (0..=u8::MAX).take(port.gid_tbl_len as usize);
        let best = indices.filter_map(entry).min_by_key(rank);
        let (gid_index, gid) =
            best.ok_or(Error::Connection("the card has no IP address".into()))?;
        Ok(Port {
            gid: gid.octets(),
            gid_index,
            mtu: port.active_mtu,
        })
    }

    /// Claims an SCU until it is released, or the device is closed.
    pub fn claim(&self, scu: u32) -> Result<Scu> {
        let (context, mut status) = (self.context.as_ptr(), sys::scenicdv_scu::default());
        // SAFETY: The context is open, and the name ends with a zero.
        unsafe {
            let count = self.call.scenicdv_scu_count(context);
            // A dead card has none, and the claim then gives the true reason.
            ensure!(
                scu < count || self.is_dead(),
                "there is no SCU {scu}: the card has {count}, numbered from 0"
            );
            check(
                self.call.scenicdv_claim_scu(context, scu),
                format!("claim SCU {scu}"),
            )?;
            check(
                self.call.scenicdv_query_scu(context, scu, &mut status),
                format!("query SCU {scu}"),
            )?;
        }
        let name = status
            .operator_name
            .iter()
            .take_while(|&&letter| letter != 0);
        let name: String = name.map(|&letter| char::from(letter as u8)).collect();
        Ok(Scu {
            number: scu,
            operator: name.as_str().into(),
        })
    }

    /// Frees it at once. Closing the device does that only when no child process has it open.
    pub fn release(&self, scu: &Scu) {
        if !self.process.is_current() {
            return;
        }
        // SAFETY: The context is open. After a failure the SCU is freed with it.
        unsafe {
            self.call
                .scenicdv_release_scu(self.context.as_ptr(), scu.number)
        };
    }

    pub fn read_register(&self, scu: u32, register: u32) -> Result<u64> {
        let mut value = 0;
        // SAFETY: The context is open.
        let status = unsafe {
            self.call
                .scenicdv_read_scu(self.context.as_ptr(), scu, register, &mut value)
        };
        check(
            status,
            format_args!("read register {register} of SCU {scu}"),
        )
        .map(|()| value)
    }

    pub fn write_register(&self, scu: u32, register: u32, value: u64) -> Result {
        // SAFETY: The context is open.
        let status = unsafe {
            self.call
                .scenicdv_write_scu(self.context.as_ptr(), scu, register, value)
        };
        check(
            status,
            format_args!("write register {register} of SCU {scu}"),
        )
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.process.is_current() {
            return;
        }
        // SAFETY: Every object of the two holds this device, so none is left.
        unsafe {
            self.call.ibv_dealloc_pd(self.pd.as_ptr());
            self.call.ibv_close_device(self.context.as_ptr());
        }
    }
}
