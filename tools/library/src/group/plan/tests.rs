// SPDX-License-Identifier: MIT
//! The plans of all ranks are run against each other by copying, for more ranks than a rig has.

use super::collectives::SMALL_BYTES;
use super::*;
use crate::group::message::disagreement;
use crate::group::{Group, Reduction};
use crate::Deadline;

const SIZES: [usize; 4] = [1, 2, 3, 7];
const COUNTS: [usize; 4] = [0, 1, 11, SMALL_BYTES / size_of::<i64>() + 5];

fn calls(plan: &Plan) -> &[Call] {
    match &plan.kind {
        Kind::Collective(calls) => calls,
        _ => panic!("it is no collective"),
    }
}

/// Gives the contents of each rank's buffers, and the most bytes that a rank has received.
fn run(size: usize, request: impl Fn(usize) -> Request) -> (Vec<Vec<Vec<i64>>>, usize) {
    let mut plans: Vec<_> = (0..size)
        .map(|rank| Plan::new(request(rank), rank, size).unwrap())
        .collect();
    for (one, other) in (0..size).flat_map(|one| (0..one).map(move |other| (one, other))) {
        let pair = [
            (one, &calls(&plans[one])[other]),
            (other, &calls(&plans[other])[one]),
        ];
        assert_eq!(disagreement(pair), None);
    }
    let received = |plan: &Plan| plan.receives.iter().map(|it| it.span.len()).sum();
    let most = plans.iter().map(received).max().unwrap();
    plans.iter().for_each(Plan::copy_locally);
    for round in [Round::First, Round::Second] {
        for rank in 0..size {
            while plans[rank]
                .receives
                .front()
                .is_some_and(|it| it.round == round)
            {
                let receive = plans[rank].receives.pop_front().unwrap();
                let send = plans[receive.peer]
                    .sends
                    .get_mut(&rank)
                    .unwrap()
                    .pop_front()
                    .unwrap();
                assert!(send.round == round && send.span.len() == receive.span.len());
                // SAFETY: The plans exist, and the two spans are of different ranks.
                let (output, input) = unsafe { (receive.span.bytes_mut(), send.span.bytes()) };
                receive
                    .arithmetic
                    .map_or(<[u8]>::copy_from_slice as _, |it| it.on_host)(
                    output, input
                );
            }
        }
        plans.iter_mut().for_each(Plan::finish_share);
    }
    let contents = |plan: Plan| {
        assert!(plan.receives.is_empty() && plan.sends.values().all(VecDeque::is_empty));
        plan.into_buffers()
            .into_iter()
            .map(|it| it.into_vec().unwrap())
            .collect()
    };
    (plans.into_iter().map(contents).collect(), most)
}

fn input(rank: usize, count: usize) -> Vec<i64> {
    (0..count as i64)
        .map(|index| (index + 1) << (4 * rank))
        .collect()
}

fn sum(size: usize, count: usize) -> Vec<i64> {
    let factor: i64 = (0..size).map(|rank| 1 << (4 * rank)).sum();
    input(0, count)
        .into_iter()
        .map(|value| value * factor)
        .collect()
}

fn cases() -> impl Iterator<Item = (usize, usize)> {
    SIZES
        .into_iter()
        .flat_map(|size| COUNTS.map(|count| (size, count)))
}

#[test]
fn reductions_take_each_term_once_and_leave_inputs_alone() {
    let how = Reduction::Sum.into();
    for (size, count) in cases() {
        let (root, total) = (size / 2, sum(size, count));
        let (all, _) = run(size, |rank| {
            Request::AllReduce(input(rank, count).into(), how)
        });
        assert!(all.iter().all(|buffers| buffers[0] == total));

        let (all, _) = run(size, |rank| {
            Request::Reduce(input(rank, count).into(), how, root)
        });
        for (rank, buffers) in all.into_iter().enumerate() {
            assert!(
                buffers
                    == [if rank == root {
                        total.clone()
                    } else {
                        input(rank, count)
                    }]
            );
        }

        let parts = |rank| Parts::Even(input(rank, size * count).into());
        let (all, _) = run(size, |rank| {
            Request::ReduceScatter(vec![-1i64; count].into(), parts(rank), how)
        });
        assert!(all
            .iter()
            .flat_map(|it| &it[0])
            .eq(&sum(size, size * count)));
        assert!((0..size).all(|rank| all[rank][1] == input(rank, size * count)));
    }
}

#[test]
fn a_broadcast_reaches_all_from_any_root() {
    for (size, count) in cases() {
        for root in [0, size / 2, size - 1] {
            let (all, _) = run(size, |rank| {
                Request::Broadcast(input(rank, count).into(), root)
            });
            assert!(all.iter().all(|buffers| buffers[0] == input(root, count)));
        }
    }
}

#[test]
fn no_rank_receives_more_than_twice_a_large_buffer() {
    let (size, count, how) = (12, COUNTS[3], Reduction::Sum.into());
    let data = |rank| input(rank, count).into();
    let (_, for_all) = run(size, |rank| Request::AllReduce(data(rank), how));
    let (_, for_root) = run(size, |rank| Request::Reduce(data(rank), how, 3));
    assert!(for_all.max(for_root) <= 2 * count * size_of::<i64>());
}

#[test]
fn an_all_to_all_onto_its_own_input_sends_the_old_values() {
    let (all, _) = run(3, |rank| {
        let mut values = input(rank, 3);
        // SAFETY: The other buffer of the same request owns the memory.
        let alias =
            unsafe { Buffer::from_raw(values.as_mut_ptr().cast(), 24, "int64".into(), vec![0i64]) };
        Request::AllToAll(Parts::Even(values.into()), Parts::Even(alias))
    });
    assert!(all
        .iter()
        .map(|it| &it[0])
        .eq(&[[1, 16, 256], [2, 32, 512], [3, 48, 768]]));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (data, sum) = (
        |count| Buffer::from(input(0, count)),
        Combine::from(Reduction::Sum),
    );
    for (request, words) in [
        (Request::Broadcast(data(1), 2), "no rank 2 among 2"),
        (Request::Scatter(data(1), None, 9), "no rank 9 among 2"),
        (Request::Gather(None, data(1), 0), "only the root"),
        (
            Request::AllGather(Parts::Each(vec![data(1)]), data(1)),
            "1 parts for 2 ranks",
        ),
        (
            Request::AllGather(Parts::Even(data(4)), data(1)),
            "8 bytes, and its place 16",
        ),
        (
            Request::AllGather(Parts::Even(data(2)), vec![0f64].into()),
            "int64 and float64",
        ),
        (
            Request::AllGather(Parts::Split(data(2), vec![usize::MAX, 17]), data(1)),
            "their buffer 16",
        ),
        (
            Request::ReduceScatter(data(1), Parts::Split(data(2), vec![8, 8, 0]), sum),
            "3 parts",
        ),
        (
            Request::AllReduce(data(1), Reduction::Avg.into()),
            "not defined for int64",
        ),
        (
            Request::AllReduce(
                data(1),
                Combine {
                    compress: true,
                    ..sum
                },
            ),
            "only float32",
        ),
        (
            Request::AllReduce(Buffer::from(vec![0u8; 3]).with_dtype("float16".into()), sum),
            "no whole number",
        ),
        (
            Request::Send {
                data: data(1),
                to: 0,
                tag: 0,
            },
            "with itself",
        ),
    ] {
        let refusal = Plan::new(request, 0, 2).err().expect(words).to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_group_of_one_gives_the_buffers_back() {
    let (group, deadline) = (Group::alone(), Deadline::new(None, &|| false));
    let request = Request::AllGather(Parts::Even(vec![0f32; 2].into()), vec![1f32, 2.0].into());
    let mut buffers = group.start(request).unwrap().finish(&deadline).unwrap();
    assert_eq!(buffers.remove(0).into_vec(), Some(vec![1f32, 2.0]));
    group.close();
    assert!(matches!(
        group.start(Request::Barrier),
        Err(Error::Invalid(_))
    ));
}
