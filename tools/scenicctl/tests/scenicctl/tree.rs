// SPDX-License-Identifier: MIT
//! A made-up host.

use std::fs::{self, File};
use std::os::unix::fs::{symlink, FileExt};
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{json, Value};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const ADDRESS: &str = "0000:3b:00.0";
pub const SLOT: &str = "sys/devices/pci0000:3a/0000:3a:00.0";
pub const CARD: &str = "sys/devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0";
pub const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
pub const PROVIDER: &str = "usr/lib/x86_64-linux-gnu/libibverbs/libscenic-rdmav34.so";
pub const SAVED: &str = "etc/scenicctl/0000:3b:00.0.toml";
pub const UNSAFE_DMA: &str = "sys/module/scenic_coyote/parameters/allow_unsafe_dma";
/// What a driver gives the interface of a card that it has just bound.
pub const NEW_MAC: &str = "06:00:00:00:00:01";
/// Where the PCI Express capability is in every function's configuration space.
pub const EXPRESS: u64 = 0x60;

/// Paths in it may start with `CARD` or `SLOT`.
pub struct Tree(PathBuf);

pub struct Outcome {
    pub status: i32,
    pub output: String,
    pub complaint: String,
}

impl Tree {
    pub fn empty() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "host-{}-{}",
            process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let tree = Self(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name));
        tree.set("proc/sys/kernel/osrelease", "7.3.0");
        tree
    }

    /// Two nodes, and on the second a native card about which there is nothing to say.
    pub fn native() -> Self {
        let tree = Self::with_card(0x1234, 0x5ce1);
        tree.bind("scenic", "scenic");
        tree.set(
            "CARD/infiniband/scenic_0/ports/1/gids/0",
            "fe80:0000:0000:0000:0000:00ff:fe00:0001",
        );
        tree.set(
            "CARD/infiniband/scenic_0/ports/1/gids/1",
            "0000:0000:0000:0000:0000:0000:0000:0000",
        );
        tree.set(
            "CARD/infiniband/scenic_0/ports/1/gids/2",
            "0000:0000:0000:0000:0000:ffff:c000:0201",
        );
        tree.set("CARD/infiniband_verbs/uverbs0/abi_version", "1");
        tree.set("dev/infiniband/uverbs0", "");
        tree.set(
            &format!("{LIBRARIES}/libibverbs.so.1"),
            "IBVERBS_1.1\0IBVERBS_PRIVATE_34\0",
        );
        tree.set(
            PROVIDER,
            &format!("\x7fELFscenic provider version={VERSION} abi=1\0"),
        );
        tree.set("etc/libibverbs.d/rxe.driver", "driver rxe");
        tree.set("etc/libibverbs.d/scenic.driver", "driver scenic");
        tree.lock_limit("unlimited", "unlimited");
        tree.set(
            "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages",
            "8",
        );
        tree.set(
            "sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages",
            "8",
        );
        let info =
            json!({"info": {format!("pci/{ADDRESS}"): {"versions": {"running": {"fw": "2.7"}}}}});
        tree.set("devlink/info", &info.to_string());
        tree.diagnosis(json!({"state": "alive", "cache_hints": "tph"}));
        tree.switch_hints(true);
        tree
    }

    /// The same host with an unbound U55C, whose shell has the fork's layout.
    pub fn coyote() -> Self {
        let tree = Self::with_card(0x10ee, 0x903f);
        tree.bars([1 << 20, 0, 64 << 10, 0, 256 << 20, 0]);
        for channel in 0..3_u32 {
            let offset = u64::from(channel << 8);
            tree.patch(
                "CARD/resource2",
                offset,
                &(0x1fc0_8006 | (channel << 8)).to_le_bytes(),
            );
            tree.patch(
                "CARD/resource2",
                0x1000 + offset,
                &(0x1fc1_8006 | (channel << 8)).to_le_bytes(),
            );
        }
        tree.set(UNSAFE_DMA, "N");
        tree.patch("CARD/resource0", 0, &0xff1ce_u32.to_le_bytes());
        for (offset, value) in [
            (0, 7),
            (0x08, 3),
            (0x10, 2),
            (0x18, 0x54c2_94ab),
            (0x20, 1),
            (0x30, 1),
        ] {
            tree.shell_register(offset, value);
        }
        tree
    }

    /// The same host with an unbound card that runs OpenNIC's default build.
    pub fn opennic() -> Self {
        let tree = Self::with_card(0x10ee, 0x903f);
        tree.bars([256 << 10, 0, 4 << 20, 0, 0, 0]);
        for (bar, offset, value) in [
            (0, 0, 0x1fd3_0000),
            (0, 0x120, 512),
            (0, 0x134, 0x0010_0000),
            (2, 0, 0x1128_0945),
            (2, 4, 0xdead_beef),
            (2, 0x8024, 0x301),
        ] {
            tree.register(bar, offset, value);
        }
        tree
    }

    pub fn reconic() -> Self {
        let tree = Self::opennic();
        tree.register(0, 0x118, 0x101);
        tree.register(2, 0x10_2000, 0x1108_2022);
        tree
    }

    /// Adds what the made-up programs need to load a shell's module and to bind it.
    fn install(&self) {
        self.set("usr/lib/udev/rules.d/80-scenicctl.rules", "");
        self.set("run/udev/control", "");
        for driver in [
            "scenic_opennic/scenic_opennic",
            "scenic_coyote/scenic_coyote_fork",
            "scenic_coyote/scenic_coyote_upstream",
        ] {
            self.set(&format!("modules/{driver}/bind"), "");
            self.set(&format!("modules/{driver}/unbind"), "");
        }
        for (file, value) in [("flags", "0x1002"), ("carrier", "1"), ("address", NEW_MAC)] {
            self.set(&format!("netdev/eth7/{file}"), value);
        }
    }

    fn with_card(vendor: u16, device: u16) -> Self {
        let tree = Self::empty();
        tree.install();
        tree.function(SLOT, 0x8086, 0x2030);
        tree.function(CARD, vendor, device);
        tree.set("CARD/numa_node", "1");
        tree.set("CARD/local_cpulist", "2-3");
        tree.set("CARD/driver_override", "(null)");
        tree.set("sys/kernel/iommu_groups/12/type", "DMA-FQ");
        tree.link("CARD/iommu_group", "sys/kernel/iommu_groups/12");
        tree.set("sys/devices/system/cpu/online", "0-3");
        for file in ["online", "has_cpu", "has_memory"] {
            tree.set(&format!("sys/devices/system/node/{file}"), "0-1");
        }
        tree.set(
            "proc/self/status",
            "Name:\tscenicctl\nCpus_allowed_list:\t2-3",
        );
        tree
    }

    /// A Gen3 x16 function with payloads of 256 bytes, and 32 MSI-X vectors.
    pub fn function(&self, dir: &str, vendor: u16, device: u16) {
        self.set(&format!("{dir}/vendor"), &format!("{vendor:#06x}"));
        self.set(&format!("{dir}/device"), &format!("{device:#06x}"));
        self.pcie(dir, "current", "8.0", 16);
        self.pcie(dir, "max", "8.0", 16);
        let config = &format!("{dir}/config");
        self.resize(config, 256);
        self.patch(config, 0, &vendor.to_le_bytes());
        self.patch(config, 4, &[0x02]);
        self.patch(config, 0x34, &[0x50]);
        self.patch(config, 0x50, &[0x11, EXPRESS as u8, 31, 0]);
        self.patch(config, EXPRESS, &[0x10, 0]);
        self.payload(dir, 256, 256);
        self.link(
            &format!("sys/bus/pci/devices/{}", dir.rsplit('/').next().unwrap()),
            dir,
        );
    }

    /// Adds what a driver of ours registers.
    pub fn bind(&self, driver: &str, module: &str) {
        self.give_to(driver);
        self.set(&format!("sys/module/{module}/version"), VERSION);
        let mac = "02:00:00:00:00:01";
        for (file, value) in [
            ("mtu", "9000"),
            ("flags", "0x1003"),
            ("carrier", "1"),
            ("operstate", "up"),
            ("address", mac),
        ] {
            self.set(&format!("CARD/net/eth7/{file}"), value);
        }
        self.interrupts(&[2, 3, 0, 1]);
    }

    pub fn give_to(&self, driver: &str) {
        self.driver(driver);
        self.link("CARD/driver", &format!("sys/bus/pci/drivers/{driver}"));
    }

    pub fn driver(&self, name: &str) {
        self.set(&format!("sys/bus/pci/drivers/{name}/bind"), "");
        self.set(&format!("sys/bus/pci/drivers/{name}/unbind"), "");
    }

    pub fn pcie(&self, dir: &str, which: &str, speed: &str, width: u8) {
        self.set(
            &format!("{dir}/{which}_link_speed"),
            &format!("{speed} GT/s PCIe"),
        );
        self.set(&format!("{dir}/{which}_link_width"), &width.to_string());
    }

    pub fn payload(&self, dir: &str, in_use: u32, supported: u32) {
        let code = |size: u32| (size / 128).ilog2() as u8;
        let config = &format!("{dir}/config");
        self.patch(config, EXPRESS + 4, &[code(supported)]);
        self.patch(config, EXPRESS + 8, &[code(in_use) << 5, code(512) << 4]);
    }

    /// Puts interrupts 98 and up on these CPUs.
    pub fn interrupts(&self, cpus: &[u32]) {
        self.remove("CARD/msi_irqs");
        for (cpu, irq) in cpus.iter().zip(98..) {
            self.set(&format!("CARD/msi_irqs/{irq}"), "msix");
            for file in ["smp_affinity_list", "effective_affinity_list"] {
                self.set(&format!("proc/irq/{irq}/{file}"), &cpu.to_string());
            }
        }
    }

    pub fn lock_limit(&self, soft: &str, hard: &str) {
        let limits =
            format!("Max open files  1024  4096  files\nMax locked memory  {soft}  {hard}  bytes");
        self.set("proc/self/limits", &limits);
    }

    pub fn diagnosis(&self, diagnosis: Value) {
        self.set("devlink/diagnose", &diagnosis.to_string());
    }

    pub fn switch_hints(&self, on: bool) {
        let reply = json!({"param": {format!("pci/{ADDRESS}"): [{"values": [{"value": on}]}]}});
        self.set("devlink/param", &reply.to_string());
    }

    pub fn bars(&self, sizes: [u64; 6]) {
        let mut lines = String::new();
        for (size, index) in sizes.into_iter().zip(0_u64..) {
            let first = if size == 0 { 0 } else { (index + 1) << 32 };
            lines += &format!(
                "{first:#018x} {:#018x} 0x0\n",
                (first + size).saturating_sub(1)
            );
            self.resize(&format!("CARD/resource{index}"), size.min(4 << 20));
        }
        self.set("CARD/resource", &lines);
    }

    pub fn register(&self, bar: u8, offset: u64, value: u32) {
        self.patch(&format!("CARD/resource{bar}"), offset, &value.to_le_bytes());
    }

    /// The calls of the made-up programs since this was last asked.
    pub fn calls(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        self.remove("calls");
        calls.lines().map(String::from).collect()
    }

    pub fn calls_of(&self, program: &str) -> Vec<String> {
        let mut calls = self.calls();
        calls.retain(|call| call.starts_with(program));
        calls
    }

    pub fn shell_register(&self, offset: u64, value: u64) {
        self.patch("CARD/resource4", offset, &value.to_le_bytes());
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0
            .join(path.replacen("CARD", CARD, 1).replacen("SLOT", SLOT, 1))
    }

    /// Makes room for a file.
    fn place(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn set(&self, path: &str, line: &str) {
        fs::write(self.place(path), format!("{line}\n")).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap().trim().into()
    }

    pub fn patch(&self, path: &str, offset: u64, bytes: &[u8]) {
        self.open(path).write_all_at(bytes, offset).unwrap();
    }

    pub fn resize(&self, path: &str, length: u64) {
        self.open(path).set_len(length).unwrap();
    }

    fn open(&self, path: &str) -> File {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.place(path))
            .unwrap()
    }

    pub fn link(&self, path: &str, target: &str) {
        self.remove(path);
        symlink(self.path(target), self.place(path)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        let path = self.path(path);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(path).unwrap(),
            Ok(_) => fs::remove_file(path).unwrap(),
            Err(_) => {}
        }
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.place(to)).unwrap();
    }

    /// The program. `CARD` stands for the card's address.
    pub fn command(&self, line: &str) -> Command {
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/scenicctl/bin:/usr/bin:/bin"
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_scenicctl"));
        command
            .args(line.replace("CARD", ADDRESS).split_whitespace())
            .env("SCENICCTL_ROOT", &self.0)
            .env("PATH", path);
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        Outcome {
            status: output.status.code().unwrap(),
            output: String::from_utf8(output.stdout).unwrap(),
            complaint: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.status, 0, "{}{}", outcome.output, outcome.complaint);
        outcome.output
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, reason: &str) {
        let Outcome {
            status,
            output,
            complaint,
        } = self.run(line);
        assert_eq!((status, output.as_str()), (3, ""), "{line}: {complaint}");
        assert_has(&complaint, reason);
        assert_eq!(complaint.lines().count(), 1, "{complaint}");
    }

    /// The exit status, and the output with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> (i32, Value) {
        let outcome = self.run(&format!("{line} --json"));
        assert_eq!(outcome.complaint, "");
        (
            outcome.status,
            serde_json::from_str(&outcome.output).unwrap(),
        )
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "'{part}' is not in: {text}");
}
