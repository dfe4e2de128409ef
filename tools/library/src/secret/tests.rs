// SPDX-License-Identifier: MIT

use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::thread;

use super::*;

const TEXT: &str = "correct horse battery";

struct Home(PathBuf);

impl Home {
    fn new() -> Self {
        let path = std::env::temp_dir().join(format!("scenic-{}", random_text().unwrap()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    fn file(&self) -> PathBuf {
        self.0.join(FILE_NAME)
    }

    fn write(&self, text: &str, mode: u32) {
        fs::write(self.file(), text).unwrap();
        fs::set_permissions(self.file(), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn find(&self, variable: Option<&str>) -> Result<Secret> {
        Secret::find_in(variable.map(OsString::from), Some(self.0.clone()))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

fn value(secret: Result<Secret>) -> Vec<u8> {
    secret.unwrap().mac().finalize().into_bytes().to_vec()
}

#[track_caller]
fn assert_refused(secret: Result<Secret>, words: &str) {
    let text = secret.err().unwrap().to_string();
    assert!(text.contains(words), "{text}");
}

#[test]
fn ranks_that_race_make_one_private_file() {
    const RANKS: usize = 8;
    let (home, start) = (Home::new(), Barrier::new(RANKS));
    let rank = || {
        start.wait();
        value(home.find(None))
    };
    let values = thread::scope(|scope| {
        [(); RANKS]
            .map(|()| scope.spawn(rank))
            .map(|it| it.join().unwrap())
    });
    assert!(values.iter().all(|each| *each == values[0]));
    assert_eq!(fs::read_dir(&home.0).unwrap().count(), 1);
    assert_eq!(fs::metadata(home.file()).unwrap().mode() & 0o777, 0o600);
    assert_ne!(value(Home::new().find(None)), values[0]);
}

#[test]
fn the_variable_comes_before_the_file_unless_it_is_empty() {
    let (home, expected) = (Home::new(), value(Secret::new(TEXT.as_bytes())));
    assert_eq!(value(home.find(Some(TEXT))), expected);
    assert!(!home.file().exists());
    home.write(TEXT, 0o400);
    assert_eq!(value(home.find(Some(""))), expected);
    assert_ne!(value(home.find(Some("another secret, quite"))), expected);
}

#[test]
fn an_editors_additions_do_not_count() {
    let home = Home::new();
    for (before, after) in [
        ("", "\n"),
        ("", "\r\n"),
        ("\u{feff}", "\r\n"),
        (" ", " \n\n"),
    ] {
        home.write(&format!("{before}{TEXT}{after}"), 0o600);
        assert_eq!(value(home.find(None)), value(Secret::new(TEXT.as_bytes())));
    }
}

#[test]
fn a_file_that_is_not_private_is_refused() {
    let home = Home::new();
    for mode in [0o640, 0o604, 0o620] {
        home.write(TEXT, mode);
        assert_refused(home.find(None), &format!("mode {mode:o} opens it"));
    }
    home.write(TEXT, 0o600);
    let owner = fs::metadata(home.file()).unwrap().uid();
    let as_other = Secret::from_file(&home.file(), owner + 1);
    assert_refused(as_other, &format!("belongs to user {owner}"));
}

#[test]
fn what_is_no_secret_is_refused() {
    let home = Home::new();
    assert_refused(home.find(Some("short")), "SCENIC_SECRET has 5 bytes");
    home.write("\n", 0o600);
    assert_refused(home.find(None), ".scenic-secret has 0 bytes");
    let file = OpenOptions::new().write(true).open(home.file());
    file.unwrap().set_len(3 << 30).unwrap();
    assert_refused(home.find(None), "more than 4096 bytes");
    fs::remove_file(home.file()).unwrap();
    fs::create_dir(home.file()).unwrap();
    assert_refused(home.find(None), "not a regular file");
    assert_refused(Secret::find_in(None, None), "set HOME or SCENIC_SECRET");
    let missing = Secret::find_in(None, Some(home.0.join("missing")));
    assert_refused(missing, "unless SCENIC_SECRET is set");
}
