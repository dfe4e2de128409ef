// SPDX-License-Identifier: MIT
//! The library's groups. Starting a request never blocks, so only waits give up the GIL.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use scenic_library::group::{self as library, Buffer, Combine, Options, Request};
use scenic_library::Secret;

use crate::{duration, exception, with_deadline};

/// What `_arrays.memory` gives: an address, a length, a dtype, and the memory's owner.
#[derive(FromPyObject)]
struct Memory(usize, usize, String, Py<PyAny>);

impl From<Memory> for Buffer {
    fn from(Memory(address, length, dtype, owner): Memory) -> Self {
        // SAFETY: The package has taken all four from one array, and has checked that an output is
        // writable. A thread without the GIL only queues the release of `owner`. As in any Python
        // library, keeping other threads off the array meanwhile is up to the program.
        unsafe { Self::from_raw(address as *mut u8, length, dtype.as_str().into(), owner) }
    }
}

#[derive(FromPyObject)]
enum Parts {
    One(Memory, Option<Vec<usize>>),
    Each(Vec<Memory>),
}

impl From<Parts> for library::Parts {
    fn from(parts: Parts) -> Self {
        match parts {
            Parts::One(memory, None) => Self::Even(memory.into()),
            Parts::One(memory, Some(lengths)) => Self::Split(memory.into(), lengths),
            Parts::Each(all) => Self::Each(all.into_iter().map(Into::into).collect()),
        }
    }
}

/// A collective or a message that has been started. Leave its arrays alone until it has ended.
#[pyclass(frozen, module = "scenic")]
pub struct Work {
    inner: library::Work,
    /// A group that nothing refers to is closed.
    _group: Py<Group>,
}

#[pymethods]
impl Work {
    /// Whether it has ended, well or not.
    fn done(&self) -> PyResult<bool> {
        self.inner.is_done().map_err(exception)
    }

    /// Waits until it has ended, and raises its error. For `recv`, gives the sender's rank.
    ///
    /// After `timeout` seconds this raises TimeoutError, and the work goes on.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<Option<usize>> {
        with_deadline(py, timeout, None, |deadline| self.inner.wait(deadline))
    }
}

/// It holds nothing once it has connected.
#[pyclass(frozen)]
pub struct Member(Mutex<Option<library::Member>>);

impl Member {
    fn with<T>(&self, call: impl FnOnce(&mut Option<library::Member>) -> Option<T>) -> PyResult<T> {
        let found = call(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
        found.ok_or_else(|| PyValueError::new_err("the member has connected already"))
    }
}

#[pymethods]
impl Member {
    #[new]
    fn new(py: Python, device: Option<String>) -> PyResult<Self> {
        let options = Options {
            device,
            ..Options::default()
        };
        let member = with_deadline(py, None, None, |_| library::Member::new(&options))?;
        Ok(Self(Mutex::new(Some(member))))
    }

    fn address(&self) -> PyResult<(String, u16)> {
        let address = self
            .with(|it| Some(it.as_ref()?.address()))?
            .map_err(exception)?;
        Ok((address.ip().to_string(), address.port()))
    }

    fn connect(
        &self,
        py: Python,
        places: Vec<(String, u16)>,
        rank: usize,
        secret: &[u8],
        timeout: Option<f64>,
    ) -> PyResult<Group> {
        let options = Options {
            device: None,
            timeout: duration(timeout)?,
            secret: Some(Secret::of_job(secret).map_err(exception)?),
            // The secret alone tells jobs apart.
            job: Some("store".into()),
        };
        let places: Vec<_> = places
            .iter()
            .map(|(host, port)| (host.as_str(), *port))
            .collect();
        let member = self.with(Option::take)?;
        with_deadline(py, timeout, None, |deadline| {
            member.connect(&places, rank, &options, deadline)
        })
        .map(Group)
    }
}

#[pyclass(frozen, weakref)]
pub struct Group(library::Group);

/// Closing waits for the peers' engines, which need no GIL, but other threads may.
impl Drop for Group {
    fn drop(&mut self) {
        Python::attach(|py| self.close(py));
    }
}

fn combine(reduction: &str, compress: bool) -> PyResult<Combine> {
    Ok(Combine {
        reduction: reduction.parse().map_err(exception)?,
        compress,
    })
}

fn start(group: Py<Group>, request: Request) -> PyResult<Work> {
    let inner = group.get().0.start(request).map_err(exception)?;
    Ok(Work {
        inner,
        _group: group,
    })
}

#[pymethods]
impl Group {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        hosts: Vec<String>,
        rank: usize,
        port: u16,
        device: Option<String>,
        secret: Option<&[u8]>,
        job: Option<String>,
        timeout: Option<f64>,
    ) -> PyResult<Self> {
        let secret = secret.map(Secret::new).transpose().map_err(exception)?;
        let options = Options {
            device,
            timeout: duration(timeout)?,
            secret,
            job,
        };
        let hosts: Vec<_> = hosts.iter().map(String::as_str).collect();
        with_deadline(py, timeout, None, |deadline| {
            library::Group::join(&hosts, rank, port, &options, deadline)
        })
        .map(Self)
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    #[getter]
    fn scu(&self) -> Option<u32> {
        self.0.scu()
    }

    fn close(&self, py: Python) {
        py.detach(|| self.0.close());
    }

    fn counters(&self) -> PyResult<(u64, u64, u64, u64, u64)> {
        let all = self.0.counters().map_err(exception)?;
        Ok((
            all.reduced_by_card,
            all.reduced_by_host,
            all.sent,
            all.staged,
            all.registrations,
        ))
    }

    fn scu_received_bytes(&self, py: Python) -> PyResult<Option<u64>> {
        py.detach(|| self.0.scu_received_bytes()).map_err(exception)
    }

    fn barrier(this: Py<Self>) -> PyResult<Work> {
        start(this, Request::Barrier)
    }

    fn all_reduce(this: Py<Self>, data: Memory, reduction: &str, compress: bool) -> PyResult<Work> {
        start(
            this,
            Request::AllReduce(data.into(), combine(reduction, compress)?),
        )
    }

    fn reduce(
        this: Py<Self>,
        data: Memory,
        reduction: &str,
        compress: bool,
        root: usize,
    ) -> PyResult<Work> {
        start(
            this,
            Request::Reduce(data.into(), combine(reduction, compress)?, root),
        )
    }

    fn broadcast(this: Py<Self>, data: Memory, root: usize) -> PyResult<Work> {
        start(this, Request::Broadcast(data.into(), root))
    }

    fn all_gather(this: Py<Self>, output: Parts, input: Memory) -> PyResult<Work> {
        start(this, Request::AllGather(output.into(), input.into()))
    }

    fn reduce_scatter(
        this: Py<Self>,
        output: Memory,
        input: Parts,
        reduction: &str,
        compress: bool,
    ) -> PyResult<Work> {
        let how = combine(reduction, compress)?;
        start(
            this,
            Request::ReduceScatter(output.into(), input.into(), how),
        )
    }

    fn all_to_all(this: Py<Self>, output: Parts, input: Parts) -> PyResult<Work> {
        start(this, Request::AllToAll(output.into(), input.into()))
    }

    fn gather(this: Py<Self>, output: Option<Parts>, input: Memory, root: usize) -> PyResult<Work> {
        start(
            this,
            Request::Gather(output.map(Into::into), input.into(), root),
        )
    }

    fn scatter(
        this: Py<Self>,
        output: Memory,
        input: Option<Parts>,
        root: usize,
    ) -> PyResult<Work> {
        start(
            this,
            Request::Scatter(output.into(), input.map(Into::into), root),
        )
    }

    fn send(this: Py<Self>, data: Memory, to: usize, tag: i64) -> PyResult<Work> {
        start(
            this,
            Request::Send {
                data: data.into(),
                to,
                tag,
            },
        )
    }

    fn recv(this: Py<Self>, data: Memory, from: Option<usize>, tag: i64) -> PyResult<Work> {
        start(
            this,
            Request::Receive {
                data: data.into(),
                from,
                tag,
            },
        )
    }
}
