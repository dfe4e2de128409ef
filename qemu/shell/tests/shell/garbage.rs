// SPDX-License-Identifier: MIT

//! No access and no frame makes the model panic or spin.

use fastrand::Rng;
use scenic_shell::{Bar, Form, Layout, WriteEnd};

use crate::bench::*;

fn value(random: &mut Rng) -> u64 {
    let command = HOST_STREAM | START | LAST | (CONTEXT << 10) | (random.u64(..10_000) << 32);
    let address = BUFFER + random.u64(..MAPPED_PAGES * PAGE);
    let choices = [
        0,
        u64::MAX,
        random.u64(..),
        random.u64(..128),
        command,
        address,
    ];
    choices[random.usize(..choices.len())]
}

fn place(random: &mut Rng) -> (Bar, u64) {
    let blocks = [0, LARGE_TLB, SMALL_TLB, SCU, SCU + 0x4_0000, NARROW, WIDE];
    let bar = Bar::ALL[random.usize(..Bar::ALL.len())];
    match random.u8(..20) {
        0 => (bar, random.u64(..u64::from(bar.size()))),
        1 => (bar, random.u64(..4) * 0x1000 + random.u64(..0x400)),
        _ => (
            Bar::Shell,
            blocks[random.usize(..blocks.len())] + 8 * random.u64(..20),
        ),
    }
}

#[test]
fn random_accesses_and_frames_do_no_harm_to_the_model() {
    let (mut sent, mut written) = (0, 0);
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let form = [Form::Wide, Form::Narrow][random.usize(..2)];
        let mut bench = match seed % 4 {
            0 => Bench::started_with("scu=original"),
            _ => Bench::new(Layout::Upstream, form).start(),
        };
        let end = [WriteEnd::Length, WriteEnd::Packet][random.usize(..2)];
        bench.shell.fault_injection.write_end = end;
        for _ in 0..500 {
            let ((bar, offset), len) = (place(&mut random), [1, 2, 4, 8, 8, 8][random.usize(..6)]);
            match random.u8(..9) {
                0 => bench.shell.read(bar, offset, &mut [0; 8][..len]),
                1 => bench.receive(&frame(seed, random.usize(..200))),
                2 => bench.wait(random.u64(..1 << 35)),
                3 => bench.send(BUFFER, random.u64(..3000)),
                4 => bench.shell.receive(&frame(seed, random.usize(..200))),
                _ => bench.store(bar, offset, &value(&mut random).to_le_bytes()[..len]),
            }
        }
        assert!(bench.run().is_none_or(|due| due > bench.now), "seed {seed}");
        bench.violations();
        sent += bench.cable.frames.len();
        written += bench.counters().frames_written;
    }
    assert!(
        sent > 100 && written > 100,
        "the data paths were hardly reached"
    );
}
