// SPDX-License-Identifier: MIT
//! Starting and stopping.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use crate::process::{directory, Model, PROGRAM};

/// The exit status and all output of a run that ends by itself.
fn run(directory: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(PROGRAM);
    let output = command
        .args(arguments.split(' '))
        .current_dir(directory)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn help_succeeds_and_mistakes_say_what_is_wrong() {
    let directory = directory();
    for (arguments, status, words) in [
        ("--help", 0, "Usage: scenic-model --card SOCKET"),
        ("--card a --loss 2", 2, "from 0 to 1"),
        ("--card missing/a", 1, "cannot listen on missing/a"),
        ("--card a --card a", 1, "cannot listen on a"),
        ("--card a --switch missing", 1, "cannot read missing"),
        (
            "--card a --switch /dev/null",
            1,
            "/dev/null:1: there is no [[host]]",
        ),
        ("--card a --switch /dev/zero", 1, "at most 67108864 bytes"),
        ("--card a --pcap missing/b", 1, "cannot write missing/b"),
        (
            "--card a,wire=tap:a-name-too-long-for-linux",
            1,
            "at most 15 characters",
        ),
    ] {
        let (code, text) = run(directory.as_path(), arguments);
        assert!(
            code == status && text.contains(words),
            "{arguments}: {code} {text}"
        );
        assert_eq!(fs::read_dir(directory.as_path()).unwrap().count(), 0);
    }
}

#[test]
fn sigterm_ends_it_cleanly_and_removes_its_sockets() {
    let mut model = Model::start("--card a,wire=stream:wire");
    assert!(model.terminate().success());
    assert_eq!(fs::read_dir(model.directory.as_path()).unwrap().count(), 0);
}

#[test]
fn its_sockets_are_closed_to_other_users() {
    let model = Model::start("--card a,wire=stream:wire");
    for socket in ["a", "wire", "control"] {
        let mode = fs::metadata(model.path(socket)).unwrap().mode();
        assert_eq!(mode & 0o777, 0o600, "{socket}");
    }
}

#[test]
fn only_an_abandoned_socket_is_replaced() {
    let directory = directory();
    // A child that another test is starting could keep a listener of this process alive.
    let abandoned = Model::start("--card a");
    fs::rename(abandoned.path("a"), directory.as_path().join("a")).unwrap();
    drop(abandoned);
    let _live = UnixListener::bind(directory.as_path().join("live")).unwrap();
    fs::write(directory.as_path().join("notes"), "precious").unwrap();

    for taken in ["live", "notes"] {
        assert_eq!(run(directory.as_path(), &format!("--card {taken}")).0, 1);
    }
    let model = Model::start_as(Command::new(PROGRAM), directory, "--card a");
    assert_eq!(fs::read(model.path("notes")).unwrap(), b"precious");
}
