// SPDX-License-Identifier: MIT
//! A running model, in a directory of its own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use vmm_sys_util::tempdir::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_scenic-model");

/// Long enough for a machine that is very busy. Only a failing test waits so long.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub fn directory() -> TempDir {
    TempDir::new_in(&std::env::temp_dir()).unwrap()
}

/// Polls until `condition` gives something.
#[track_caller]
pub fn wait_for<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "waited in vain");
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub struct Model {
    child: Child,
    pub directory: TempDir,
}

impl Model {
    /// Starts the program with `arguments`, whose paths are relative to its directory.
    pub fn start(arguments: &str) -> Self {
        Self::start_as(Command::new(PROGRAM), directory(), arguments)
    }

    pub fn start_as(mut command: Command, directory: TempDir, arguments: &str) -> Self {
        command
            .args(["--control", "control", "--log", "error"])
            .args(arguments.split(' '));
        let child = command
            .current_dir(directory.as_path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut model = Self { child, directory };
        let output = BufReader::new(model.child.stdout.take().unwrap());
        assert_eq!(
            output
                .lines()
                .next()
                .expect("the model has exited")
                .unwrap(),
            "ready"
        );
        model
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.as_path().join(name)
    }

    pub fn connect(&self, socket: &str) -> UnixStream {
        let stream = UnixStream::connect(self.path(socket)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    pub fn ask(&self, request: &str) -> String {
        let mut socket = self.connect("control");
        socket.write_all(format!("{request}\n").as_bytes()).unwrap();
        BufReader::new(socket).lines().next().unwrap().unwrap()
    }

    #[track_caller]
    pub fn execute(&self, request: &str) {
        assert_eq!(self.ask(request), "ok");
    }

    /// The value called `name` in the reply to `request`.
    pub fn value(&self, request: &str, name: &str) -> String {
        let reply = self.ask(request);
        let mut values = reply.split(' ').filter_map(|pair| pair.split_once('='));
        values.find(|(key, _)| *key == name).expect(&reply).1.into()
    }

    #[track_caller]
    pub fn wait_for_status(&self, name: &str, value: &str) {
        wait_for(|| (self.value("status", name) == value).then_some(()));
    }

    pub fn terminate(&mut self) -> ExitStatus {
        // SAFETY: `kill` takes two integers. The child has not been waited for, so its id is its own.
        let status = unsafe { libc::kill(self.id() as libc::pid_t, libc::SIGTERM) };
        assert_eq!(status, 0);
        wait_for(|| self.child.try_wait().unwrap())
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
