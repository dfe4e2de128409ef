// SPDX-License-Identifier: MIT

//! A registration cannot outlive the bind, or be undone twice.

use kernel::{prelude::*, sync::Arc, types::NotThreadSafe};
use kext::binding::{Binding, Registered};

fn open_a_binding_that_nothing_closes(binding: &Binding) {
    let _ = Binding::open; //~ E0624: associated function `open` is private
}

fn close_a_binding_early(binding: &Binding) {
    binding.close(); //~ E0624: method `close` is private
}

fn keep_the_bound_device(binding: &Binding) {
    let _ = binding.with_bound(|_| ());
    let _ = binding.with_bound(|dev| dev); //~ lifetime may not live long enough
}

fn register_a_guard_that_borrows(binding: &Arc<Binding>, data: &u32) {
    let _ = binding.register(|_| Ok(*data));
    let _ = binding.register(|_| Ok(data)); //~ lifetime may not live long enough
}

fn unregister_twice(registered: Registered) {
    drop(registered);
    drop(registered); //~ E0382: use of moved value
}

fn copy_a_registration(registered: Registered) {
    Registered::clone(&registered); //~ E0277: the trait bound `Registered: Clone`
}

fn register_a_guard_that_is_tied_to_its_thread(binding: &Arc<Binding>, guard: NotThreadSafe) {
    let _ = binding.register(|_| Ok(guard)); //~ E0277: `*mut ()` cannot be sent between threads
}

fn reach_the_c_device(binding: &Binding) {
    binding.raw_pci(); //~ E0624: method `raw_pci` is private
}

fn call_c_through_kext() {
    use kext::bindings; //~ E0603: crate `bindings` is private
}
