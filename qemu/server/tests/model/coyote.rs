// SPDX-License-Identifier: MIT
//! The Coyote shell, as vfio-user and the control socket show it.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::Command;

use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD, VFIO_PCI_MSIX_IRQ_INDEX,
};
use vfio_user::Client;
use vmm_sys_util::eventfd::{EventFd, EFD_NONBLOCK};
use vmm_sys_util::tempfile::TempFile;

use crate::guest::{BUS_BASE, CONFIG, MEMORY_AND_BUS_MASTER, PAGE, PCI_COMMAND};
use crate::process::{directory, wait_for, Model, PROGRAM};

const XDMA: u32 = 2;
const SHELL: u32 = 4;
const SMALL_TLB: u64 = 0x11_0000;
const SCU: u64 = 0x12_0000;
const COMMANDS: u64 = 0x100_0000;
/// The one page that is mapped has this device address. The writebacks go to the page after it.
const BUFFER: u64 = 0x5000;

struct Guest(Client);

impl Guest {
    fn attach(model: &Model, socket: &str) -> Self {
        Self(Client::new(&model.path(socket)).unwrap())
    }

    fn read(&mut self, region: u32, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        self.0.region_read(region, offset, &mut bytes).unwrap();
        u32::from_le_bytes(bytes)
    }

    fn write32(&mut self, region: u32, offset: u64, value: u32) {
        self.0
            .region_write(region, offset, &value.to_le_bytes())
            .unwrap();
    }

    fn write(&mut self, offset: u64, value: u64) {
        self.0
            .region_write(SHELL, offset, &value.to_le_bytes())
            .unwrap();
    }

    /// Sets up a ring of one slot, and returns the guest's memory.
    fn start(&mut self, model: &Model) -> File {
        let memory = TempFile::new_in(model.directory.as_path())
            .unwrap()
            .into_file();
        memory.set_len(2 * PAGE).unwrap();
        self.0
            .dma_map(0, BUS_BASE, 2 * PAGE, memory.as_raw_fd())
            .unwrap();
        self.write32(CONFIG, PCI_COMMAND as u64, MEMORY_AND_BUS_MASTER);
        for engine in [0x0004, 0x1004, 0x1204] {
            self.write32(XDMA, engine, 7);
        }
        self.write(COMMANDS + 0x80, BUS_BASE + PAGE);
        self.write(COMMANDS + 0x88, BUS_BASE + PAGE + 256);
        self.write(SMALL_TLB, BUS_BASE / PAGE);
        self.write(SMALL_TLB + 8, (BUFFER / PAGE) | (1 << 44));
        self.write(SCU + 0x18, 1);
        self.write(SCU + 0x08, BUFFER);
        memory
    }
}

fn header(memory: &File) -> u32 {
    let mut bytes = [0; 4];
    memory.read_exact_at(&mut bytes, 0).unwrap();
    u32::from_le_bytes(bytes)
}

#[test]
fn the_function_is_an_xdma_core_with_two_wide_bars() {
    let model = Model::start("--card a,coyote=upstream");
    let mut guest = Guest::attach(&model, "a");
    let bars = [0x10, 0x14, 0x18, 0x1c, 0x20, 0x24].map(|offset| {
        guest.write32(CONFIG, offset, u32::MAX);
        guest.read(CONFIG, offset)
    });
    assert_eq!(bars, [0xfff0_000c, !0, 0xffff_0000, 0, 0xf000_000c, !0]);
    let identity = [0x00, 0x54, 0x58].map(|offset| guest.read(CONFIG, offset));
    assert_eq!(identity, [0x903f_10ee, 0x8002, 0x8fe2]);
    assert_eq!(guest.read(SHELL, 0x30), 1);
    let accesses = "ok register-reads=1 register-writes=0 config-writes=6";
    assert_eq!(model.ask("accesses"), accesses);
    guest.write(0x50, 1);
    assert_eq!(model.value("accesses", "register-writes"), "1");
}

#[test]
fn a_frame_crosses_from_one_shell_to_another() {
    let model = Model::start("--card a,coyote=fork --card b,coyote=upstream");
    let [mut a, mut b] = ["a", "b"].map(|socket| Guest::attach(&model, socket));
    let (sender, receiver) = (a.start(&model), b.start(&model));
    sender.write_all_at(&[7; 100], 0).unwrap();
    a.write(COMMANDS + 0x08, BUFFER);
    a.write(COMMANDS, (100 << 32) | 0x30_0100);
    wait_for(|| (model.value("card 1 status", "frames-written") == "1").then_some(()));
    let mut frame = [0; 100];
    receiver.read_exact_at(&mut frame, 4).unwrap();
    assert_eq!(
        (header(&receiver), frame),
        (0x8000_0000 | (100 << 3), [7; 100])
    );
}

#[test]
fn an_interrupt_waits_until_its_vector_is_unmasked() {
    let model = Model::start("--card a,coyote=fork");
    let mut guest = Guest::attach(&model, "a");
    guest.start(&model);
    guest.write32(XDMA, 0x2080, 31);
    guest.write32(XDMA, 0x2008, 1);
    let event = EventFd::new(EFD_NONBLOCK).unwrap();
    let flags = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
    guest
        .0
        .set_irqs(VFIO_PCI_MSIX_IRQ_INDEX, flags, 31, 1, &[event.as_raw_fd()])
        .unwrap();
    assert_eq!(wait_for(|| event.read().ok()), 1);
}

#[test]
fn requests_overrun_the_ring_lie_and_disguise_the_card() {
    let model = Model::start("--card a,coyote=fork");
    let mut guest = Guest::attach(&model, "a");
    let memory = guest.start(&model);
    model.execute("lie-length 0xfffffff 3");
    model.execute("inject 3 60");
    assert_eq!(header(&memory), 0xffff_fff8);
    assert_eq!(model.value("status", "overwritten"), "2");

    model.execute("forge 4 0x10 16");
    assert_eq!(guest.read(SHELL, 0x10), 16);
    model.execute("design hung");
    assert_eq!(guest.read(SHELL, 0x00), u32::MAX);
    model.execute("reload upstream narrow");
    assert_eq!(
        [guest.read(SHELL, 0x10), guest.read(SHELL, 0x18) & 1],
        [2, 0]
    );
    model.execute("dead on");
    assert_eq!([guest.read(CONFIG, 0), guest.read(XDMA, 0)], [u32::MAX; 2]);
}

#[test]
fn requests_choose_the_bitstream_and_stand_in_for_another_driver() {
    let model = Model::start("--card a,coyote=fork");
    let mut guest = Guest::attach(&model, "a");
    let build = || ["rdma", "scu"].map(|name| model.value("status", name));
    assert_eq!(build(), ["off", "cured"]);
    model.execute("reload fork scu=original rdma=on");
    assert_eq!(build(), ["on", "original"]);
    assert_eq!(guest.read(SHELL, 0x30), 1);
    model.execute("poke 4 0x160008 77");
    assert_eq!(guest.read(SHELL, 0x16_0008), 77);
}

#[test]
fn bad_requests_are_refused_with_the_reason() {
    let model = Model::start("--card a,coyote=fork --card b");
    for (request, reason) in [
        ("reload b", "fork and upstream"),
        ("reload fork thin", "wide and narrow"),
        ("reload fork rdma=1", "off, on or swapped"),
        ("reload fork scu=new", "cured or original"),
        ("reload fork tcp=on", "the choices are"),
        ("write-end never", "its length or its packet"),
        ("poke 4 4 0", "no register"),
        ("forge 1 0 0", "0, 2 and 4"),
        ("forge 4 4 0", "no register"),
        ("lie-length 0x10000000", "lengths up to"),
        ("inject 1 9729", "from 14 to 9728"),
        ("inject 65536 60", "too large"),
        ("hints", "unknown request"),
        ("card 1 inject 1 60", "unknown request"),
    ] {
        let reply = model.ask(request);
        assert!(
            reply.starts_with("error:") && reply.contains(reason),
            "{request}: {reply}"
        );
    }
}

#[test]
fn a_violation_is_logged_at_any_level_unless_it_is_excused() {
    let (folder, mut command) = (directory(), Command::new(PROGRAM));
    command.stderr(File::create(folder.as_path().join("log")).unwrap());
    let model = Model::start_as(command, folder, "--card a,coyote=fork --log off");
    let mut guest = Guest::attach(&model, "a");
    guest.start(&model);
    guest.0.dma_unmap(BUS_BASE, PAGE).unwrap();
    let log = || fs::read_to_string(model.path("log")).unwrap();
    let text = "a DMA write of 0x1200000000, which is not mapped";

    model.execute("excuse on");
    model.execute("inject 1 60");
    assert_eq!(model.ask("violations"), format!("ok count=1 last={text}"));
    assert_eq!(log(), "");
    model.execute("excuse off");
    model.execute("inject 1 60");
    assert!(log().ends_with(&format!("error: card 0: violation: {text}\n")));
}
