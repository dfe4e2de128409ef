// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair.

use crate::{
    bindings,
    error::EOPNOTSUPP,
    log::refuse,
    rdma::{
        ah::{Address, Path},
        device::{self, Driver},
        mr::Access,
        port::{self, Mtu},
    },
};
use kernel::{device::Device, prelude::*};

/// The largest code of a timeout.
const MAX_TIMEOUT: u32 = 31;

c_enum! {
    /// The transport of a queue pair.
    pub enum Type {
        /// Reliable connection.
        Rc = ib_qp_type_IB_QPT_RC,
        /// Unreliable connection.
        Uc = ib_qp_type_IB_QPT_UC,
        /// Unreliable datagrams.
        Ud = ib_qp_type_IB_QPT_UD,
        /// Queue pair 1, whose datagrams set connections up.
        Gsi = ib_qp_type_IB_QPT_GSI,
    }
}

impl Type {
    /// Whether each send names its own destination.
    pub fn is_datagram(self) -> bool {
        matches!(self, Self::Ud | Self::Gsi)
    }
}

c_enum! {
    /// The state of a queue pair.
    pub enum State {
        /// New, or emptied.
        Reset = ib_qp_state_IB_QPS_RESET,
        /// Receives may be posted.
        Init = ib_qp_state_IB_QPS_INIT,
        /// Ready to receive.
        Rtr = ib_qp_state_IB_QPS_RTR,
        /// Ready to send.
        Rts = ib_qp_state_IB_QPS_RTS,
        /// No further send is started.
        Sqd = ib_qp_state_IB_QPS_SQD,
        /// A send has failed, and later ones are flushed.
        Sqe = ib_qp_state_IB_QPS_SQE,
        /// Every request is flushed.
        Error = ib_qp_state_IB_QPS_ERR,
    }
}

impl State {
    /// Whether requests can complete in it.
    pub(in crate::rdma) fn is_past_init(self) -> bool {
        !matches!(self, Self::Reset | Self::Init)
    }
}

/// What the queues of a queue pair hold.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// Requests in the send queue.
    pub sends: u32,
    /// Requests in the receive queue.
    pub receives: u32,
    /// Entries in the gather list of a send.
    pub send_sges: u32,
    /// Entries in the scatter list of a receive.
    pub receive_sges: u32,
    /// Bytes in an inline send.
    pub inline_bytes: u32,
}

impl Capacity {
    pub(super) fn from_raw(raw: &bindings::ib_qp_cap) -> Self {
        Self {
            sends: raw.max_send_wr,
            receives: raw.max_recv_wr,
            send_sges: raw.max_send_sge,
            receive_sges: raw.max_recv_sge,
            inline_bytes: raw.max_inline_data,
        }
    }

    /// Whether it has all that was `asked` for, which says nothing of receives beside a shared queue.
    pub(super) fn covers(self, asked: Self, has_srq: bool) -> bool {
        let sends = self.sends >= asked.sends
            && self.send_sges >= asked.send_sges
            && self.inline_bytes >= asked.inline_bytes;
        let receives = self.receives >= asked.receives && self.receive_sges >= asked.receive_sges;
        // A queue that is to hold nothing may be missing.
        (sends || asked.sends == 0) && (receives || asked.receives == 0 || has_srq)
    }

    pub(super) fn write_to(self, raw: &mut bindings::ib_qp_cap) {
        raw.max_send_wr = self.sends;
        raw.max_recv_wr = self.receives;
        raw.max_send_sge = self.send_sges;
        raw.max_recv_sge = self.receive_sges;
        raw.max_inline_data = self.inline_bytes;
    }
}

/// Defines the attributes that are plain numbers: name, type, C field and C mask bit.
///
/// Programs set bits that a field has no room for, such as a retry count of 15, and other drivers
/// ignore them. So a number may name its width in bits, to which it is cut.
macro_rules! attributes {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $field:ident, $bit:ident $(, $width:literal)?;)+) => {
        /// The attributes of a queue pair.
        #[derive(Clone, Copy)]
        pub struct Attributes {
            /// Its state.
            pub state: State,
            /// Whether sends that were started before [`State::Sqd`] are still in progress.
            pub draining: bool,
            /// What the peer may do.
            pub access: Access,
            /// The largest payload of a packet.
            pub mtu: Mtu,
            /// The peer's address.
            pub address: Option<Address>,
            $($(#[$doc])* pub $name: $type,)+
        }

        impl Attributes {
            /// Those of a queue pair in the reset state.
            pub const RESET: Self = Self {
                state: State::Reset,
                draining: false,
                access: Access::empty(),
                mtu: Mtu::Bytes256,
                address: None,
                $($name: 0,)+
            };

            fn write_numbers(&self, raw: &mut bindings::ib_qp_attr) {
                $(raw.$field = self.$name;)+
            }
        }

        /// The attributes that a consumer wants changed. They lie within the device's limits.
        pub struct Changes<'a> {
            dev: &'a Device,
            kind: Type,
            mask: u32,
            assumed_state: Option<State>,
            /// The next state.
            pub state: Option<State>,
            /// Whether [`Event::Drained`](super::Event::Drained) is wanted.
            pub notify_drained: bool,
            /// What the peer may do.
            pub access: Option<Access>,
            /// The largest payload of a packet.
            pub mtu: Option<Mtu>,
            /// The way to the peer.
            pub path: Option<Path<'a>>,
            $($(#[$doc])* pub $name: Option<$type>,)+
        }

        impl<'a> Changes<'a> {
            /// Takes the plain numbers, and leaves the rest unchanged.
            fn numbers(dev: &'a Device, kind: Type, raw: &bindings::ib_qp_attr, mask: u32) -> Self {
                Self {
                    dev,
                    kind,
                    mask,
                    assumed_state: None,
                    state: None,
                    notify_drained: false,
                    access: None,
                    mtu: None,
                    path: None,
                    $($name: (mask & bindings::$bit != 0).then(|| raw.$field $(% (1 << $width))?),)+
                }
            }

            /// Returns `old` with the changes made.
            pub fn applied_to(&self, old: &Attributes) -> Attributes {
                Attributes {
                    state: self.state.unwrap_or(old.state),
                    draining: old.draining,
                    access: self.access.unwrap_or(old.access),
                    mtu: self.mtu.unwrap_or(old.mtu),
                    address: self.path.map(|path| path.address).or(old.address),
                    $($name: self.$name.unwrap_or(old.$name),)+
                }
            }
        }
    };
}

attributes! {
    /// The key that datagrams must bring.
    qkey: u32 = qkey, ib_qp_attr_mask_IB_QP_QKEY;
    /// The peer's queue pair.
    remote_qpn: u32 = dest_qp_num, ib_qp_attr_mask_IB_QP_DEST_QPN, 24;
    /// The sequence number of the next packet to send.
    send_psn: u32 = sq_psn, ib_qp_attr_mask_IB_QP_SQ_PSN, 24;
    /// The sequence number of the next packet to receive.
    receive_psn: u32 = rq_psn, ib_qp_attr_mask_IB_QP_RQ_PSN, 24;
    /// An acknowledgement is awaited for 4.096 µs times two to this power; for ever if zero.
    timeout: u8 = timeout, ib_qp_attr_mask_IB_QP_TIMEOUT;
    /// How often an unacknowledged request is repeated.
    retries: u8 = retry_cnt, ib_qp_attr_mask_IB_QP_RETRY_CNT, 3;
    /// How often a request that found no receive is repeated; for ever if seven.
    rnr_retries: u8 = rnr_retry, ib_qp_attr_mask_IB_QP_RNR_RETRY, 3;
    /// The code of how long the peer must wait after it found no receive.
    rnr_timer: u8 = min_rnr_timer, ib_qp_attr_mask_IB_QP_MIN_RNR_TIMER, 5;
    /// How many of its reads and atomics may be in progress.
    initiator_depth: u8 = max_rd_atomic, ib_qp_attr_mask_IB_QP_MAX_QP_RD_ATOMIC;
    /// How many of the peer's reads and atomics may be in progress.
    responder_depth: u8 = max_dest_rd_atomic, ib_qp_attr_mask_IB_QP_MAX_DEST_RD_ATOMIC;
    /// The most that it sends, in kbit/s; no limit if zero.
    rate_limit: u32 = rate_limit, ib_qp_attr_mask_IB_QP_RATE_LIMIT;
}

impl Attributes {
    pub(super) fn to_raw(self, capacity: Capacity) -> bindings::ib_qp_attr {
        let mut raw: bindings::ib_qp_attr = pin_init::zeroed();
        raw.qp_state = self.state as u32;
        raw.cur_qp_state = raw.qp_state;
        raw.sq_draining = self.draining.into();
        raw.qp_access_flags = u32::from(self.access) as c_int;
        raw.path_mtu = self.mtu as u32;
        raw.port_num = port::NUMBER;
        capacity.write_to(&mut raw.cap);
        self.write_numbers(&mut raw);
        if let Some(address) = self.address {
            address.write_to(&mut raw.ah_attr);
        }
        raw
    }
}

impl<'a> Changes<'a> {
    /// # Safety
    ///
    /// `raw` and `mask` must be what the core passed to a `modify_qp` that lasts for `'a`.
    pub(super) unsafe fn from_raw(
        dev: &'a Device,
        kind: Type,
        raw: *const bindings::ib_qp_attr,
        mask: u32,
    ) -> Result<Self> {
        // SAFETY: By the safety requirements.
        let raw = unsafe { &*raw };
        let has = |bit| mask & bit != 0;
        let known = bindings::ib_qp_attr_mask_IB_QP_ATTR_STANDARD_BITS
            | bindings::ib_qp_attr_mask_IB_QP_RATE_LIMIT;
        if has(!known) {
            return Err(refuse!(
                dev,
                EOPNOTSUPP,
                "attr_mask has the bits {:#x}",
                mask & !known
            ));
        }
        // A RoCE port has one partition key. It has no alternate path, so the state of migration
        // means nothing.
        if has(bindings::ib_qp_attr_mask_IB_QP_PORT) && raw.port_num != port::NUMBER {
            return Err(refuse!(
                dev,
                EINVAL,
                "port_num {} does not exist",
                raw.port_num
            ));
        }
        if has(bindings::ib_qp_attr_mask_IB_QP_PKEY_INDEX) && raw.pkey_index != 0 {
            return Err(refuse!(
                dev,
                EINVAL,
                "pkey_index {} is not zero",
                raw.pkey_index
            ));
        }
        let unknown =
            |field, value| move |_| refuse!(dev, EINVAL, "{} {} is unknown", field, value);
        let mut changes = Self::numbers(dev, kind, raw, mask);
        if has(bindings::ib_qp_attr_mask_IB_QP_CUR_STATE) {
            changes.assumed_state = Some(
                raw.cur_qp_state
                    .try_into()
                    .map_err(unknown("cur_qp_state", raw.cur_qp_state))?,
            );
        }
        if has(bindings::ib_qp_attr_mask_IB_QP_STATE) {
            changes.state = Some(
                raw.qp_state
                    .try_into()
                    .map_err(unknown("qp_state", raw.qp_state))?,
            );
        }
        if has(bindings::ib_qp_attr_mask_IB_QP_PATH_MTU) {
            changes.mtu = Some(
                raw.path_mtu
                    .try_into()
                    .map_err(unknown("path_mtu", raw.path_mtu))?,
            );
        }
        if has(bindings::ib_qp_attr_mask_IB_QP_ACCESS_FLAGS) {
            changes.access = Some(Access::from_raw(raw.qp_access_flags));
        }
        if has(bindings::ib_qp_attr_mask_IB_QP_AV) {
            // SAFETY: With this bit set, the core has filled in the source GID.
            changes.path = Some(unsafe { Path::from_raw(dev, &raw.ah_attr) }?);
        }
        changes.notify_drained = has(bindings::ib_qp_attr_mask_IB_QP_EN_SQD_ASYNC_NOTIFY)
            && raw.en_sqd_async_notify != 0;
        Ok(changes)
    }

    /// Refuses what the device, or its port at present, cannot do.
    pub(super) fn check_limits<D: Driver>(&self, device: &device::Shared<D>) -> Result {
        let depth = device.limits.read_depth.into();
        [
            (
                "path_mtu",
                self.mtu.map(Mtu::bytes),
                port::active_mtu(device).bytes(),
            ),
            ("timeout", self.timeout.map(u32::from), MAX_TIMEOUT),
            ("max_rd_atomic", self.initiator_depth.map(u32::from), depth),
            (
                "max_dest_rd_atomic",
                self.responder_depth.map(u32::from),
                depth,
            ),
        ]
        .into_iter()
        .try_for_each(|(field, value, limit)| device.check_limit(field, value.unwrap_or(0), limit))
    }

    /// Whether this is just the move to the error state, which every state allows.
    pub(super) fn is_drain(&self) -> bool {
        self.state == Some(State::Error) && self.mask == bindings::ib_qp_attr_mask_IB_QP_STATE
    }

    /// Whether nothing is to change, unless it is the rate limit.
    pub fn is_at_most_rate_limit(&self) -> bool {
        self.mask & !bindings::ib_qp_attr_mask_IB_QP_RATE_LIMIT == 0
    }

    /// Checks that a queue pair in state `current` may be changed so, and returns its next state.
    pub fn next_state(&self, current: State) -> Result<State> {
        let from = self.assumed_state.unwrap_or(current);
        let to = self.state.unwrap_or(from);
        // SAFETY: The states and the type are in range of the function's table.
        let allowed = unsafe {
            bindings::ib_modify_qp_is_ok(from as u32, to as u32, self.kind as u32, self.mask)
        };
        if from != current {
            Err(refuse!(
                self.dev,
                EINVAL,
                "cur_qp_state is {:?}, not {:?}",
                current,
                from
            ))
        } else if !allowed {
            let mask = self.mask;
            Err(refuse!(
                self.dev,
                EINVAL,
                "attr_mask {:#x} cannot lead from {:?} to {:?}",
                mask,
                from,
                to
            ))
        } else {
            Ok(to)
        }
    }
}
