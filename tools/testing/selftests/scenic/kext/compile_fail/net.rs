// SPDX-License-Identifier: MIT

//! What needs the RTNL or a poll cannot happen elsewhere, and nothing is given up twice.

use kernel::{prelude::*, sync::aref::ARef};
use kext::dma::Buffer;
use kext::net::{
    channel::Builder,
    ethtool::Ops,
    napi::{Poll, Trigger, Verdict},
    page_pool::Page,
    skb::{Received, SkBuff},
    tx::Packet,
    xdp::Buff,
    AddressList, Channel, Device, Driver, Interface, Locked, Registration, RxMode,
};

fn is_send<T: Send>() {}

fn change_channels_without_the_rtnl<T: Driver>(dev: &Interface<T>, locked: &Locked<T>) {
    locked.stop_channels();
    dev.stop_channels(); //~ E0599: no method named `stop_channels`
}

fn build_a_channel_without_the_rtnl<T: Driver>(dev: &Interface<T>, locked: &Locked<T>) {
    Builder::new(locked, 0, 64, 64);
    Builder::new::<T>(dev, 0, 64, 64); //~ E0308: mismatched types
}

fn claim_the_rtnl<T: Driver>() {
    let _ = Locked::<T>::from_raw; //~ E0624: associated function `from_raw` is private
}

fn keep_the_rtnl<T: Driver>(dev: &Registration<T>) {
    dev.with_rtnl(|dev| dev.mtu());
    dev.with_rtnl(|dev| dev); //~ lifetime may not live long enough
}

fn count_a_reference_to_the_rtnl<T: Driver>(dev: &Locked<T>) {
    let _: ARef<Device> = (&***dev).into();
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

fn keep_a_received_packet(poll: &mut Poll<'_>, frame: Buff, slot: &mut Verdict<'static>) {
    *slot = poll.run_xdp(frame); //~ E0521: borrowed data escapes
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

fn run_xdp_twice(poll: &mut Poll<'_>, frame: Buff) {
    poll.run_xdp(frame);
    poll.run_xdp(frame); //~ E0382: use of moved value: `frame`
}

fn put_a_page_in_two_frames(poll: &mut Poll<'_>, page: Page) {
    poll.start_frame(page, 60);
    poll.start_frame(page, 60); //~ E0382: use of moved value: `page`
}

fn allocate_beside_the_poll<T: Driver>(mut builder: Builder, tx: T::Transmitter, napi: T::Napi) {
    builder.build::<T>(tx, napi, 0);
    builder.alloc_page(); //~ E0382: borrow of moved value: `builder`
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
