// SPDX-License-Identifier: GPL-2.0

//! What a driver can and cannot make a consumer see.

use super::{Refusal, Request, Table, Tagged};
use crate::{
    bindings,
    rdma::{
        cq::{Member, Members},
        qp::{Capacity, State, Tables, Type},
        wc::{Completion, Extra, Failure, Message, Mismatch, Opcode, Origin, Outcome, Side},
        wr::Sge,
    },
    sync::{new_spinlock_irq, SpinLockIrq},
};
use kernel::{prelude::*, sync::Arc, time::Instant};

const QP: u32 = 7;
/// The device's indices wrap after two requests.
const FIRST: u32 = u32::MAX - 1;
const DEPTH: u32 = 3;
const LENGTH: u32 = 100;

const SENT: Outcome = Outcome::Done(Opcode::Send, LENGTH);
const FLUSHED: Outcome = Outcome::Failed(Failure::Flushed);
const SUCCESS: u32 = bindings::ib_wc_status_IB_WC_SUCCESS;
const FLUSH: u32 = Failure::Flushed as u32;

const fn received(length: u32) -> Outcome {
    Outcome::Received(Message::Send {
        length,
        extra: Extra::None,
        origin: None,
    })
}

/// One queue pair in RTS, with one completion queue.
struct Fixture {
    tables: Arc<Tables>,
    members: Members,
}

impl Fixture {
    fn new(kind: Type) -> Result<Self> {
        Self::with(kind, None, None)
    }

    fn with_srq() -> Result<Self> {
        let table = Tagged::new(FIRST, DEPTH, 1)?;
        let srq = Arc::pin_init(new_spinlock_irq!(table), GFP_KERNEL)?;
        Self::with(Type::Rc, Some(srq), None)
    }

    fn with(kind: Type, srq: Option<Arc<SpinLockIrq<Tagged>>>, only: Option<Side>) -> Result<Self> {
        let (tables, mut members) = (Tables::new(kind, FIRST, srq)?, Members::default());
        tables.allocate(Capacity {
            sends: DEPTH,
            receives: DEPTH,
            send_sges: 1,
            receive_sges: 1,
            inline_bytes: 0,
        })?;
        tables.enter_state(State::Rts);
        let member = Member::new(QP, core::ptr::null_mut(), tables.clone(), only)?;
        members.insert(QP, member);
        members.get_mut(QP).ok_or(EINVAL)?.is_started = true;
        Ok(Self { tables, members })
    }

    fn send(&self, wr_id: u64, signaled: bool) -> Result<(), Refusal> {
        let mut table = self.tables.send.lock();
        table.next_tag(&[])?;
        table.push(Request::send(wr_id, Opcode::Send, LENGTH, signaled), &[]);
        Ok(())
    }

    /// Gives its tag. Its buffer's address is its `wr_id`.
    fn receive(&self, wr_id: u64) -> Result<u32, Refusal> {
        fn post(table: &mut impl Table, wr_id: u64) -> Result<u32, Refusal> {
            let sges = [Sge(bindings::ib_sge {
                addr: wr_id,
                length: LENGTH,
                lkey: 0,
            })];
            let tag = table.next_tag(&sges)?;
            table.push(Request::receive(wr_id, &sges), &sges);
            Ok(tag)
        }
        match &self.tables.srq {
            Some(srq) => post(&mut *srq.lock(), wr_id),
            None => post(&mut *self.tables.receive.lock(), wr_id),
        }
    }

    fn report_raw(&mut self, side: Side, index: u32, outcome: Outcome) -> Result<(), Mismatch> {
        self.members.finish(&Completion {
            qp: QP,
            side,
            index,
            outcome,
        })
    }

    /// Reports on the request that is this far from the start of its ring.
    fn report(&mut self, side: Side, nth: u32, outcome: Outcome) -> bool {
        self.report_raw(side, FIRST.wrapping_add(nth), outcome)
            .is_ok()
    }

    /// Whether the consumer's next poll gives exactly these `wr_id`s and statuses.
    fn polls(&mut self, expected: &[(u64, u32)]) -> bool {
        self.members.update(QP);
        let polled = core::iter::from_fn(|| self.members.pop());
        // SAFETY: Any bytes in the union make a `u64`.
        let polled = polled.map(|wc| (unsafe { wc.__bindgen_anon_1.wr_id }, wc.status));
        polled.eq(expected.iter().copied())
    }
}

/// Whether `table` is restored with exactly these indices and buffers' addresses.
fn restores(table: &mut impl Table, expected: &[(u32, u64)]) -> bool {
    let mut expected = expected.iter();
    let restored = table.restore(|request| {
        let written = (request.index, request.sges.first().map_or(0, Sge::address));
        (expected.next() == Some(&written))
            .then_some(())
            .ok_or(EINVAL)
    });
    restored.is_ok() && expected.next().is_none()
}

#[kunit_tests(kext_rdma_work_queues)]
mod suite {
    use super::*;

    #[test]
    fn nothing_older_follows_a_drain_request() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, false).is_ok() && it.send(2, true).is_ok());
        assert!(it.report(Side::Send, 1, FLUSHED));
        assert!(!it.report(Side::Send, 0, FLUSHED) && !it.report(Side::Send, 1, FLUSHED));
        assert!(it.polls(&[(2, FLUSH)]));
        Ok(())
    }

    #[test]
    fn no_signalled_request_is_skipped() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, true).is_ok() && it.send(2, false).is_ok() && it.send(3, true).is_ok());
        assert!(!it.report(Side::Send, 2, SENT) && !it.report(Side::Send, 3, SENT));
        assert!(it.report(Side::Send, 0, SENT) && !it.report(Side::Send, 1, SENT));
        assert!(it.report(Side::Send, 2, SENT));
        assert!(it.polls(&[(1, SUCCESS), (3, SUCCESS)]));
        Ok(())
    }

    #[test]
    fn no_success_follows_a_failure_on_a_reliable_connection() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, false).is_ok() && it.send(2, true).is_ok());
        assert!(it.report(Side::Send, 0, FLUSHED) && !it.report(Side::Send, 1, SENT));
        assert!(it.report(Side::Send, 1, FLUSHED));
        Ok(())
    }

    #[test]
    fn no_message_follows_the_drain_of_the_send_queue() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.receive(1).is_ok() && it.receive(2).is_ok() && it.send(3, true).is_ok());
        assert!(it.report(Side::Send, 0, FLUSHED) && it.report(Side::Receive, 0, received(1)));
        it.tables.receive.lock().refuse_successes();
        assert!(!it.report(Side::Receive, 1, received(1)));
        assert!(it.polls(&[(1, SUCCESS), (3, FLUSH)]));
        Ok(())
    }

    #[test]
    fn a_full_queue_can_still_be_drained() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!((1..=DEPTH).all(|wr_id| it.send(wr_id.into(), true).is_ok()));
        assert!(!it.tables.send.lock().admit_drain());
        it.tables.enter_state(State::Error);
        assert!(it.tables.send.lock().admit_drain());
        it.tables
            .send
            .lock()
            .push(Request::send(4, Opcode::Write, 0, true), &[]);
        assert!(it.report(Side::Send, 0, FLUSHED));
        assert!(it.polls(&[(1, FLUSH), (2, FLUSH), (3, FLUSH), (4, FLUSH)]));
        it.tables.enter_state(State::Reset);
        assert_eq!(it.tables.send.lock().producer(), Some(FIRST));
        Ok(())
    }

    #[test]
    fn nothing_completes_in_init() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        it.tables.enter_state(State::Init);
        it.members.get_mut(QP).ok_or(EINVAL)?.is_started = false;
        assert!(it.receive(1).is_ok() && !it.report(Side::Receive, 0, FLUSHED));
        it.tables.receive.lock().set_lost();
        assert!(it.polls(&[]));
        it.tables.enter_state(State::Error);
        assert!(it.polls(&[(1, FLUSH)]));
        Ok(())
    }

    #[test]
    fn the_reset_state_forgets_every_request() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, true).is_ok() && it.send(2, true).is_ok());
        assert!(it.report(Side::Send, 0, SENT));
        it.tables.enter_state(State::Reset);
        assert_eq!(it.send(3, true), Err(Refusal::Closed));
        assert!(!it.report(Side::Send, 1, SENT) && it.polls(&[]));
        it.tables.enter_state(State::Rts);
        assert!(it.send(4, true).is_ok() && it.report(Side::Send, 0, SENT));
        assert!(it.polls(&[(4, SUCCESS)]));
        Ok(())
    }

    #[test]
    fn a_request_keeps_its_room_until_it_is_polled() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!((1..=DEPTH).all(|wr_id| it.send(wr_id.into(), true).is_ok()));
        assert!(it.report(Side::Send, 0, SENT));
        assert_eq!(it.send(4, true), Err(Refusal::Full));
        assert!(it.polls(&[(1, SUCCESS)]) && it.send(4, true).is_ok());
        Ok(())
    }

    #[test]
    fn an_outcome_must_fit_its_request() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, true).is_ok() && it.receive(2).is_ok());
        let datagram = Outcome::Received(Message::Send {
            length: LENGTH,
            extra: Extra::None,
            origin: Some(Origin {
                qpn: 2,
                ipv4: true,
                vlan: None,
                service_level: 0,
            }),
        });
        for (side, outcome) in [
            (Side::Send, Outcome::Done(Opcode::Read, LENGTH)),
            (Side::Send, Outcome::Done(Opcode::Send, LENGTH + 1)),
            (Side::Send, received(1)),
            (Side::Receive, SENT),
            (Side::Receive, received(LENGTH + 1)),
            (Side::Receive, datagram),
        ] {
            assert!(!it.report(side, 0, outcome));
        }
        let write = Message::Write {
            length: u32::MAX,
            immediate: [0; 4],
        };
        assert!(it.report(Side::Receive, 0, Outcome::Received(write)));
        assert_eq!(it.members.pop().map(|wc| wc.byte_len), Some(LENGTH));
        Ok(())
    }

    #[test]
    fn a_request_completes_only_on_its_own_cq() -> Result {
        let mut it = Fixture::with(Type::Rc, None, Some(Side::Send))?;
        assert!(it.receive(1).is_ok() && !it.report(Side::Receive, 0, received(1)));
        assert!(it.send(2, true).is_ok() && it.members.remove(QP).is_some());
        assert!(!it.report(Side::Send, 0, SENT) && it.polls(&[]));
        Ok(())
    }

    #[test]
    fn a_lost_queue_flushes_in_order_and_for_ever() -> Result {
        let mut it = Fixture::new(Type::Rc)?;
        assert!(it.send(1, true).is_ok() && it.send(2, false).is_ok());
        assert!(it.report(Side::Send, 0, SENT));
        it.tables.send.lock().set_lost();
        assert!(it.send(3, true).is_ok() && !it.report(Side::Send, 1, FLUSHED));
        assert!(it.tables.send.lock().producer().is_none());
        assert!(it.polls(&[(1, SUCCESS), (2, FLUSH), (3, FLUSH)]));
        Ok(())
    }

    #[test]
    fn qp1_keeps_its_receives_through_a_loss() -> Result {
        let mut it = Fixture::new(Type::Gsi)?;
        assert!(it.send(1, true).is_ok() && it.receive(2).is_ok());
        assert!(!it.report(Side::Receive, 0, FLUSHED));
        it.tables.send.lock().set_lost();
        it.tables.receive.lock().set_lost();
        assert!(it.receive(3).is_ok() && it.polls(&[(1, SUCCESS)]));
        assert!(restores(
            &mut *it.tables.receive.lock(),
            &[(FIRST, 2), (FIRST + 1, 3)]
        ));
        it.tables.enter_state(State::Error);
        assert!(it.report(Side::Receive, 0, FLUSHED) && it.polls(&[(2, FLUSH)]));
        Ok(())
    }

    #[test]
    fn a_shared_queue_completes_each_tag_once() -> Result {
        let mut it = Fixture::with_srq()?;
        let [Ok(first), Ok(second), Ok(third)] = [1, 2, 3].map(|wr_id| it.receive(wr_id)) else {
            return Err(EINVAL);
        };
        assert_eq!(it.receive(4), Err(Refusal::Full));
        assert!([third, first]
            .iter()
            .all(|&tag| it.report_raw(Side::Receive, tag, received(1)).is_ok()));
        assert!([third, DEPTH]
            .iter()
            .all(|&tag| it.report_raw(Side::Receive, tag, received(1)).is_err()));
        let srq = it.tables.srq.clone().ok_or(EINVAL)?;
        assert!(restores(&mut *srq.lock(), &[(FIRST, 2)]));
        assert!(it.polls(&[(3, SUCCESS), (1, SUCCESS)]));

        let member = it.members.get_mut(QP).ok_or(EINVAL)?;
        (member.failed_at, member.has_last_receive_event) = (Some(Instant::now()), true);
        assert_eq!(
            it.report_raw(Side::Receive, second, received(1)),
            Err(Mismatch)
        );
        Ok(())
    }
}
