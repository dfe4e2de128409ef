// SPDX-License-Identifier: MIT

//! A callback cannot use what may be gone when it runs, or keep what it is lent.

use core::cell::Cell;
use kernel::{prelude::*, sync::Arc, types::NotThreadSafe};
use kext::{
    binding::Binding,
    dca,
    devlink::{Info, Operations, Report, Value},
    irq,
    net::dim::Moderator,
    netlink::ExtAck,
    sync::IdTable,
    timer::Timer,
    work::Work,
};

fn is_send<T: Send>() {}

fn work_that_borrows(work: &Work, binding: &Arc<Binding>) {
    let local = 0;
    work.attach(binding, move || _ = &local);
    work.attach(binding, || _ = &local); //~ E0373: closure may outlive the current function
}

fn work_that_is_tied_to_its_thread(work: &Work, binding: &Arc<Binding>, data: NotThreadSafe) {
    work.attach(binding, move || _ = &data); //~ E0277: `*mut ()` cannot be sent between threads
}

fn timer_that_borrows(binding: &Arc<Binding>) {
    let local = 0;
    Timer::new(binding, move || _ = &local);
    Timer::new(binding, || _ = &local); //~ E0373: closure may outlive the current function
}

fn timer_that_races(binding: &Arc<Binding>, count: Cell<u32>) {
    Timer::new(binding, move || count.set(1)); //~ E0277: `Cell<u32>` cannot be shared
}

fn notifier_that_borrows(requester: &Arc<dca::Requester>) {
    let local = 0;
    requester.register_notifier(move || _ = &local);
    requester.register_notifier(|| _ = &local); //~ E0373: closure may outlive the current function
}

struct Racy(Cell<u32>);
struct Borrowing<'a>(&'a u32);

#[rustfmt::skip]
mod handlers {
    use super::*;

    impl irq::Handler for Racy { fn interrupt(&self) {} } //~ E0277: `Cell<u32>` cannot be shared
    impl irq::Handler for Borrowing<'_> { fn interrupt(&self) {} } //~ E0478: lifetime bound
    impl Moderator for Racy { fn moderate(&self, _: u16, _: u16) {} } //~ E0277: `Cell<u32>` cannot
}

fn keep_a_value_past_its_lock(table: &IdTable<u32>) {
    table.with(0, |value| *value);
    table.with(0, |value| value); //~ lifetime may not live long enough
}

fn make_an_extack() {
    ExtAck(core::ptr::null_mut()); //~ E0423: cannot initialize a tuple struct
}

fn make_a_devlink_reply() {
    Info(core::ptr::null_mut()); //~ E0423: cannot initialize a tuple struct
    Report(core::ptr::null_mut()); //~ E0423: cannot initialize a tuple struct
}

fn take_an_extack(extack: &mut ExtAck) {
    let _owned = *extack; //~ E0507: cannot move out of `*extack`
}

fn send_what_is_lent_to_another_thread() {
    is_send::<&mut ExtAck>(); //~ cannot be sent between threads safely
    is_send::<&mut Info>(); //~ cannot be sent between threads safely
    is_send::<&mut Report>(); //~ cannot be sent between threads safely
}

/// A driver whose methods each try to keep an argument.
struct Keeper;

impl Keeper {
    fn keep<T: ?Sized>(&self, _: &'static T) {}
    fn keep_value(&self, _: Value<'static>) {}
}

impl Operations for Keeper {
    type Key = ();

    const REPORTER: &'static CStr = c"keeper";
    const GRACE_PERIOD_MS: u64 = 0;

    fn info(&self, info: &mut Info) -> Result {
        self.keep(info); //~ E0521: borrowed data escapes
        Ok(())
    }

    fn parameters(&self) -> impl Iterator<Item = ((), kext::devlink::Parameter)> {
        core::iter::empty()
    }

    fn parameter(&self, _: ()) -> Value<'_> {
        Value::U32(0)
    }

    fn set_parameter(&self, _: (), value: Value<'_>, extack: &mut ExtAck) -> Result {
        self.keep_value(value); //~ E0521: borrowed data escapes
        self.keep(extack); //~ E0521: borrowed data escapes
        Ok(())
    }

    fn flash(&self, component: Option<&CStr>, image: &[u8], _: &mut ExtAck) -> Result {
        self.keep(image); //~ E0521: borrowed data escapes
        self.keep(component.ok_or(EINVAL)?); //~ E0521: borrowed data escapes
        Ok(())
    }

    fn diagnose(&self, report: &mut Report) -> Result {
        self.keep(report); //~ E0521: borrowed data escapes
        Ok(())
    }

    fn recover(&self) -> Result {
        Ok(())
    }
}
