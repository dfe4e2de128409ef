// SPDX-License-Identifier: GPL-2.0

//! The card's commands and queues in debugfs. The format is for people, and may change.

use super::{events::Target, Card};
use kernel::{
    prelude::*,
    seq_file::{seq_print, SeqFile},
    str::CString,
    sync::Arc,
};
use kext::{binding::Registered, debugfs};
use scenic_abi::command::qp::{QpState, QueryQp};

pub(super) fn register(card: &Arc<Card>) -> Result<Registered> {
    let name = CString::try_from_fmt(fmt!("scenic-{}", card.device().name()))?;
    debugfs::register(card.binding(), &name, Files(card.clone()))
}

struct Files(Arc<Card>);

#[vtable]
impl debugfs::Files for Files {
    const NAMES: &'static [&'static CStr] = &[c"commands", c"queues"];

    fn show(&self, index: usize, out: &SeqFile) {
        match index {
            0 => self.0.history.lock().show(out),
            _ => show_queues(&self.0, out),
        }
    }
}

fn show_queues(card: &Card, out: &SeqFile) {
    for vector in card.vectors() {
        let (index, cpu, events) = (vector.index(), vector.cpu(), vector.events());
        seq_print!(out, "eq {} events={} cpu={}\n", index, events, cpu);
    }
    for (target, events) in card.event_table.all(card.caps()) {
        match target {
            Target::Cq(number) => seq_print!(out, "cq {} events={}", number, events),
            Target::Srq(number) => seq_print!(out, "srq {} events={}", number, events),
            Target::Qp(number) => {
                seq_print!(out, "qp {} events={}", number, events);
                show_qp(card, number, out);
            }
        }
        seq_print!(out, "\n");
    }
}

/// Adds what the card says of a QP, if it is alive and the QP is still there.
fn show_qp(card: &Card, number: u32, out: &SeqFile) {
    let Ok(qp) = card.command(number, &QueryQp {}) else {
        return;
    };
    if let Some(state) = QpState::from_raw(qp.state) {
        seq_print!(out, " state={:?}", state);
    }
    let (peer, send, receive) = (qp.remote_qp, qp.send_psn, qp.receive_psn);
    seq_print!(
        out,
        " peer={} send-psn={} receive-psn={}",
        peer,
        send,
        receive
    );
}
