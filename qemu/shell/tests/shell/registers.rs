// SPDX-License-Identifier: MIT

//! What the card says about itself, and what answers where.

use scenic_shell::{Bar, Bitstream, Design, Form, Layout, Rdma, Violation};

use crate::bench::*;

#[test]
fn the_layouts_part_at_0x30() {
    let registers = |layout| {
        let mut bench = Bench::new(layout, Form::Wide);
        [0x00, 0x10, 0x18, 0x20, 0x30, 0x38, 0x40, 0x400].map(|offset| bench.read(offset))
    };
    let (probe, control) = (0xff1ce, 0x54c2_94ab);
    assert_eq!(
        registers(Layout::Fork),
        [probe, 2, control, 0x001, 0, 0, 0, probe]
    );
    assert_eq!(
        registers(Layout::Upstream),
        [probe, 2, control, 0x109, 1, 0, 0, probe]
    );
    for (layout, rdma_at) in [(Layout::Fork, 0x30), (Layout::Upstream, 0x38)] {
        let mut bench = Bench::loaded(Bitstream {
            layout,
            rdma: Rdma::On,
            ..Bitstream::default()
        });
        assert_eq!(bench.read(rdma_at), 1);
    }
}

#[test]
fn offset_0x48_reconnects_in_one_layout_and_isolates_in_the_other() {
    let mut fork = Bench::new(Layout::Fork, Form::Wide);
    fork.write(0x40, 0b11);
    fork.write(0x48, 0b01);
    assert_eq!(fork.shell.status().isolated, 0b10);

    let mut upstream = Bench::new(Layout::Upstream, Form::Wide).start();
    upstream.write(0x48, 0b01);
    upstream.receive(&frame(1, 60));
    assert_eq!(upstream.read(SCU + 0x20), u64::MAX);
    assert_eq!(
        upstream.violations(),
        [Violation::Isolated { offset: SCU + 0x20 }]
    );
    upstream.write(0x50, 0b01);
    upstream.receive(&frame(1, 60));
    assert_eq!(upstream.read(SCU + 0x20), 1);
}

#[test]
fn the_dma_core_has_three_channels_each_way() {
    let mut bench = Bench::new(Layout::Fork, Form::Wide);
    let ids = [0x0000, 0x0200, 0x0300, 0x1100, 0x2000].map(|at| bench.read32(Bar::Xdma, at));
    assert_eq!(ids, [0x1fc0_8006, 0x1fc0_8206, 0, 0x1fc1_8106, 0x1fc2_0006]);
    bench.write32(Bar::Xdma, 0x0104, 7);
    bench.write32(Bar::Xdma, 0x1208, 1);
    assert_eq!(bench.shell.status().engines, 0b100_010);
    bench.write32(Bar::Xdma, 0x010c, 1);
    assert_eq!(bench.shell.status().engines, 0b100_000);
}

#[test]
fn only_what_was_built_answers() {
    for (form, present, absent) in [(Form::Wide, WIDE, NARROW), (Form::Narrow, NARROW, WIDE)] {
        let mut bench = Bench::new(Layout::Fork, form);
        assert_eq!(bench.read(0x18) & 1 == 1, form == Form::Wide);
        assert_eq!(bench.read(present + 0x4_0000), 0);
        for offset in [absent, present + 0x8_0000, 0x8000] {
            assert_eq!(bench.read(offset), u64::MAX);
            bench.write(offset, 0);
            assert_eq!(bench.violations(), [Violation::NoRegister { offset }; 2]);
        }
    }
}

#[test]
fn the_second_scu_keeps_what_is_written_and_the_first_shows_only_its_producer() {
    let mut bench = Bench::started();
    bench.write(SCU + 0x4_0018, 0x1122_3344_5566_7788);
    bench.store(Bar::Shell, SCU + 0x4_001a, &[0xaa]);
    assert_eq!(bench.read(SCU + 0x4_0018), 0x1122_3344_55aa_7788);
    bench.receive(&frame(1, 60));
    bench.write(SCU + 0x20, 3);
    assert_eq!(
        [0x08, 0x18, 0x20, 0x60].map(|at| bench.read(SCU + at)),
        [0, 0, 1, 1]
    );
}

#[test]
fn counters_follow_the_traffic() {
    let mut bench = Bench::started();
    bench.send(BUFFER + 4 * PAGE - 64, 200);
    for _ in 0..3 {
        bench.receive(&frame(1, 61));
    }
    let counters = [0x200, 0x210, 0x300, WIDE + 0x40].map(|offset| bench.read(offset));
    assert_eq!(counters, [(3 << 32) | 2, (6 << 32) | 4, (1 << 32) | 3, 1]);
    assert_eq!(bench.read32(Bar::Static, 0x30), 4, "writebacks");
}

#[test]
fn resets_spare_the_tlb_and_the_producer() {
    let mut bench = Bench::started();
    bench.receive(&frame(1, 60));
    bench.shell.reset_function();
    let status = bench.shell.status();
    assert_eq!((status.engines, status.has_ring), (0, true));

    bench.write32(Bar::Static, 0x20, 0);
    bench.write32(Bar::Static, 0x20, 1);
    let status = bench.shell.status();
    assert_eq!(
        (status.tlb_entries as u64, status.has_ring),
        (MAPPED_PAGES, false)
    );
    assert_eq!(bench.read(SCU + 0x20), 1);
}

#[test]
fn the_static_layer_can_cut_the_shell_off() {
    let mut bench = Bench::started();
    bench.write32(Bar::Static, 0x24, 1);
    assert_eq!(bench.read(0), u64::MAX);
    bench.write32(Bar::Static, 0x04, 1);
    let expected = [
        Violation::Isolated { offset: 0 },
        Violation::Reconfiguration,
    ];
    assert_eq!(bench.violations(), expected);
    bench.write32(Bar::Static, 0x28, 1);
    assert_eq!(bench.read(0), 0xff1ce);
}

#[test]
fn another_design_may_be_read_but_not_written() {
    for (design, has_xdma) in [
        (Design::Foreign, false),
        (Design::Xdma, true),
        (Design::Hung, true),
    ] {
        let mut bench = Bench::new(Layout::Fork, Form::Wide);
        bench.shell.fault_injection.design = design;
        assert_eq!(bench.read32(Bar::Xdma, 0) >> 16 == 0x1fc0, has_xdma);
        assert!(bench.read(0x10) > 15);
        bench.write32(Bar::Xdma, 4, 7);
        let (bar, offset) = (Bar::Xdma, 4);
        assert_eq!(
            bench.violations(),
            [Violation::ForeignWrite { bar, offset }]
        );
    }
}
