// SPDX-License-Identifier: MIT
//! How ranks become a group: each calls all lower ones over TCP, proves the secret, and connects a
//! QP with each.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{mpsc, Arc, Mutex};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use super::engine::{Engine, Resources};
use super::link::{post_receive, SHAPE};
use super::memory::{Cache, Staging};
use super::signal::Signal;
use super::{Group, Handle, State};
use crate::channel::Channel;
use crate::error::{ensure, failed};
use crate::identity::Identity;
use crate::process::Process;
use crate::rendezvous::{Connector, Endpoint, Listener};
use crate::secret::random;
use crate::verbs::{Cq, Device, Port, Qp};
use crate::{sys, Deadline, Error, Result, Secret, MAX_RANKS};

const DEVICE_VARIABLE: &str = "SCENIC_DEVICE";
/// With Linux's nine probes, a host that has vanished is noticed in half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(5))
    .with_interval(Duration::from_secs(3));
const PSN_MASK: u32 = (1 << 24) - 1;

/// The settings of one rank.
#[derive(Clone, Default)]
pub struct Options {
    /// The name or an IP address of its RDMA device. Without it that is `SCENIC_DEVICE` in the
    /// environment, or else the first scenic card that is up, or else any RoCEv2 device that is.
    pub device: Option<String>,
    /// How long a request may take once its turn has come. Without it there is no limit.
    pub timeout: Option<Duration>,
    /// What all ranks must know. The default is that of a [`Thread`](crate::Thread).
    pub secret: Option<Secret>,
    /// The job's name, with the same default.
    pub job: Option<String>,
}

/// What the two ends of a link tell each other.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Greeting {
    rank: u32,
    qp: u32,
    psn: u32,
    mtu: u32,
    gid: [u8; 16],
}

/// A rank that listens, and has yet to learn where the others do. It is for a job that has its own
/// way of passing addresses around. Others use [`Group::join`].
pub struct Member {
    device: Arc<Device>,
    port: Port,
    listener: TcpListener,
}

fn check_ranks(rank: usize, size: usize) -> Result {
    ensure!(
        (1..=MAX_RANKS).contains(&size),
        "a group cannot have {size} ranks: give 1 to {MAX_RANKS}"
    );
    ensure!(rank < size, "there is no rank {rank} among {size}");
    Ok(())
}

impl Group {
    /// Becomes `rank` of a group with a rank on each of `hosts`, which may name a host several
    /// times. Rank *n* listens at `port` + *n* until all have come.
    pub fn join(
        hosts: &[&str],
        rank: usize,
        port: u16,
        options: &Options,
        deadline: &Deadline,
    ) -> Result<Self> {
        let size = hosts.len();
        check_ranks(rank, size)?;
        if size == 1 {
            return Ok(Self::alone());
        }
        ensure!(
            port != 0 && port.checked_add(size as u16).is_some(),
            "port {port} leaves no room for {size} ranks"
        );
        let places: Vec<_> = hosts.iter().copied().zip(port..).collect();
        let own = places[rank]
            .to_socket_addrs()
            .map_err(failed(format!("find {}", hosts[rank])))?
            .next();
        Member::open(options, own.map(|it| it.ip()), places[rank].1)?
            .connect(&places, rank, options, deadline)
    }
}

impl Member {
    /// Opens a device, and listens at a port that the system chooses.
    pub fn new(options: &Options) -> Result<Self> {
        Self::open(options, None, 0)
    }

    fn open(options: &Options, near: Option<IpAddr>, tcp_port: u16) -> Result<Self> {
        let wanted = options
            .device
            .clone()
            .or_else(|| std::env::var(DEVICE_VARIABLE).ok());
        let wanted = wanted.as_deref().map(str::trim).filter(|it| !it.is_empty());
        let (device, port) = Device::open_any(wanted, near)?;
        Ok(Self {
            device,
            port,
            listener: Listener::bind(tcp_port)?,
        })
    }

    /// Where the other ranks reach this one.
    pub fn address(&self) -> Result<SocketAddr> {
        let bound = self
            .listener
            .local_addr()
            .map_err(failed("name the socket"))?;
        Ok((self.port.address(), bound.port()).into())
    }

    /// Becomes `rank` of the group whose ranks listen at these hosts and ports.
    pub fn connect(
        self,
        places: &[(&str, u16)],
        rank: usize,
        options: &Options,
        deadline: &Deadline,
    ) -> Result<Group> {
        let (
            Self {
                device,
                port,
                listener,
            },
            size,
        ) = (self, places.len());
        check_ranks(rank, size)?;
        if size == 1 {
            return Ok(Group::alone());
        }
        let channels = meet(listener, places, rank, options, deadline)?;

        let cq = Cq::with_events(&device, (size as u32 - 1) * (SHAPE.sends + SHAPE.receives))?;
        let staging = Staging::new(&device, size * SHAPE.receives as usize)?;
        let make_qp = |_| Qp::with_shape(&cq, sys::IBV_ACCESS_REMOTE_WRITE, SHAPE);
        let qps = (1..size).map(make_qp).collect::<Result<Vec<_>>>()?;
        let scu = share_scu(&device, &qps)?;
        let ends = connect_qps(
            qps.into_iter().zip(channels).collect(),
            (rank, size),
            port,
            &staging,
            deadline,
        )?;

        let (queue, requests) = mpsc::channel();
        let (signal, counters) = (Arc::new(Signal::new()?), Arc::default());
        let resources = Resources {
            rank,
            timeout: options.timeout,
            has_scu: scu.is_some(),
            cache: Cache::new(&device)?,
            staging,
            cq,
            device: device.clone(),
            signal: signal.clone(),
            counters: Arc::clone(&counters),
        };
        let run = move || Engine::run(resources, ends, requests);
        let thread = std::thread::Builder::new()
            .name("scenic-group".into())
            .spawn(run);
        let thread = thread.map_err(failed("start the group's thread"))?;
        Ok(Group {
            rank,
            size,
            state: Mutex::new(State::Running(Handle {
                queue,
                signal,
                thread,
            })),
            counters,
            scu: scu.map(|scu| (Arc::downgrade(&device), scu)),
            process: Process::current(),
        })
    }
}

/// Gives a channel to each other rank, in no order.
fn meet(
    listener: TcpListener,
    places: &[(&str, u16)],
    rank: usize,
    options: &Options,
    deadline: &Deadline,
) -> Result<Vec<Channel>> {
    let secret = options.secret.clone().map_or_else(Secret::find, Ok)?;
    let (hosts, job): (Vec<_>, _) = (
        places.iter().map(|it| it.0).collect(),
        options.job.as_deref(),
    );
    let identity = Identity::in_ring(&hosts, rank, places[0].1, job, |name| {
        std::env::var_os(name)
    })
    .in_group();
    let mut listener = Listener::on(listener, &secret, identity).map_err(failed("listen"))?;
    let call = |&(host, port)| Connector::new(host, port, &secret, identity);
    let mut connectors = places[..rank]
        .iter()
        .map(call)
        .collect::<Result<Vec<_>>>()?;
    let (mut channels, mut callers) = (Vec::new(), places.len() - 1 - rank);
    let poll = || {
        for at in (0..connectors.len()).rev() {
            if let Some(channel) = connectors[at].advance()? {
                connectors.remove(at);
                channels.push(channel);
            }
        }
        while callers != 0 {
            let Some(channel) = listener.advance()? else {
                break;
            };
            channels.push(channel);
            callers -= 1;
        }
        Ok((connectors.is_empty() && callers == 0).then_some(()))
    };
    match deadline.wait("the other ranks", || false, poll) {
        Err(Error::Timeout(_)) => Err(Error::Timeout(match connectors.first() {
            Some(connector) => connector.awaited(),
            None => format!(
                "{}: {callers} of the ranks above {rank} did not",
                listener.awaited()
            ),
        })),
        outcome => outcome.map(|()| channels),
    }
}

/// Has all QPs share an SCU that reduces, if there is one that nobody has claimed.
fn share_scu(device: &Device, qps: &[Qp]) -> Result<Option<u32>> {
    for scu in device.reducers()? {
        // Once the first shares it, nobody can claim it.
        if qps
            .iter()
            .try_fold(true, |so_far, qp| Ok::<_, Error>(so_far && qp.share(scu)?))?
        {
            return Ok(Some(scu));
        }
    }
    Ok(None)
}

/// Gives each end under its peer's rank, once all peers can receive.
fn connect_qps(
    mut ends: Vec<(Qp, Channel)>,
    (rank, size): (usize, usize),
    port: Port,
    staging: &Staging,
    deadline: &Deadline,
) -> Result<BTreeMap<usize, (Qp, Channel)>> {
    let psn = u32::from_ne_bytes(random()?) & PSN_MASK;
    for (qp, channel) in &mut ends {
        let socket = SockRef::from(&*channel.stream.socket);
        socket
            .set_tcp_keepalive(&KEEPALIVE)
            .map_err(failed("watch a connection"))?;
        channel.send(&Greeting {
            rank: rank as u32,
            qp: qp.number(),
            psn,
            mtu: port.mtu,
            gid: port.gid,
        })?;
    }
    let mut by_rank = BTreeMap::new();
    for (qp, mut channel) in ends {
        let other: Greeting = channel.receive(deadline)?;
        let (peer, mut path) = (other.rank as usize, port);
        if peer >= size || peer == rank || by_rank.contains_key(&peer) {
            return Err(Error::Connection(format!(
                "two ranks have the number {peer}: give each its own"
            )));
        }
        let first = peer * SHAPE.receives as usize;
        (first..first + SHAPE.receives as usize)
            .try_for_each(|mailbox| post_receive(&qp, staging, mailbox))?;
        path.mtu = port.mtu.min(other.mtu);
        qp.connect(path, other.gid, other.qp, [psn, other.psn])?;
        by_rank.insert(peer, (qp, channel));
    }
    by_rank
        .values_mut()
        .try_for_each(|(_, channel)| channel.send(&0u8))?;
    by_rank
        .values_mut()
        .try_for_each(|(_, channel)| channel.receive::<u8>(deadline).map(drop))?;
    Ok(by_rank)
}
