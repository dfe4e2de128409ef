// SPDX-License-Identifier: GPL-2.0

//! A driver cannot reach a consumer's cookie, or keep what a callback was lent.

use core::num::NonZeroU16;
use kernel::prelude::*;
use kext::rdma::{
    cq::{self, Completions},
    device::Limits,
    mr::{Mapped, Scatterlist},
    qp,
    umem::Pinner,
    wc::Failure,
    wr::{self, InlineData, Receive, Sge},
    Driver, DriverAttributes, Unsupported,
};

fn is_send(_: impl Send) {}

fn read_a_wr_id<D: Driver>(send: &wr::Send<'_, D>, receive: &Receive<'_>) {
    let _ = send.wr_id; //~ E0609: no field `wr_id`
    let _ = receive.wr_id; //~ E0609: no field `wr_id`
}

fn report_outside_a_poll<'a>(
    completions: &'a mut Completions<'a>,
    kept: &mut Option<&mut Completions<'_>>,
) {
    *kept = Some(completions); //~ E0621
}

fn report_into_another_poll(first: &mut Completions<'_>, second: &mut Completions<'_>) {
    core::mem::swap(first, second); //~ lifetime may not live long enough
}

fn succeed_without_the_checks() {
    let _ = Failure::Success; //~ E0599: no variant or associated item named `Success`
}

fn make_a_handle() {
    let _ = cq::Handle(todo!()); //~ E0603: tuple struct constructor `Handle` is private
    let _ = qp::Handle(todo!()); //~ E0603: tuple struct constructor `Handle` is private
}

fn have_no_completion_vector(limits: &mut Limits) {
    limits.completion_vectors = NonZeroU16::MIN;
    limits.completion_vectors = 0; //~ E0308: mismatched types
}

fn read_any_address_as_inline_data(sges: &[Sge]) {
    let _ = InlineData(sges); //~ E0423: cannot initialize a tuple struct which contains private fields
}

fn keep_a_payload(data: InlineData<'_>, kept: &mut Option<&'static [u8]>) {
    *kept = data.pieces().next(); //~ E0521: borrowed data escapes
}

fn answer_for_another_scatterlist(list: Scatterlist<'_>, kept: &mut Option<Mapped<'static>>) {
    *kept = list.for_each_page(|_| Ok(())).ok(); //~ E0521: borrowed data escapes
}

fn pin_in_another_process(pinner: Pinner<'_>) {
    is_send(pinner); //~ cannot be sent between threads safely
}

fn pin_after_the_system_call(pinner: Pinner<'_>, kept: &mut Option<Pinner<'static>>) {
    *kept = Some(pinner); //~ lifetime may not live long enough
}

fn keep_a_listing<'a>(
    lent: &'a mut DriverAttributes<'a>,
    kept: &mut Option<&mut DriverAttributes<'_>>,
) {
    *kept = Some(lent); //~ E0621
}

fn make_an_unsupported_object() {
    let _ = Unsupported {}; //~ E0574: expected struct, variant or union type, found enum
}
