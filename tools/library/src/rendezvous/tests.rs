// SPDX-License-Identifier: MIT
//! Both ends run on loopback in one thread, which none of their steps may block.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use super::listener::MAX_PENDING;
use super::*;
use crate::channel::Stream;
use crate::handshake::{MAGIC, NONCE_BYTES, PROOF_MESSAGE_BYTES};
use crate::identity::{Identity, Mismatch};

const HOST: &str = "127.0.0.1";
const HELLO_BYTES: usize = MAGIC.len() + NONCE_BYTES;

static OURS: LazyLock<Secret> = LazyLock::new(|| Secret::new(b"what both ends know").unwrap());
static OTHER: LazyLock<Secret> = LazyLock::new(|| Secret::new(b"what another knows").unwrap());

fn deadline() -> Deadline<'static> {
    Deadline::new(Some(Duration::from_secs(60)), &|| false)
}

fn until<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let outcome = deadline().wait("a step of the test", || false, || Ok(poll()));
    outcome.unwrap()
}

fn bind() -> (TcpListener, u16) {
    let socket = TcpListener::bind((HOST, 0)).unwrap();
    let port = socket.local_addr().unwrap().port();
    socket.set_nonblocking(true).unwrap();
    (socket, port)
}

fn listen(identity: Identity) -> (Listener<'static>, u16) {
    let (socket, port) = bind();
    (Listener::on(socket, &OURS, identity).unwrap(), port)
}

fn connector_to(port: u16, secret: &Secret, identity: Identity) -> Connector {
    Connector::new(HOST, port, secret, identity).unwrap()
}

fn dial(port: u16) -> Stream {
    Stream::new(TcpStream::connect((HOST, port)).unwrap()).unwrap()
}

/// Runs `endpoint`, which must go on waiting, until `stream` has `length` bytes from it.
fn receive(endpoint: &mut dyn Endpoint, stream: &mut Stream, length: usize) -> Vec<u8> {
    until(|| {
        assert!(endpoint.advance().unwrap().is_none());
        stream.take(length).unwrap()
    })
}

fn accept(connector: &mut Connector, socket: &TcpListener) -> Stream {
    let accepted = until(|| {
        assert!(connector.advance().unwrap().is_none());
        socket.accept().ok()
    });
    Stream::new(accepted.0).unwrap()
}

/// Why the caller fails, while the listener goes on waiting.
fn reject(listener: &mut Listener, mut connector: Connector) -> String {
    until(|| {
        assert!(listener.advance().unwrap().is_none());
        connector.advance().err().map(|error| error.to_string())
    })
}

fn pair(listener: &mut Listener, port: u16, identity: Identity) -> [Channel; 2] {
    let ends = establish(
        [listener, &mut connector_to(port, &OURS, identity)],
        &deadline(),
    );
    let [mut a, mut b] = ends.unwrap();
    a.send(&1u64).and(b.send(&2u64)).unwrap();
    assert_eq!(b.receive::<u64>(&deadline()).unwrap(), 1);
    assert_eq!(a.receive::<u64>(&deadline()).unwrap(), 2);
    [a, b]
}

fn connected() -> [Channel; 2] {
    let (mut listener, port) = listen(Identity::default());
    pair(&mut listener, port, Identity::default())
}

fn timeout_of(endpoint: &mut dyn Endpoint) -> String {
    let outcome = establish([endpoint], &Deadline::new(Some(Duration::ZERO), &|| false));
    assert!(matches!(outcome, Err(Error::Timeout(_))));
    outcome.err().unwrap().to_string()
}

fn rank(hosts: &[&str], rank: usize, job: Option<&str>) -> Identity {
    Identity::in_ring(hosts, rank, 18489, job, |_| None)
}

#[test]
fn a_mismatch_says_what_to_do_at_both_ends() {
    let (mut listener, port) = listen(Identity::default());
    let refusal = reject(
        &mut listener,
        connector_to(port, &OTHER, Identity::default()),
    );
    for text in [refusal, timeout_of(&mut listener)] {
        assert!(text.contains("127.0.0.1 has another secret"), "{text}");
        assert!(text.contains("the same SCENIC_SECRET"), "{text}");
    }
    pair(&mut listener, port, Identity::default());
}

#[test]
fn a_listener_outlasts_scans_and_garbage() {
    let (mut listener, port) = listen(Identity::default());
    drop(dial(port));
    let reset = dial(port);
    let linger = socket2::SockRef::from(&*reset.socket).set_linger(Some(Duration::ZERO));
    linger.unwrap();
    drop(reset);
    for garbage in [
        &b"GET / HTTP/1.0\r\n\r\n"[..],
        &[0xff; 4096],
        b"scenic\0\x01",
    ] {
        let mut intruder = dial(port);
        intruder.send(garbage).unwrap();
        until(|| {
            assert!(listener.advance().unwrap().is_none());
            intruder.take(HELLO_BYTES + 1).err()
        });
    }
    assert!(timeout_of(&mut listener).contains("another version"));
    pair(&mut listener, port, Identity::default());
}

#[test]
fn connections_that_stall_are_bounded_and_hold_up_nobody() {
    for first_words in [&[][..], &[&MAGIC[..], &[7; NONCE_BYTES]].concat()] {
        let (mut listener, port) = listen(Identity::default());
        let stall = |_| {
            let mut intruder = dial(port);
            intruder.send(first_words).unwrap();
            receive(&mut listener, &mut intruder, HELLO_BYTES);
            intruder
        };
        let mut strangers: Vec<_> = (0..MAX_PENDING + 20).map(stall).collect();
        until(|| {
            let held = strangers.iter_mut().filter_map(|it| it.take(1).ok());
            (held.count() == MAX_PENDING).then_some(())
        });
        pair(&mut listener, port, Identity::default());
    }
}

#[test]
fn a_recorded_proof_is_refused_and_earns_only_zeros() {
    let ((mut listener, port), (relay, relay_port)) = (listen(Identity::default()), bind());
    let mut connector = connector_to(relay_port, &OURS, Identity::default());
    let (mut near, mut far) = (accept(&mut connector, &relay), dial(port));
    let hello = receive(&mut connector, &mut near, HELLO_BYTES);
    near.send(&receive(&mut listener, &mut far, HELLO_BYTES))
        .unwrap();
    let recording = [
        hello,
        receive(&mut connector, &mut near, PROOF_MESSAGE_BYTES),
    ]
    .concat();

    let mut again = dial(port);
    again.send(&recording).unwrap();
    let reply = receive(&mut listener, &mut again, HELLO_BYTES + PROOF_MESSAGE_BYTES);
    assert_eq!(reply[HELLO_BYTES..], [0; PROOF_MESSAGE_BYTES]);

    // In the connection that it was made for, it is good.
    far.send(&recording).unwrap();
    establish([&mut listener], &deadline()).unwrap();
}

#[test]
fn an_echo_does_not_pass_for_a_listener() {
    let (socket, port) = bind();
    let mut connector = connector_to(port, &OURS, Identity::default());
    let mut echo = accept(&mut connector, &socket);
    for length in [HELLO_BYTES, PROOF_MESSAGE_BYTES] {
        let heard = receive(&mut connector, &mut echo, length);
        echo.send(&heard).unwrap();
    }
    let error = establish([&mut connector], &deadline()).err().unwrap();
    assert!(error.to_string().contains("another secret"), "{error}");
}

#[test]
fn a_caller_that_is_dropped_calls_again_and_names_another_service() {
    let (socket, port) = bind();
    let mut connector = connector_to(port, &OURS, Identity::default());
    drop(accept(&mut connector, &socket));
    let mut service = accept(&mut connector, &socket);
    receive(&mut connector, &mut service, HELLO_BYTES);
    assert!(timeout_of(&mut connector).contains("to answer"));
    service.send(b"SSH-2.0-other\r\n").unwrap();
    let error = establish([&mut connector], &deadline()).err().unwrap();
    assert!(error.to_string().contains("not a program of"), "{error}");
}

#[test]
fn details_cannot_be_read_changed_or_repeated() {
    const DETAILS: [u8; 16] = *b"address and rkey";
    for is_repeat in [false, true] {
        let [mut a, mut b] = connected();
        a.send(&DETAILS).unwrap();
        let mut sealed = [0; 32];
        b.stream.socket.set_nonblocking(false).unwrap();
        (&*b.stream.socket).read_exact(&mut sealed).unwrap();
        assert_ne!(sealed[..16], DETAILS);
        match is_repeat {
            true => assert_eq!(b.incoming.open(&sealed), Some(DETAILS)),
            false => sealed[3] ^= 1,
        }
        (&*a.stream.socket).write_all(&sealed).unwrap();
        let error = b.receive::<[u8; 16]>(&deadline()).unwrap_err();
        assert!(error.to_string().contains("changed"), "{error}");
    }
}

#[test]
fn check_values_agree_only_within_a_connection() {
    let ([a, b], [c, _]) = (connected(), connected());
    assert_eq!(a.check_value(b"key"), b.check_value(b"key"));
    assert_ne!(a.check_value(b"key"), b.check_value(b"other"));
    assert_ne!(a.check_value(b"key"), c.check_value(b"key"));
}

#[test]
fn a_rank_outlasts_other_jobs() {
    let hosts = ["a", "b", "c"];
    let (mut listener, port) = listen(rank(&hosts, 1, None));
    for (identity, words) in [
        (Identity::default(), "joining a ring"),
        (rank(&hosts, 0, Some("named")), "another job"),
        (rank(&["d", "b", "c"], 0, None), "another job"),
        (rank(&hosts[..2], 0, None), "rank 0 of 2"),
    ] {
        let refusal = reject(&mut listener, connector_to(port, &OURS, identity));
        for text in [refusal, timeout_of(&mut listener)] {
            assert!(text.contains(words), "{text}");
        }
    }
    pair(&mut listener, port, rank(&hosts, 0, None));
}

#[test]
fn a_wrong_rank_or_size_within_a_job_fails_both_ends() {
    let (hosts, job) = (["a", "b", "c"], Some("job"));
    for (identity, words) in [
        (rank(&hosts[..2], 0, job), "rank 0 of 2"),
        (rank(&hosts, 2, job), "rank 2 of 3"),
    ] {
        let (mut listener, port) = listen(rank(&hosts, 1, job));
        let mut connector = connector_to(port, &OURS, identity);
        let first = establish([&mut connector, &mut listener], &deadline());
        for outcome in [
            first.map(drop),
            establish([&mut connector], &deadline()).map(drop),
        ] {
            let text = outcome.unwrap_err().to_string();
            assert!(
                text.contains(words) && text.contains("rank 1 of 3"),
                "{text}"
            );
        }
    }
}

#[test]
fn launchers_tell_apart_jobs_on_the_same_hosts() {
    let identity = |rank, variables: &[(&str, &str)]| {
        let lookup = |name: &str| {
            variables
                .iter()
                .find(|it| it.0 == name)
                .map(|it| it.1.into())
        };
        Identity::in_ring(&["a", "b"], rank, 18489, None, lookup)
    };
    let check = |first, second| identity(0, first).check(&identity(1, second), false);
    let (one, two, name) = (
        ("SLURM_JOB_ID", "1"),
        ("SLURM_JOB_ID", "2"),
        ("SCENIC_JOB", "x"),
    );
    let (both, named) = ([[one], [two]], [[one, name], [two, name]]);
    assert!(matches!(
        check(&both[0], &both[1]),
        Err(Mismatch::Unrelated(_))
    ));
    assert!(check(&both[0], &both[0]).is_ok());
    assert!(check(&both[0], &[]).is_ok());
    assert!(check(&named[0], &named[1]).is_ok());
}
