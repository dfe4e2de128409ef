// SPDX-License-Identifier: GPL-2.0

//! A window of registers, as a binary file in a device's sysfs directory.
//!
//! Raw register access can subvert the kernel. So, as for the PCI core's own windows, it is refused
//! under lockdown; and it takes `CAP_SYS_RAWIO`.
//!
//! C header: [`include/linux/sysfs.h`](srctree/include/linux/sysfs.h)
//!
//! # Examples
//!
//! ```
//! use kernel::{str::CString, sync::Arc};
//! use kext::{
//!     binding::{Binding, Registered},
//!     pci::Bar,
//!     sysfs,
//! };
//!
//! struct Scratch(Bar);
//!
//! impl sysfs::Window for Scratch {
//!     const SIZE: usize = 64;
//!
//!     fn read(&self, offset: usize) -> Result<u64> {
//!         Ok(self.0.read64(offset))
//!     }
//!
//!     fn write(&self, offset: usize, value: u64) -> Result {
//!         self.0.write64(offset, value);
//!         Ok(())
//!     }
//! }
//!
//! fn add_file(binding: &Arc<Binding>, bar: Bar) -> Result<Registered> {
//!     sysfs::register(binding, CString::try_from_fmt(fmt!("scratch"))?, Scratch(bar))
//! }
//! ```

use crate::{
    binding::{Binding, Registered},
    bindings, dev_dbg,
};
use core::{ptr, slice};
use kernel::{
    bindings::{bin_attribute, file, kobject, loff_t},
    error::{from_result, to_result},
    prelude::*,
    str::CString,
    sync::Arc,
};

const WORD: usize = size_of::<u64>();
const ROOT_ONLY: bindings::umode_t = 0o600;

/// Registers of 64 bits, which a file shows as little-endian words. The methods may sleep.
pub trait Window: Send + Sync + 'static {
    /// The window's size in bytes, a multiple of 8.
    const SIZE: usize;

    /// Reads the register at `offset`, which is aligned and within the window.
    fn read(&self, offset: usize) -> Result<u64>;

    /// Writes the register at `offset`, which is aligned and within the window.
    fn write(&self, offset: usize, value: u64) -> Result;
}

/// Adds the file `name`. An access that is not made of whole, aligned words fails with `EINVAL`.
pub fn register<T: Window>(binding: &Arc<Binding>, name: CString, window: T) -> Result<Registered> {
    const_assert!(T::SIZE > 0 && T::SIZE % WORD == 0);
    let mut attribute = bin_attribute {
        size: T::SIZE,
        read: Some(Entry::<T>::read),
        write: Some(Entry::<T>::write),
        ..pin_init::zeroed()
    };
    attribute.attr.name = name.as_char_ptr();
    attribute.attr.mode = ROOT_ONLY;
    #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
    {
        attribute.attr.key = kernel::static_lock_class!().as_ptr();
    }
    let entry = Entry {
        attribute,
        name,
        binding: binding.clone(),
        window,
    };
    let entry = KBox::pin(entry, GFP_KERNEL)?;
    binding.register(|_| {
        // SAFETY: The device is bound. The entry and its name stay put until the file is removed.
        to_result(unsafe { bindings::device_create_bin_file(binding.raw_device(), entry.raw()) })?;
        Ok(File(entry))
    })
}

/// What the C callbacks reach. `attribute` comes first, so a pointer to it is one to the whole.
#[repr(C)]
struct Entry<T> {
    attribute: bin_attribute,
    name: CString,
    binding: Arc<Binding>,
    window: T,
}

impl<T> Entry<T> {
    fn raw(&self) -> *const bin_attribute {
        ptr::from_ref(self).cast()
    }
}

impl<T: Window> Entry<T> {
    /// Checks an access, which sysfs has cut to the file's size, and has `transfer` do each word.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a callback of an `Entry<T>`.
    unsafe fn access(
        attribute: *const bin_attribute,
        buffer: *mut c_char,
        start: loff_t,
        len: usize,
        transfer: impl Fn(&T, usize, &mut [u8; WORD]) -> Result,
    ) -> isize {
        // SAFETY: Removing the file waits for this call.
        let entry = unsafe { &*attribute.cast::<Self>() };
        let (dev, name): (_, &CStr) = (entry.binding.device(), &entry.name);
        from_result(|| {
            // SAFETY: This runs in the calling task, and the arguments are valid constants.
            unsafe {
                if !bindings::capable(bindings::CAP_SYS_RAWIO.try_into()?) {
                    dev_dbg!(dev, "{name}: an access needs CAP_SYS_RAWIO\n");
                    return Err(EPERM);
                }
                let reason = bindings::lockdown_reason_LOCKDOWN_PCI_ACCESS;
                to_result(bindings::security_locked_down(reason))?;
            }
            let start = usize::try_from(start)?;
            if (start | len) % WORD != 0 {
                dev_dbg!(
                    dev,
                    "{name}: offset {start} or length {len} is not a multiple of 8\n"
                );
                return Err(EINVAL);
            }
            // SAFETY: The buffer has `len` bytes, which are initialised and the caller's alone.
            let words = unsafe { slice::from_raw_parts_mut(buffer.cast(), len / WORD) };
            for (offset, word) in (start..).step_by(WORD).zip(words) {
                transfer(&entry.window, offset, word)?;
            }
            Ok(len.try_into()?)
        })
    }

    /// # Safety
    ///
    /// Only sysfs may call this, as `read` of an `Entry<T>`.
    unsafe extern "C" fn read(
        _file: *mut file,
        _directory: *mut kobject,
        attribute: *const bin_attribute,
        buffer: *mut c_char,
        start: loff_t,
        len: usize,
    ) -> isize {
        let read = |window: &T, offset, word: &mut [u8; WORD]| {
            window.read(offset).map(|value| *word = value.to_le_bytes())
        };
        // SAFETY: The arguments are this callback's, so the buffer has room for `len` bytes.
        unsafe {
            buffer.write_bytes(0, len);
            Self::access(attribute, buffer, start, len, read)
        }
    }

    /// # Safety
    ///
    /// Only sysfs may call this, as `write` of an `Entry<T>`.
    unsafe extern "C" fn write(
        _file: *mut file,
        _directory: *mut kobject,
        attribute: *const bin_attribute,
        buffer: *mut c_char,
        start: loff_t,
        len: usize,
    ) -> isize {
        let write = |window: &T, offset, word: &mut [u8; WORD]| {
            window.write(offset, u64::from_le_bytes(*word))
        };
        // SAFETY: The arguments are this callback's.
        unsafe { Self::access(attribute, buffer, start, len, write) }
    }
}

/// # Invariants
///
/// The entry is a file of its binding's device.
struct File<T>(Pin<KBox<Entry<T>>>);

// SAFETY: Any thread may remove a file, and `T` is `Send`.
unsafe impl<T: Send> Send for File<T> {}

impl<T> Drop for File<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. This waits for running callbacks, and allows no more.
        unsafe { bindings::device_remove_bin_file(self.0.binding.raw_device(), self.0.raw()) };
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_sysfs)]
mod tests {
    use super::*;
    use crate::mock::{self, Events};

    /// Reads give the offset. A write records its word's number, counted from 1, and its value.
    struct Registers(Events);

    impl Window for Registers {
        const SIZE: usize = 4 * WORD;

        fn read(&self, offset: usize) -> Result<u64> {
            Ok(offset.try_into()?)
        }

        fn write(&self, offset: usize, value: u64) -> Result {
            self.0.record((offset / WORD + 1).try_into()?);
            self.0.record(value);
            Ok(())
        }
    }

    /// Calls back as sysfs does, to write or read `bytes` at `start`.
    fn access(events: &Events, write: bool, start: loff_t, bytes: &mut [u8]) -> Result<usize> {
        let device = mock::Device::new()?;
        let entry = Entry {
            attribute: pin_init::zeroed(),
            name: CString::try_from_fmt(fmt!("registers"))?,
            binding: Arc::clone(&device),
            window: Registers(events.clone()),
        };
        let callback = if write {
            Entry::<Registers>::write
        } else {
            Entry::<Registers>::read
        };
        let (buffer, len) = (bytes.as_mut_ptr(), bytes.len());
        // SAFETY: The attribute is an entry's and the buffer has `len` bytes. The rest is not used.
        let done = unsafe {
            callback(
                ptr::null_mut(),
                ptr::null_mut(),
                entry.raw(),
                buffer,
                start,
                len,
            )
        };
        to_result(done.try_into()?)?;
        Ok(done.try_into()?)
    }

    #[test]
    fn an_access_is_cut_into_little_endian_words() -> Result {
        let events = Events::new()?;
        let mut words = [7u64.to_le(), 8u64.to_le()];
        assert_eq!(access(&events, true, 8, words.as_mut_bytes()), Ok(16));
        assert_eq!(events.get(), 2738);
        assert_eq!(access(&events, false, 16, words.as_mut_bytes()), Ok(16));
        assert_eq!(words.map(u64::from_le), [16, 24]);
        Ok(())
    }

    #[test]
    fn part_of_a_word_never_reaches_the_driver() -> Result {
        let events = Events::new()?;
        assert_eq!(access(&events, true, 4, &mut [1; 8]), Err(EINVAL));
        assert_eq!(access(&events, true, 0, &mut [1; 12]), Err(EINVAL));
        assert_eq!(events.get(), 0);
        Ok(())
    }
}
