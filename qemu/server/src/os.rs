// SPDX-License-Identifier: MIT
//! The Linux system calls that the standard library does not wrap.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::ptr;
use std::time::Duration;

use vmm_sys_util::signal::create_sigset;

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// Makes a zeroed file in memory, whose size no process that it is shared with can change.
pub fn memory_file(name: &CStr, size: u64) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: `name` is a C string that outlives the call.
    let fd = check(unsafe { libc::memfd_create(name.as_ptr(), flags) })?;
    // SAFETY: The descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(size)?;
    // SAFETY: The descriptor is open, and `F_ADD_SEALS` takes an integer.
    check(unsafe {
        libc::fcntl(
            fd,
            libc::F_ADD_SEALS,
            libc::F_SEAL_SHRINK | libc::F_SEAL_GROW,
        )
    })?;
    Ok(file)
}

/// Attaches to the TAP device `name`, which is created if there is none. The file never blocks.
pub fn open_tap(name: &str) -> io::Result<File> {
    if name.len() >= libc::IFNAMSIZ {
        let why = format!("a name has at most {} characters", libc::IFNAMSIZ - 1);
        return Err(io::Error::new(ErrorKind::InvalidInput, why));
    }
    let file = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/net/tun")?;
    // SAFETY: `ifreq` holds only integers and a raw pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: The descriptor is open, and `TUNSETIFF` takes a pointer to an `ifreq`.
    check(unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &mut request) })?;
    Ok(file)
}

/// A descriptor that [`wait`] watches for input, and if asked for room to write.
#[repr(transparent)]
pub struct PollFd(libc::pollfd);

impl PollFd {
    /// Never ready: `poll` skips negative descriptors.
    pub const NOTHING: Self = Self::new(-1, false);

    pub const fn new(fd: RawFd, output: bool) -> Self {
        Self(libc::pollfd {
            fd,
            events: libc::POLLIN | if output { libc::POLLOUT } else { 0 },
            revents: 0,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.0.revents != 0
    }
}

/// Sleeps until a descriptor is ready or `timeout` has passed. It may return early.
pub fn wait(poll_fds: &mut [PollFd], timeout: Duration) {
    let timeout = libc::timespec {
        tv_sec: timeout.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: timeout.subsec_nanos().into(),
    };
    let count = poll_fds.len() as libc::nfds_t;
    // SAFETY: `PollFd` is a transparent `pollfd`, there are `count`, and `timeout` is valid.
    // The call can fail only by being interrupted or for want of memory: both are early returns.
    unsafe { libc::ppoll(poll_fds.as_mut_ptr().cast(), count, &timeout, ptr::null()) };
}

/// Asks that this thread's sleeps end on time, and that it then need not wait for a busy
/// neighbour's whole time slice. The thread gets no greater share of the CPU by it. Kernels before
/// 6.12 ignore `slice`.
pub fn prefer_low_latency(slice: Duration) -> io::Result<()> {
    const LEAST_SLACK_NS: libc::c_ulong = 1;
    // SAFETY: `PR_SET_TIMERSLACK` takes an integer.
    check(unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, LEAST_SLACK_NS) })?;

    let size = size_of::<libc::sched_attr>() as u32;
    // SAFETY: `sched_attr` holds only integers, for which zero is valid.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    // SAFETY: `attributes` has room for the `size` bytes that the kernel writes.
    check(unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size, 0) } as _)?;
    attributes.sched_runtime = slice.as_nanos().try_into().unwrap_or(u64::MAX);
    // SAFETY: `attributes` is a `sched_attr` whose size field the kernel has just set.
    check(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) } as _).map(drop)
}

/// How long the threads of this process have run, in all.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable. Every Linux has this clock, so the call cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The signals that end the process, held back until a thread waits for them.
pub struct StopSignals(libc::sigset_t);

impl StopSignals {
    /// Blocks the signals in this thread, and so in every thread that it starts later.
    pub fn block() -> io::Result<Self> {
        let set = create_sigset(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
        // SAFETY: `set` is initialised, and the old mask is not asked for.
        match unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut()) } {
            0 => Ok(Self(set)),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    pub fn wait(&self) {
        let mut signal = 0;
        // SAFETY: The set is initialised and holds only valid signals, so the call cannot fail.
        unsafe { libc::sigwait(&self.0, &mut signal) };
    }
}
