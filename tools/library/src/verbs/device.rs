// SPDX-License-Identifier: MIT
//! An open card with its one PD, its port and its SCUs.

use std::ffi::CStr;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::{check, created, Action};
use crate::error::{ensure, failed};
use crate::process::Process;
use crate::{sys, Error, Operator, Result};

const PORT: u8 = 1;

type Loaded = LazyLock<std::result::Result<sys::Functions, libloading::Error>>;

// SAFETY: Loading the provider only registers it with libibverbs, which it brings along.
static PROVIDER: Loaded = LazyLock::new(|| unsafe { sys::Functions::new("libscenic.so.1") });
// SAFETY: Loading libibverbs has no conditions.
static VERBS: Loaded = LazyLock::new(|| unsafe { sys::Functions::new("libibverbs.so.1") });

fn load(library: &'static Loaded, name: &str) -> Result<&'static sys::Functions> {
    let missing = |why| failed(format!("load {name}"))(io::Error::other(format!("{why}")));
    library.as_ref().map_err(missing)
}

pub struct Device {
    pub(super) call: &'static sys::Functions,
    pub(super) context: NonNull<sys::ibv_context>,
    pub(super) pd: NonNull<sys::ibv_pd>,
    pub process: Process,
    /// Whether it is a scenic card, which alone has the direct verbs.
    is_ours: bool,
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
    is_active: bool,
}

impl Port {
    pub fn address(&self) -> IpAddr {
        Ipv6Addr::from(self.gid).to_canonical()
    }
}

/// An SCU that has been claimed.
pub struct Scu {
    pub number: u32,
    pub operator: Operator,
}

fn operator_of(status: &sys::scenicdv_scu) -> Operator {
    let name = status
        .operator_name
        .iter()
        .take_while(|&&letter| letter != 0);
    let name: String = name.map(|&letter| char::from(letter as u8)).collect();
    name.as_str().into()
}

impl Device {
    /// Opens the card of this name, or the first.
    pub fn open(name: Option<&str>) -> Result<Arc<Self>> {
        let call = load(&PROVIDER, "the scenic provider")?;
        let is_wanted = |own: &str, is_ours| is_ours && name.is_none_or(|name| name == own);
        let found = Self::open_each(call, is_wanted)?.into_iter().next();
        found.unwrap_or_else(|| match name {
            Some(name) => Err(Error::Invalid(format!(
                "there is no scenic card named {name}"
            ))),
            None => Err(failed("find a scenic card")(io::ErrorKind::NotFound.into())),
        })
    }

    /// Opens a RoCEv2 device of any make whose port is up: the one whose name or address is
    /// `wanted`, or else the best. That is one with the address `near`, and then a scenic card.
    pub fn open_any(wanted: Option<&str>, near: Option<IpAddr>) -> Result<(Arc<Self>, Port)> {
        let call = load(&PROVIDER, "").or_else(|_| load(&VERBS, "libibverbs"))?;
        let address = wanted.and_then(|text| text.parse::<IpAddr>().ok());
        let name = wanted.filter(|_| address.is_none());
        let near = address
            .or(near)
            .unwrap_or(Ipv6Addr::UNSPECIFIED.into())
            .to_canonical();
        let (mut usable, mut failure) = (Vec::new(), None);
        for device in Self::open_each(call, |own, _| name.is_none_or(|name| name == own))? {
            match device.and_then(|device| Ok((device.port(near)?, device))) {
                Ok((port, device)) => usable.push((device, port)),
                Err(error) => failure = Some(error),
            }
        }
        usable.retain(|(_, port)| {
            let is_routable = !Ipv6Addr::from(port.gid).is_unicast_link_local();
            port.is_active && is_routable && (address.is_none() || port.address() == near)
        });
        let best =
            (usable.into_iter()).min_by_key(|(it, port)| (port.address() != near, !it.is_ours));
        best.ok_or_else(|| {
            let which = wanted.map_or(String::new(), |text| {
                format!(" named or addressed {text:?}")
            });
            let what = format!("find a RoCEv2 device{which} that is up and has an IP address");
            failed(what)(failure.map_or(io::ErrorKind::NotFound.into(), io::Error::other))
        })
    }

    /// Opens those that `is_wanted` takes, given a name and whether it is that of a scenic card.
    fn open_each(
        call: &'static sys::Functions,
        is_wanted: impl Fn(&str, bool) -> bool,
    ) -> Result<Vec<Result<Arc<Self>>>> {
        let (mut count, mut opened) = (0, Vec::new());
        // SAFETY: The list has `count` devices, and none is used after it is freed.
        unsafe {
            let list = created(
                call.ibv_get_device_list(&mut count),
                Action::Other,
                "list the RDMA devices",
            )?;
            for device in (0..count as usize).map(|at| list.add(at).read()) {
                let name = CStr::from_ptr(call.ibv_get_device_name(device)).to_string_lossy();
                let is_ours = call
                    .scenicdv_is_supported
                    .as_ref()
                    .is_ok_and(|it| it(device));
                if is_wanted(&name, is_ours) {
                    let context =
                        created(call.ibv_open_device(device), Action::Other, "open the card");
                    opened.push(context.and_then(|context| Self::new(call, context, is_ours)));
                }
            }
            call.ibv_free_device_list(list.as_ptr());
        }
        Ok(opened)
    }

    /// # Safety
    ///
    /// `context` must be open, and is this function's from then on.
    unsafe fn new(
        call: &'static sys::Functions,
        context: NonNull<sys::ibv_context>,
        is_ours: bool,
    ) -> Result<Arc<Self>> {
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
            is_ours,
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

    /// Becomes readable when [`Self::failures`] has an event to look at.
    pub fn event_file(&self) -> RawFd {
        // SAFETY: The context is open, and the field never changes.
        unsafe { (*self.context.as_ptr()).async_fd }
    }

    /// Asks the card something, since a dead one is noticed only by its silence, and the event comes
    /// later still.
    pub fn is_dead(&self) -> bool {
        if !self.process.is_current() || !self.is_ours {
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
                (status == 0 && entry.gid_type == sys::IBV_GID_TYPE_ROCE_V2)
                    .then_some((index, Ipv6Addr::from(entry.gid.raw)))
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
            is_active: port.state == sys::IBV_PORT_ACTIVE,
        })
    }

    pub fn query_scu(&self, scu: u32) -> Result<sys::scenicdv_scu> {
        let (context, mut status) = (self.context.as_ptr(), sys::scenicdv_scu::default());
        // SAFETY: The context is open.
        let outcome = unsafe { self.call.scenicdv_query_scu(context, scu, &mut status) };
        check(outcome, format_args!("query SCU {scu}")).map(|()| status)
    }

    /// The SCUs that run `reduce`, with the least used first.
    pub fn reducers(&self) -> Result<Vec<u32>> {
        if !self.is_ours || self.call.scenicdv_share_scus.is_err() {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        // SAFETY: The context is open.
        for scu in 0..unsafe { self.call.scenicdv_scu_count(self.context.as_ptr()) } {
            let status = self.query_scu(scu)?;
            if operator_of(&status) == Operator::Reduce {
                found.push((status.qps, scu));
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, scu)| scu).collect())
    }

    /// Claims an SCU until it is released, or the device is closed.
    pub fn claim(&self, scu: u32) -> Result<Scu> {
        let context = self.context.as_ptr();
        // SAFETY: The context is open.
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
        }
        Ok(Scu {
            number: scu,
            operator: operator_of(&self.query_scu(scu)?),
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
