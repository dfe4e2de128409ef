// SPDX-License-Identifier: MIT

//! The TLB and the push window (§17).

use scenic_abi::command::counters::{AccessCounters, QueryAccessCounters};
use scenic_abi::command::key::{ReplaceRegion, WarmRegion};
use scenic_abi::command::queue::ClearPushPages;
use scenic_abi::push::{slot_offset, STAMP_OFFSET};
use scenic_abi::ring::stamp;
use scenic_abi::PAGE_SIZE;

use crate::harness::*;

fn counters(node: &mut Node) -> AccessCounters {
    node.command(0, QueryAccessCounters {}).unwrap()
}

/// Has A read a byte of each of these pages, and gives the hits of both levels and the misses.
fn touch(
    net: &mut Net,
    qp: Qp,
    region: &Region,
    pages: impl IntoIterator<Item = usize>,
) -> [u64; 3] {
    let (target, before) = (net.b.region(1), counters(&mut net.a).values());
    for page in pages {
        net.perform(
            qp,
            &Request::write(region.segment(page * PAGE_SIZE, 1), target.segment(0, 1)),
        );
    }
    let after = counters(&mut net.a).values();
    std::array::from_fn(|at| after[at] - before[at])
}

#[test]
fn each_level_evicts_what_was_used_longest_ago() {
    let (mut net, qp, _) = Net::rc();
    let region = net.a.region(4100 * PAGE_SIZE);
    // These share a set in both levels.
    let [a, b, c, d, e] = [0, 1024, 2048, 3072, 4096];
    assert_eq!(touch(&mut net, qp, &region, [a, b, c, d, a]), [1, 0, 4]);
    assert_eq!(touch(&mut net, qp, &region, [e, a, c, d]), [3, 0, 1]);
    assert_eq!(touch(&mut net, qp, &region, [b]), [0, 1, 0]);
    assert_eq!(touch(&mut net, qp, &region, [16, 32, 48, 64, a]), [0, 0, 5]);
}

#[test]
fn warming_spares_the_misses_and_needs_the_key() {
    let (mut net, qp, _) = Net::rc();
    let region = net.a.region(200 * PAGE_SIZE);
    let warm = |length, pd| WarmRegion {
        segment: region.segment(0, length),
        pd,
        reserved: 0,
    };
    assert_eq!(net.a.command(0, warm(1, PD + 1)), Err(Status::BadField));
    assert_eq!(
        net.a.command(0, warm(201 * PAGE_SIZE, PD)),
        Err(Status::BadField)
    );
    net.a.command(0, warm(200 * PAGE_SIZE, PD)).unwrap();
    assert_eq!(counters(&mut net.a).tlb_warmed, 201);
    assert_eq!(touch(&mut net, qp, &region, 0..200), [0, 200, 0]);
}

#[test]
fn no_translation_outlives_its_region() {
    let (mut net, qp, _) = Net::rc();
    let (source, old, mut new) = (
        net.a.region_of(b"x"),
        net.b.region(1),
        net.b.unregistered(1, ALL_RIGHTS),
    );
    let request = Request::write(source.segment(0, 1), old.segment(0, 1));
    net.perform(qp, &request);
    new.context.iova = old.context.iova;
    net.b
        .command(
            old.index(),
            ReplaceRegion {
                region: new.context,
            },
        )
        .unwrap();
    net.b.device.machine.unmap(old.pages[0]);
    net.perform(qp, &request);
    assert_eq!(
        (net.b.contents(&new), net.b.device.machine.dma_faults),
        (b"x".to_vec(), 0)
    );
}

#[test]
fn a_pushed_wqe_is_not_fetched_and_a_stale_one_is_ignored() {
    let (mut net, qp, _) = Net::rc();
    let slot = slot_offset(qp.record).unwrap();
    for (lag, pushed) in [(1, 0), (0, 1)] {
        let (source, target) = (net.a.region_of(b"x"), net.b.region(1));
        let index = net.a.post(
            qp,
            &Request::write(source.segment(0, 1), target.segment(0, 1)),
        );
        let entry = net.a.send_wqe(qp, index);
        let mut block = entry[..64].to_vec();
        match lag {
            0 => entry.fill(0xff),
            _ => block.fill(0xff),
        }
        block[STAMP_OFFSET..][..4].copy_from_slice(&stamp(index - lag).to_le_bytes());
        net.a.device.machine.push(slot, &block);
        net.run();
        net.a.success(qp.cq);
        assert_eq!(
            (net.b.contents(&target), counters(&mut net.a).pushed_wqes),
            (b"x".to_vec(), pushed)
        );
    }
    net.a.command(qp.record.page(), ClearPushPages {}).unwrap();
    assert!(net.a.device.machine.push_window_is_clear());
}
