// SPDX-License-Identifier: GPL-2.0

//! The multicast groups of a QP (§9.3).

use crate::{
    hw::Qp,
    verbs::{
        context::Context,
        groups::{Groups, Membership},
        Device,
    },
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_mutex, Arc, Mutex},
};
use kext::{error::EOPNOTSUPP, log::refuse, rdma::gid::Gid};
use scenic_abi::command::qp::{AttachMulticast, DetachMulticast};

/// The core keeps a record for each LID that a QP names with a group, which RoCE otherwise ignores.
const MAX_LIDS: u32 = 16;

struct Attachment {
    lids: u32,
    _places: Option<[Membership; 2]>,
}

#[pin_data]
pub(super) struct Attachments {
    /// For a QP of a process, the groups of its context and those of all processes.
    limits: Option<[Arc<Groups>; 2]>,
    #[pin]
    groups: Mutex<RBTree<Gid, Attachment>>,
}

impl Attachments {
    pub(super) fn new(device: &Device, context: Option<&Context>) -> Result<Pin<KBox<Self>>> {
        let attachments = pin_init!(Self {
            limits: context.map(|context| [context.groups.clone(), device.groups.clone()]),
            groups <- new_mutex!(RBTree::new()),
        });
        KBox::pin_init(attachments, GFP_KERNEL)
    }

    pub(super) fn attach(&self, qp: &Qp, group: Gid) -> Result {
        let (mut groups, dev) = (self.groups.lock(), qp.card().device());
        if qp.card().caps().multicast_groups == 0 {
            return Err(refuse!(dev, EOPNOTSUPP, "the card lacks multicast"));
        }
        let join = |groups: &Arc<Groups>| {
            let joined = groups.join(group);
            joined.map_err(|_| refuse!(dev, ENOMEM, "there is no room for gid {:?}", group))
        };
        match groups.get_mut(&group) {
            Some(Attachment { lids: MAX_LIDS, .. }) => {
                return Err(refuse!(
                    dev,
                    ENOMEM,
                    "gid {:?} has had {} lids",
                    group,
                    MAX_LIDS
                ))
            }
            Some(attachment) => attachment.lids += 1,
            None => {
                let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
                let places = match &self.limits {
                    Some([own, all]) => Some([join(own)?, join(all)?]),
                    None => None,
                };
                qp.command(&AttachMulticast {
                    group: group.octets(),
                })?;
                let attachment = Attachment {
                    lids: 1,
                    _places: places,
                };
                groups.insert(node.into_node(group, attachment));
            }
        }
        Ok(())
    }

    pub(super) fn detach(&self, qp: &Qp, group: Gid) {
        let mut groups = self.groups.lock();
        let Some(attachment) = groups.get_mut(&group) else {
            return;
        };
        attachment.lids -= 1;
        if attachment.lids == 0 {
            // After a failure the core could never destroy the QP, which detaches it anyway.
            let _ = qp.command(&DetachMulticast {
                group: group.octets(),
            });
            groups.remove(&group);
        }
    }
}
