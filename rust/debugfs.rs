// SPDX-License-Identifier: GPL-2.0

//! A directory of read-only text files in debugfs.
//!
//! The files of `kernel::debugfs` name no owner, so closing one after its module has been unloaded
//! calls into freed memory. These keep the module loaded while they are open.
//!
//! C header: [`include/linux/debugfs.h`](srctree/include/linux/debugfs.h)
//!
//! # Examples
//!
//! ```
//! use kernel::{seq_file::SeqFile, seq_print, sync::Arc};
//! use kext::{
//!     binding::{Binding, Registered},
//!     debugfs,
//!     pci::Bar,
//! };
//!
//! struct Registers(Bar);
//!
//! #[vtable]
//! impl debugfs::Files for Registers {
//!     const NAMES: &'static [&'static CStr] = &[c"version", c"status"];
//!
//!     fn show(&self, index: usize, out: &SeqFile) {
//!         seq_print!(out, "{:#x}\n", self.0.read32(4 * index));
//!     }
//! }
//!
//! fn add_files(binding: &Arc<Binding>, bar: Bar) -> Result<Registered> {
//!     debugfs::register(binding, c"example", Registers(bar))
//! }
//! ```

use crate::binding::{Binding, Registered};
use kernel::{prelude::*, seq_file::SeqFile, sync::Arc};

/// The content of a directory.
#[vtable]
pub trait Files: Send + Sync + 'static {
    /// The names of the files, which only root may read.
    const NAMES: &'static [&'static CStr];

    /// Writes the file `NAMES[index]`. May sleep, and runs again if `out` was too small.
    fn show(&self, index: usize, out: &SeqFile);
}

/// Adds the directory `name` at the top of debugfs. As in C, a failure of debugfs goes unreported.
pub fn register<T: Files>(binding: &Arc<Binding>, name: &CStr, files: T) -> Result<Registered> {
    #[cfg(CONFIG_DEBUG_FS)]
    return binding.register(|_| enabled::Directory::new(name, files));
    #[cfg(not(CONFIG_DEBUG_FS))]
    return binding.register(|_| Ok((name.is_empty(), files)));
}

#[cfg(CONFIG_DEBUG_FS)]
mod enabled {
    use super::Files;
    use core::ptr;
    use kernel::{bindings, prelude::*, seq_file::SeqFile};

    const ROOT_MAY_READ: bindings::umode_t = 0o400;

    /// # Invariants
    ///
    /// `entry` is a directory that this value owns, or an error pointer. Its files have a pointer
    /// to `_files` as their data, and their index as their auxiliary value.
    pub(super) struct Directory<T> {
        entry: *mut bindings::dentry,
        _files: Pin<KBox<T>>,
    }

    // SAFETY: Any thread may remove a directory, and `T` is `Send`.
    unsafe impl<T: Send> Send for Directory<T> {}

    impl<T: Files> Directory<T> {
        const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
            owner: &raw mut crate::bindings::__this_module,
            open: Some(Self::open),
            read: Some(bindings::seq_read),
            llseek: Some(bindings::seq_lseek),
            release: Some(bindings::single_release),
            ..pin_init::zeroed()
        };

        pub(super) fn new(name: &CStr, files: T) -> Result<Self> {
            let files = KBox::pin(files, GFP_KERNEL)?;
            // SAFETY: The name is a C string, which is copied.
            let entry =
                unsafe { bindings::debugfs_create_dir(name.as_char_ptr(), ptr::null_mut()) };
            for (index, name) in T::NAMES.iter().enumerate() {
                // SAFETY: The parent may be an error pointer. The operations are static, and
                // expect this data, which `drop` frees only after removing the file.
                unsafe {
                    bindings::debugfs_create_file_full(
                        name.as_char_ptr(),
                        ROOT_MAY_READ,
                        entry,
                        ptr::from_ref(&*files).cast_mut().cast(),
                        ptr::without_provenance(index),
                        Self::OPERATIONS,
                    )
                };
            }
            // INVARIANT: The files were made so above.
            Ok(Self {
                entry,
                _files: files,
            })
        }

        /// # Safety
        ///
        /// Only for `open` of a file that [`Self::new`] made.
        unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
            // SAFETY: Both pointers are valid during the call.
            unsafe { bindings::single_open(file, Some(Self::show), (*inode).i_private) }
        }

        /// # Safety
        ///
        /// Only for reading a file that [`Self::open`] opened.
        unsafe extern "C" fn show(out: *mut bindings::seq_file, _: *mut c_void) -> c_int {
            // SAFETY: The private pointer is the file's data. debugfs starts no read of a removed
            // file, and removal waits for those that are running.
            let files = unsafe { &*(*out).private.cast::<T>() };
            // SAFETY: The file is an open one of debugfs.
            let index = unsafe { bindings::debugfs_get_aux((*out).file) }.addr();
            // SAFETY: The reader holds the sequence file's lock throughout the call.
            files.show(index, unsafe { SeqFile::from_raw(out) });
            0
        }
    }

    impl<T> Drop for Directory<T> {
        fn drop(&mut self) {
            // SAFETY: The entry is ours or an error pointer, by the type invariant.
            unsafe { bindings::debugfs_remove(self.entry) };
        }
    }
}
