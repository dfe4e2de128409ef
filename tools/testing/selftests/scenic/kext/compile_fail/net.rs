// SPDX-License-Identifier: MIT

//! What needs a lock or a poll cannot happen elsewhere, and nothing is given up twice.

use kernel::{prelude::*, sync::aref::ARef};
use kext::dma::Buffer;
use kext::net::{
    channel::Builder,
    ethtool::Ops,
    napi::{Poll, Trigger, Verdict},
    rx::Buffers,
    skb::{Received, SkBuff},
    tx::Packet,
    xdp::Metadata,
    AddressList, Channel, Device, Driver, Interface, Locked, OpsLocked, Registration, RxMode,
};

fn is_send<T: Send>() {}

fn change_channels_without_the_lock<T: Driver>(dev: &Interface<T>, locked: &Locked<T>) {
    locked.stop_channels();
    dev.stop_channels(); //~ E0599: no method named `stop_channels`
}

fn build_a_channel_without_the_lock<T: Driver>(dev: &Interface<T>, locked: &Locked<T>) {
    Builder::new(locked, 0, 64, 64);
    Builder::new::<T>(dev, 0, 64, 64); //~ E0308: mismatched types
}

fn change_the_queue_count_without_the_rtnl<T: Driver>(dev: &OpsLocked<T>, locked: &Locked<T>) {
    locked.set_queues(1, 0);
    dev.set_queues(1, 0); //~ E0599: no method named `set_queues`
}

fn claim_the_rtnl<T: Driver>() {
    let _ = Locked::<T>::from_raw; //~ E0624: associated function `from_raw` is private
}

fn keep_the_rtnl<T: Driver>(dev: &Registration<T>) {
    dev.with_rtnl(|dev| dev.mtu());
    dev.with_rtnl(|dev| dev); //~ lifetime may not live long enough
}

fn count_a_reference_to_the_rtnl<T: Driver>(dev: &Locked<T>) {
    let _: ARef<Device> = (&****dev).into();
    let _: ARef<Locked<T>>; //~ E0277: the trait bound `Locked<T>: AlwaysRefCounted`
}

fn lend_the_rtnl_to_another_thread<T: Driver>() {
    is_send::<&Device>();
    is_send::<&Locked<T>>(); //~ E0277: `*mut ()` cannot be shared between threads
}

fn lend_a_poll_to_another_thread() {
    is_send::<&mut Poll<'_>>(); //~ cannot be shared between threads safely
}

fn keep_a_poll(poll: &mut Poll<'_>, slot: &mut Option<&'static Device>) {
    *slot = Some(poll.device()); //~ E0521: borrowed data escapes
}

fn keep_a_received_packet(poll: &mut Poll<'_>, slot: &mut Option<(u32, Verdict<'static>)>) {
    *slot = poll.finish_frame(Metadata::default()); //~ E0521: borrowed data escapes
}

fn keep_a_copied_packet(poll: &mut Poll<'_>, from: &Buffer, slot: &mut Result<Received<'static>>) {
    *slot = poll.copy_frame(from, 0, 60); //~ E0521: borrowed data escapes
}

fn take_the_buffer_out_of_a_received_packet(packet: Received<'_>) {
    let _: SkBuff = packet.0; //~ E0616: field `0` of struct
}

fn receive_twice(poll: &mut Poll<'_>, packet: Received<'_>) {
    poll.receive(packet);
    poll.receive(packet); //~ E0382: use of moved value: `packet`
}

fn keep_the_buffers(poll: &mut Poll<'_>, slot: &mut Result<Buffers<'static>>) {
    *slot = poll.buffers(); //~ E0521: borrowed data escapes
}

fn allocate_beside_the_poll<T: Driver>(mut builder: Builder, tx: T::Transmitter, napi: T::Napi) {
    builder.build::<T>(tx, napi, 0);
    builder.buffers(); //~ E0382: borrow of moved value: `builder`
}

fn reach_the_napi_instance(trigger: Trigger) {
    trigger.0; //~ E0616: field `0` of struct `Trigger` is private
}

fn enable_a_channel<T: Driver>(channel: Channel<T>) {
    channel.0; //~ E0616: field `0` of struct `Channel` is private
}

fn run_a_channel_twice<T: Driver>(dev: &Locked<T>, channels: KVec<Channel<T>>) {
    dev.start_channels(channels, || Ok(()));
    dev.start_channels(channels, || Ok(())); //~ E0382: use of moved value: `channels`
}

fn run_a_channel_of_another_driver<T: Driver, U: Driver>(dev: &Locked<T>, set: KVec<Channel<U>>) {
    dev.start_channels(set, || Ok(())); //~ E0308: mismatched types
}

fn free_a_packet_that_the_ring_owns(packet: &Packet<'_>) -> Option<()> {
    drop(*packet.skb()?); //~ E0507: cannot move out of a shared reference
    None
}

fn keep_a_packet_that_the_ring_owns(packet: &Packet<'_>, slot: &mut Option<&'static SkBuff>) {
    *slot = packet.skb(); //~ E0521: borrowed data escapes
}

fn keep_an_address_list(mode: &RxMode<'_>, slot: &mut &'static AddressList) {
    *slot = mode.unicast; //~ lifetime may not live long enough
}

fn use_the_operations_of_another_driver<T: Driver, U: Driver>() {
    let _: Ops<T> = T::ETHTOOL;
    let _: Ops<T> = U::ETHTOOL; //~ E0308: mismatched types
}

fn offer_operations_that_are_not_implemented<T: Driver>() {
    Ops::<T>::BASIC.with_rss(); //~ E0599: the method `with_rss` exists
}
