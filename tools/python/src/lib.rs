// SPDX-License-Identifier: MIT
//! `scenic._native`: the library's calls on plain bytes, each made without the GIL.
//!
//! The package's Python files add annotations, arrays and documentation. What operators do, and
//! which types they take, is for the library alone to say.

mod group;

use std::cell::Cell;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyConnectionError, PyOSError, PyTimeoutError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use scenic_library::{
    self as library, DataType, Deadline, Element, Error, Exposed, Monitor, Role, Secret,
};

fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::Invalid(_) => PyValueError::new_err(text),
        Error::Type(_) => PyTypeError::new_err(text),
        Error::System(_, why) => match why.raw_os_error() {
            Some(errno) => PyOSError::new_err((errno, text)),
            None => PyOSError::new_err(text),
        },
        Error::Connection(_) => PyConnectionError::new_err(text),
        Error::Interrupted => PyConnectionError::new_err("the thread was closed during the call"),
        Error::Timeout(_) => PyTimeoutError::new_err(text),
    }
}

fn duration(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    let timeout = seconds.map(Duration::try_from_secs_f64).transpose();
    timeout.map_err(|error| PyValueError::new_err(format!("bad timeout: {error}")))
}

/// Runs `call` without the GIL. It ends early if a signal's handler raises an exception, or once
/// `is_closing` is set.
fn with_deadline<T: Send>(
    py: Python,
    seconds: Option<f64>,
    is_closing: Option<&AtomicBool>,
    call: impl FnOnce(&Deadline) -> library::Result<T> + Send,
) -> PyResult<T> {
    let timeout = duration(seconds)?;
    py.detach(|| {
        let raised = Cell::new(None);
        let is_interrupted = || {
            is_closing.is_some_and(|flag| flag.load(Relaxed))
                || Python::attach(|py| py.check_signals())
                    .map_err(|error| raised.set(Some(error)))
                    .is_err()
        };
        call(&Deadline::new(timeout, &is_interrupted))
            .map_err(|error| raised.take().unwrap_or_else(|| exception(error)))
    })
}

fn dtypes(names: &[String]) -> Vec<DataType> {
    names.iter().map(|name| name.as_str().into()).collect()
}

/// Contiguous bytes that stay in place for as long as this exists.
struct Bytes(PyBuffer<u8>);

impl FromPyObject<'_> for Bytes {
    fn extract_bound(object: &Bound<PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(object)?;
        match buffer.is_c_contiguous() {
            true => Ok(Self(buffer)),
            false => Err(PyValueError::new_err("the array is not contiguous")),
        }
    }
}

// Python cannot keep other threads off a buffer. The library only passes these slices' addresses to
// the card, apart from the partitions' counts, which it checks.
impl Bytes {
    fn start(&self) -> *mut u8 {
        match self.0.len_bytes() {
            0 => std::ptr::dangling_mut(),
            _ => self.0.buf_ptr().cast(),
        }
    }

    fn get(&self) -> &[u8] {
        // SAFETY: The buffer is contiguous, and is held.
        unsafe { slice::from_raw_parts(self.start(), self.0.len_bytes()) }
    }

    fn get_mut(&mut self) -> PyResult<&mut [u8]> {
        match self.0.readonly() {
            true => Err(PyValueError::new_err("the array is read-only")),
            // SAFETY: As above, and it is writable.
            false => Ok(unsafe { slice::from_raw_parts_mut(self.start(), self.0.len_bytes()) }),
        }
    }

    fn expose(mut self, dtype: &str) -> PyResult<Exposed> {
        let length = self.get_mut()?.len();
        // SAFETY: The buffer is writable, and holds its memory. No reference to that is kept.
        Ok(unsafe { Exposed::new(self.start(), length, self) }.with_dtype(dtype.into()))
    }
}

#[pyclass(frozen)]
struct Partitioning(library::Partitioning);

#[pymethods]
impl Partitioning {
    #[new]
    fn new(widths: Vec<usize>, keys: usize, partitions: usize, capacity: usize) -> PyResult<Self> {
        library::Partitioning::new(widths, keys, partitions, capacity)
            .map(Self)
            .map_err(exception)
    }

    fn buffer_bytes(&self) -> usize {
        self.0.buffer_bytes()
    }

    fn contents(&self, buffer: Bytes) -> Vec<Vec<(usize, usize)>> {
        let ends = |columns: Vec<std::ops::Range<usize>>| {
            columns.iter().map(|it| (it.start, it.end)).collect()
        };
        self.0
            .contents(buffer.get())
            .into_iter()
            .map(ends)
            .collect()
    }
}

#[pyclass(frozen)]
struct Thread {
    /// None once it is closed.
    inner: Mutex<Option<library::Thread>>,
    /// Who holds `inner`.
    caller: Mutex<Option<ThreadId>>,
    /// Ends the calls of other threads, so that `close` gets `inner`.
    is_closing: AtomicBool,
    monitor: Arc<Monitor>,
    #[pyo3(get)]
    operator: Option<String>,
}

impl Thread {
    fn caller(&self) -> MutexGuard<'_, Option<ThreadId>> {
        self.caller.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This comes before any lock, which in a child may be held by a thread that is gone.
    fn check_caller(&self) -> PyResult<()> {
        self.monitor.check_process().map_err(exception)?;
        if *self.caller() == Some(thread::current().id()) {
            let why = "a signal's handler cannot use the thread within its call: raise instead";
            return Err(PyValueError::new_err(why));
        }
        Ok(())
    }

    /// The lock is awaited without the GIL, which its holder may need.
    fn locked<T>(
        &self,
        deadline: &Deadline,
        call: impl FnOnce(&mut Option<library::Thread>) -> library::Result<T>,
    ) -> library::Result<T> {
        let attempt = || match self.inner.try_lock() {
            Ok(inner) => Ok(Some(inner)),
            Err(TryLockError::Poisoned(inner)) => Ok(Some(inner.into_inner())),
            Err(TryLockError::WouldBlock) => Ok(None),
        };
        let mut inner = deadline.wait("another call to end", || false, attempt)?;
        *self.caller() = Some(thread::current().id());
        let outcome = call(&mut inner);
        *self.caller() = None;
        outcome
    }

    fn with<T: Send>(
        &self,
        py: Python,
        timeout: Option<f64>,
        call: impl FnOnce(&mut library::Thread, &Deadline) -> library::Result<T> + Send,
    ) -> PyResult<T> {
        self.check_caller()?;
        with_deadline(py, timeout, Some(&self.is_closing), |deadline| {
            self.locked(deadline, |inner| match inner {
                Some(thread) if !self.is_closing.load(Relaxed) => call(thread, deadline),
                _ => Err(Error::Invalid("the thread is closed".into())),
            })
        })
    }
}

/// Closing waits for the peers, which may be other threads of this interpreter.
impl Drop for Thread {
    fn drop(&mut self) {
        if let Ok(Some(inner)) = self.inner.get_mut().map(Option::take) {
            match self.monitor.check_process() {
                Ok(()) => Python::attach(|py| py.detach(|| drop(inner))),
                // Another thread may have been changing it at the fork.
                Err(_) => std::mem::forget(inner),
            }
        }
    }
}

#[pymethods]
impl Thread {
    #[new]
    fn new(
        py: Python,
        device: Option<&str>,
        scu: Option<u32>,
        secret: Option<&[u8]>,
    ) -> PyResult<Self> {
        let secret = secret.map(Secret::new).transpose().map_err(exception)?;
        let mut inner = with_deadline(py, None, None, |_| library::Thread::new(device, scu))?;
        if let Some(secret) = secret {
            inner.set_secret(secret);
        }
        Ok(Self {
            monitor: inner.monitor(),
            operator: inner.operator().map(ToString::to_string),
            inner: Mutex::new(Some(inner)),
            caller: Mutex::default(),
            is_closing: AtomicBool::new(false),
        })
    }

    fn close(&self, py: Python) -> PyResult<()> {
        // A child that leaves a `with` block has nothing of its own to close.
        if self.monitor.check_process().is_err() {
            return Ok(());
        }
        self.check_caller()?;
        self.is_closing.store(true, Relaxed);
        with_deadline(py, None, None, |deadline| {
            self.locked(deadline, |inner| {
                *inner = None;
                Ok(())
            })
        })
    }

    fn set_key(&self, py: Python, key: Vec<u8>) -> PyResult<()> {
        self.with(py, None, |thread, _| thread.set_key(&key))
    }

    fn register(&self, py: Python, register: u32) -> PyResult<u64> {
        self.with(py, None, |thread, _| thread.register(register))
    }

    fn set_register(&self, py: Python, register: u32, value: u64) -> PyResult<()> {
        self.with(py, None, |thread, _| thread.set_register(register, value))
    }

    fn completed(&self, counter: &str) -> PyResult<u64> {
        self.monitor.check_process().map_err(exception)?;
        Ok(self.monitor.get(counter.parse().map_err(exception)?))
    }

    fn wait(&self, py: Python, counter: &str, count: u64, timeout: Option<f64>) -> PyResult<u64> {
        with_deadline(py, timeout, Some(&self.is_closing), |deadline| {
            self.monitor.wait(counter.parse()?, count, deadline)
        })
    }

    fn connect(
        &self,
        py: Python,
        host: Option<&str>,
        port: u16,
        buffer: Option<(Bytes, String)>,
        wire_format: Option<&str>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let role = host.map_or(Role::Listen(port), |host| Role::Connect(host, port));
        let buffer = buffer
            .map(|(bytes, dtype)| bytes.expose(&dtype))
            .transpose()?;
        self.with(py, timeout, |thread, deadline| {
            thread.set_wire_format(wire_format.map(Into::into));
            thread.connect(role, buffer, deadline)
        })
    }

    fn write(
        &self,
        py: Python,
        data: Bytes,
        dtype: &str,
        offset: u64,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        self.with(py, timeout, |thread, deadline| {
            thread.write_values(data.get(), &dtype.into(), offset, deadline)
        })
    }

    fn read(&self, py: Python, mut data: Bytes, offset: u64, timeout: Option<f64>) -> PyResult<()> {
        let data = data.get_mut()?;
        self.with(py, timeout, |thread, deadline| {
            thread.read(data, offset, deadline)
        })
    }

    fn send_rows(
        &self,
        py: Python,
        columns: Vec<(Bytes, usize)>,
        types: Vec<String>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let columns: Vec<_> = columns
            .iter()
            .map(|(bytes, width)| (bytes.get(), *width))
            .collect();
        self.with(py, timeout, |thread, deadline| {
            thread.send_rows(&columns, &dtypes(&types), deadline)
        })
    }

    fn receive_rows(
        &self,
        py: Python,
        layout: &Partitioning,
        types: Vec<String>,
        mut buffer: Bytes,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let buffer = buffer.get_mut()?;
        self.with(py, timeout, |thread, deadline| {
            thread.receive_rows(&layout.0, &dtypes(&types), buffer, deadline)
        })
    }

    fn join(
        &self,
        py: Python,
        hosts: Vec<String>,
        rank: usize,
        port: u16,
        job: Option<&str>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let hosts: Vec<_> = hosts.iter().map(String::as_str).collect();
        self.with(py, timeout, |thread, deadline| {
            thread.set_job(job);
            thread.join(&hosts, rank, port, deadline)
        })
    }

    fn allreduce(
        &self,
        py: Python,
        mut array: Bytes,
        operation: &str,
        dtype: &str,
        as_bfloat16: bool,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let element = Element::of(&dtype.into(), as_bfloat16).map_err(exception)?;
        let array = array.get_mut()?;
        self.with(py, timeout, |thread, deadline| {
            thread.allreduce(array, operation.parse()?, element, deadline)
        })
    }

    fn broadcast(
        &self,
        py: Python,
        mut array: Bytes,
        dtype: &str,
        root: usize,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let array = array.get_mut()?;
        self.with(py, timeout, |thread, deadline| {
            thread.broadcast_values(array, &dtype.into(), root, deadline)
        })
    }
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Partitioning>()?;
    module.add_class::<group::Group>()?;
    module.add_class::<group::Member>()?;
    module.add_class::<group::Work>()?;
    module.add_class::<Thread>()
}
