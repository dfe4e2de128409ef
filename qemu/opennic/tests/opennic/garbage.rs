// SPDX-License-Identifier: MIT

//! Seeded garbage in registers, contexts, rings and frames, which must not panic or hang the model.

use std::time::Duration;

use fastrand::Rng;
use scenic_opennic::Bar::{Qdma, Shell};
use scenic_opennic::MaxFrame;

use crate::bench::*;

fn value(random: &mut Rng) -> u32 {
    match random.u8(..4) {
        0 => random.u32(..),
        1 => 1 << random.u32(..32),
        2 => u32::MAX,
        _ => random.u32(..16),
    }
}

fn misbehave(bench: &mut Bench, random: &mut Rng) {
    match random.u8(..16) {
        0 => {
            let (bar, end) =
                [(Qdma, 0x1000), (Shell, 0x1_0000), (Shell, u64::MAX)][random.usize(..3)];
            let (offset, function) = (random.u64(..end), bench.function);
            let mut data = vec![random.u8(..); random.usize(..12)];
            bench.shell.write(function, bench.now, bar, offset, &data);
            bench
                .shell
                .read(function, bench.now, bar, offset, &mut data);
        }
        1 => bench.write(Qdma, 4 * random.u64(..0x400), value(random)),
        2 => bench.write(Shell, 4 * random.u64(..0x4000), value(random)),
        3 => bench.write(
            Qdma,
            [0x204, 0x208, 0xab4][random.usize(..3)],
            value(random),
        ),
        4..=6 => bench.write(Qdma, TX_DOORBELL + 4 * random.u64(..4), value(random)),
        7 | 8 => {
            // One wrong word in a context that is otherwise sound gets furthest.
            let (word, target) = (
                random.u64(..5),
                (random.u32(..13) << 1) | (bench.queue() << 7),
            );
            for (offset, value) in [
                (0x804 + 4 * word, value(random)),
                (0x824 + 4 * word, value(random)),
            ] {
                bench.write(Qdma, offset, value);
            }
            for other in (0..8).filter(|&other| other != word) {
                bench.write(Qdma, 0x824 + 4 * other, 0);
            }
            bench.write(Qdma, 0x844, target | (WRITE << 5));
            bench.wait(Duration::from_millis(1));
        }
        9 => bench.poke(
            MEMORY + random.u64(..3) * 0x1000 + random.u64(..256),
            &[random.u8(..)],
        ),
        10 | 11 => bench.send(&frame(random.usize(..5000))),
        12..=14 => {
            let mut frame = vec![0; random.usize(14..1600)];
            random.fill(&mut frame);
            frame[12..14].copy_from_slice(&[[0x08, 0x81][random.usize(..2)], 0]);
            frame.truncate(random.usize(..4000));
            bench.receive(&frame);
        }
        _ => bench.wait(Duration::from_micros(random.u64(..2000))),
    }
}

#[test]
fn a_reset_cures_whatever_a_driver_has_done() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let max_frame = [MaxFrame::Standard, MaxFrame::Jumbo][random.usize(..2)];
        let mut bench = Bench::running(true, max_frame);
        bench.write(Qdma, RX_DOORBELL, 14);
        for _ in 0..150 {
            bench.function = usize::from(random.u8(..4) == 0);
            misbehave(&mut bench, &mut random);
        }
        bench.function = 0;
        bench.write(Shell, 0x4, 1);
        bench.wait(Duration::from_millis(1));
        assert!(!bench.violations().is_empty(), "seed {seed}");
        bench.sent();

        bench.start_link();
        bench.start_queues();
        bench.write(Qdma, RX_DOORBELL, 1);
        bench.send(&frame(300));
        bench.receive(&frame(400));
        assert_eq!(bench.sent(), [frame(300)], "seed {seed}");
        assert_eq!(length(bench.completion(0)), 400, "seed {seed}");
    }
}
