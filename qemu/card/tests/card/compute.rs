// SPDX-License-Identifier: MIT

//! Stream compute units (§15). The selftests hold their operators to NumPy.

mod sealed;
mod shared;

use std::time::Duration;

use fastrand::Rng;
use scenic_abi::command::compute::*;
use scenic_abi::image::ImageRefusal;
use scenic_abi::PAGE_SIZE;

use crate::harness::*;

const PASS: [u32; 4] = [0, 5, 6, 7];
const REDUCE: u32 = 1;
const AES: u32 = 2;
const PARTITION: u32 = 3;
const COMPRESS: u32 = 4;
const HALF_BUFFER: u32 = 4 << 20;

/// An image of format 1 for `compress`, version 7, with the payload "bits". zlib made its checksum.
const IMAGE: &[u8] =
    b"SCENICSU\x01\0\0\0\x07\0\0\0compress\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
    \x04\0\0\0\0\0\0\0\0\0\0\0\x21\x82\xda\xfdbits";

fn status(node: &mut Node, unit: u32) -> UnitStatus {
    node.command(unit, QueryUnit {}).unwrap()
}

fn load(node: &mut Node, unit: u32, file: &[u8]) -> Result<Option<ImageRefusal>, Status> {
    let page = node.device.machine.allocate(PAGE_SIZE);
    node.device
        .machine
        .bytes(page, file.len())
        .copy_from_slice(file);
    let command = LoadUnit {
        page_list: node.page_list(&[page]),
        length: file.len() as u32,
        reserved: 0,
    };
    node.command(unit, command)
        .map(|verdict| ImageRefusal::from_raw(verdict.refusal))
}

/// Writes `data` from A, and gives the status and the first `length` bytes of the target.
fn write(net: &mut Net, qp: Qp, data: &[u8], length: usize) -> (CompletionStatus, Vec<u8>) {
    let (source, target) = (net.a.region_of(data), net.b.region(length));
    let status = net.attempt(
        qp,
        &Request::write(source.segment(0, data.len()), target.segment(0, 0)),
    );
    (status, net.b.contents(&target))
}

#[test]
fn a_duplicate_is_not_added_twice() {
    let mut net = Net::default();
    let (qp, _) = net.through([None, Some(REDUCE)], |_| {});
    net.lose_and_reorder(2);
    let words =
        |factor: i32| Vec::from_iter((0..30_001).flat_map(|at: i32| (at * factor).to_le_bytes()));
    let (source, target) = (net.a.region_of(&words(1)), net.b.region_of(&words(10)));
    for _ in 0..3 {
        net.perform(
            qp,
            &Request::write(source.segment(0, 120_004), target.segment(0, 0)),
        );
    }
    assert!(net.b.contents(&target) == words(13));
    assert!(net.b.counters().rx_duplicates > 0);
}

#[test]
fn the_key_must_cover_all_that_an_operator_writes() {
    let mut net = Net::default();
    let (qp, _) = net.through([None, Some(COMPRESS)], |_| {});
    assert_eq!(
        write(&mut net, qp, &[0x80, 0x3f], 4),
        (CompletionStatus::Success, 1f32.to_le_bytes().to_vec())
    );
    assert_eq!(
        write(&mut net, qp, &[1; 2000], 3999),
        (CompletionStatus::RemoteAccess, vec![0; 3999])
    );
}

#[test]
fn a_batch_that_overflows_a_partition_or_finds_wild_counts_writes_nothing() {
    for count in [0, 1 << 63, u64::MAX] {
        let mut net = Net::default();
        let (qp, _) = net.through([None, Some(PARTITION)], |_| {});
        net.b.set_registers(PARTITION, &[16, 0x44, 1, 8]);
        let mut before = count.to_le_bytes().repeat(32);
        before.resize(256 + 16 * 8 * 8, 0);
        let (source, target) = (net.a.region_of(&[7; 9 * 8]), net.b.region_of(&before));
        let request = Request::write(source.segment(0, 9 * 8), target.segment(0, 0));
        assert_eq!(
            net.attempt(qp, &request),
            CompletionStatus::RemoteInvalidRequest
        );
        assert_eq!(net.b.contents(&target), before);
        let status = status(&mut net.b, PARTITION);
        assert_eq!((status.refusals, status.receive_credits), (1, HALF_BUFFER));
    }
}

#[test]
fn a_partition_is_flushed_every_64_kib() {
    const ROWS: usize = 20_000;
    let mut net = Net::default();
    let (qp, _) = net.through([None, Some(PARTITION)], |_| {});
    net.b.set_registers(PARTITION, &[1, 0x81, 1, ROWS as u64]);
    let (source, target) = (
        net.a.region_of(&[0xff; 9 * ROWS]),
        net.b.region(256 + 9 * ROWS),
    );
    net.cables[A].capacity = 8;
    net.a.post(
        qp,
        &Request::write(source.segment(0, 9 * ROWS), target.segment(0, 0)),
    );
    let mut landed = Vec::from_iter((0..40).map(|_| {
        net.step();
        net.b.contents(&target)[256 + ROWS..]
            .iter()
            .filter(|&&byte| byte != 0)
            .count()
    }));
    landed.dedup();
    assert_eq!(landed, [0, 64 << 10, 128 << 10, 8 * ROWS]);
}

/// Four units with unequal numbers of QPs and sizes of packet, on a link that takes a frame a step.
fn crowd() -> (Net, Vec<Vec<Qp>>) {
    let mut net = Net::default();
    (net.capture, net.cables[A].capacity) = (None, 1);
    let (source, target) = (net.a.region(1 << 20), net.b.region(1 << 20));
    let request = Request::write(source.segment(0, 1 << 20), target.segment(0, 0));
    let mut flows = |(unit, (qps, mtu))| {
        let flow = |_| {
            let (qp, _) = net.through([Some(unit); 2], |it| (it.mtu, it.rnr_retries) = (mtu, 7));
            (0..12 / qps).for_each(|_| _ = net.a.post(qp, &request));
            qp
        };
        Vec::from_iter((0..qps).map(flow))
    };
    let qps = PASS
        .into_iter()
        .zip([(1, 4096), (6, 4096), (1, 1024), (3, 2048)])
        .map(&mut flows)
        .collect();
    (net, qps)
}

#[test]
fn four_units_share_the_link_within_two_percent() {
    let (mut net, _) = crowd();
    net.steps(20_000);
    let on_the_wire =
        |(unit, mtu): (u32, u64)| status(&mut net.b, unit).received_bytes * (mtu + 58) / mtu;
    let shares = Vec::from_iter(
        PASS.into_iter()
            .zip([4096, 4096, 1024, 2048])
            .map(on_the_wire),
    );
    let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
    assert!(*least > 8 << 20 && most * 100 <= least * 102, "{shares:?}");
}

#[test]
fn a_stalled_or_reloaded_unit_costs_the_others_no_message() {
    let (mut net, qps) = crowd();
    net.steps(1000);
    assert!(
        net.a.device.card.stall_unit(PASS[0], true) && net.b.device.card.stall_unit(PASS[1], true)
    );
    for _ in 0..60 {
        assert_eq!(load(&mut net.a, REDUCE, IMAGE), Ok(None));
        net.steps(500);
    }
    let done = |net: &mut Net| {
        Vec::from_iter(qps.iter().map(|qps| {
            let statuses = Vec::from_iter(qps.iter().flat_map(|qp| net.a.statuses(qp.cq)));
            assert!(statuses
                .iter()
                .all(|&status| status == CompletionStatus::Success));
            statuses.len()
        }))
    };
    assert_eq!(done(&mut net), [0, 0, 12, 12]);
    assert!(
        net.a.device.card.stall_unit(PASS[0], false)
            && net.b.device.card.stall_unit(PASS[1], false)
    );
    net.run();
    assert_eq!(done(&mut net), [12, 12, 0, 0]);
}

#[test]
fn qps_wait_for_credits_and_give_theirs_back_when_they_fail() {
    let mut net = Net {
        capture: None,
        ..Net::default()
    };
    let qps = Vec::from_iter((0..10).map(|_| net.through([Some(0), None], |it| it.mtu = 4096).0));
    net.filter = Box::new(|side, _| {
        if side == B {
            Verdict::Drop
        } else {
            Verdict::Pass
        }
    });
    let targets = Vec::from_iter(qps.iter().map(|&qp| net.post_write(qp, 600 << 10)));
    net.run_until_idle();
    assert_eq!(status(&mut net.a, 0).send_credits, 0);
    net.filter = Box::new(|_, _| Verdict::Pass);
    for &qp in &qps[..5] {
        net.a.move_to(qp, QpState::Err).unwrap();
    }
    net.run_for(Duration::from_secs(10));
    for (qp, target) in qps.iter().zip(&targets).skip(5) {
        net.a.success(qp.cq);
        assert!(net.b.contents(target) == pattern(600 << 10, 1));
    }
    assert_eq!(status(&mut net.a, 0).send_credits, HALF_BUFFER);
}

#[test]
fn the_hash_spreads_flows_over_the_set() {
    let mut net = Net::default();
    let mut counts = [0; 8];
    for _ in 0..64 {
        let (a, b) = (net.a.qp(QpType::Rc), net.b.qp(QpType::Rc));
        net.a
            .command(
                a.number,
                AttachUnits {
                    units: 0b1110_0001,
                    shared: 0,
                },
            )
            .unwrap();
        net.connect(a, b, |_| {});
        counts[net
            .a
            .command(a.number, QueryQpUnit {})
            .unwrap()
            .unit
            .ilog2() as usize] += 1;
        assert_eq!(
            net.a.command(
                a.number,
                AttachUnits {
                    units: 0,
                    shared: 0
                }
            ),
            Err(Status::BadState)
        );
    }
    assert!(
        counts[1..5] == [0; 4] && PASS.iter().all(|&unit| counts[unit as usize] >= 8),
        "{counts:?}"
    );
}

#[test]
fn a_unit_is_wiped_or_loaded_only_without_qps() {
    let mut node = Node::new(A);
    let qp = node.qp(QpType::Rc);
    node.set_registers(0, &[5]);
    assert_eq!(
        node.command(
            qp.number,
            AttachUnits {
                units: 1 << 8,
                shared: 0
            }
        ),
        Err(Status::BadField)
    );
    node.command(
        qp.number,
        AttachUnits {
            units: 1,
            shared: 0,
        },
    )
    .unwrap();
    assert_eq!(node.command(0, ClearUnit {}), Err(Status::InUse));
    assert_eq!(load(&mut node, 0, IMAGE), Err(Status::InUse));
    node.command(qp.number, scenic_abi::command::qp::DestroyQp {})
        .unwrap();
    node.command(0, ClearUnit {}).unwrap();
    assert_eq!(node.command(0, ReadUnit { register: 0 }).unwrap().value, 0);
}

#[test]
fn any_damage_to_an_image_is_refused_and_the_old_one_stays() {
    let mut node = Node::new(A);
    node.set_registers(0, &[5]);
    for at in 0..IMAGE.len() {
        let mut file = IMAGE.to_vec();
        file[at] ^= 0x20;
        let reason = match at {
            0..8 => ImageRefusal::NotAnImage,
            8..12 => ImageRefusal::Format,
            48..52 => ImageRefusal::Length,
            _ => ImageRefusal::Checksum,
        };
        assert_eq!(load(&mut node, 0, &file), Ok(Some(reason)), "{at}");
        assert!(load(&mut node, 0, &IMAGE[..at]).unwrap().is_some());
    }
    assert_eq!(node.command(0, ReadUnit { register: 0 }).unwrap().value, 5);
    assert_eq!(load(&mut node, 0, IMAGE), Ok(None));
    let status = status(&mut node, 0);
    assert_eq!(
        (&status.operator[..9], status.version),
        (&b"compress\0"[..], 7)
    );
}

#[test]
fn a_stored_image_of_aes_loads_and_seals() {
    let file = [
        &b"SCENICSU\x01\0\0\0\x01\0\0\0aes"[..],
        &[0; 41],
        b"\x3e\x1b\x8b\xf8",
    ]
    .concat();
    let mut net = Net::default();
    for node in [&mut net.a, &mut net.b] {
        assert_eq!(load(node, 5, &file), Ok(None));
        node.set_registers(5, &[1, 2]);
    }
    let (qp, _) = net.through([Some(5); 2], |_| {});
    assert_eq!(
        write(&mut net, qp, b"secret", 6),
        (CompletionStatus::Success, b"secret".to_vec())
    );
    assert_eq!(status(&mut net.b, 5).received_bytes, 46);
}

#[test]
fn any_settings_and_messages_stay_within_their_key() {
    for seed in 0..200 {
        let (mut rng, mut net) = (Rng::with_seed(seed), Net::default());
        let units = [(); 2].map(|()| {
            rng.choice([
                None,
                Some(REDUCE),
                Some(AES),
                Some(PARTITION),
                Some(COMPRESS),
            ])
            .unwrap()
        });
        let (qp, _) = net.through(units, |it| it.mtu = 256);
        for (node, unit) in [&mut net.a, &mut net.b].into_iter().zip(units) {
            for register in (0..6).cycle().take(60) {
                let value = [
                    rng.u64(..4),
                    rng.u64(..40),
                    0x8421 >> (4 * rng.u8(..4)),
                    128,
                    rng.u64(..),
                ][rng.usize(..5)];
                let _ = node.command(
                    unit.unwrap_or(0),
                    WriteUnit {
                        register,
                        reserved: 0,
                        value,
                    },
                );
            }
        }
        write(
            &mut net,
            qp,
            &pattern(rng.usize(..20) * 120 + rng.usize(..2), seed),
            rng.usize(1..20_000),
        );
        assert_eq!(
            (
                net.a.device.machine.dma_faults,
                net.b.device.machine.dma_faults
            ),
            (0, 0)
        );
    }
}
