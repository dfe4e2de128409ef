// SPDX-License-Identifier: GPL-2.0

//! Limits on the multicast groups (§9.3) that processes join, which no cgroup counts.

use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{new_mutex, Arc, Mutex},
};
use kext::rdma::gid::Gid;

struct GroupTable {
    /// The number of QPs in each group.
    members: RBTree<Gid, u32>,
    groups: u32,
}

/// The groups of one context, or of all.
#[pin_data]
pub(super) struct Groups {
    max_groups: u32,
    max_members: u32,
    #[pin]
    joined: Mutex<GroupTable>,
}

impl Groups {
    pub(super) fn new(max_groups: u32, max_members: u32) -> Result<Arc<Self>> {
        let joined = GroupTable {
            members: RBTree::new(),
            groups: 0,
        };
        let groups = pin_init!(Self {
            max_groups,
            max_members,
            joined <- new_mutex!(joined),
        });
        Arc::pin_init(groups, GFP_KERNEL)
    }

    /// Counts one more QP in `group`, or fails with `ENOMEM`.
    pub(super) fn join(self: &Arc<Self>, group: Gid) -> Result<Membership> {
        let joined = &mut *self.joined.lock();
        match joined.members.get_mut(&group) {
            Some(members) if *members < self.max_members => *members += 1,
            None if joined.groups < self.max_groups => {
                joined.members.try_create_and_insert(group, 1, GFP_KERNEL)?;
                joined.groups += 1;
            }
            _ => return Err(ENOMEM),
        }
        Ok(Membership {
            groups: self.clone(),
            group,
        })
    }
}

/// A QP's place in a group, which is counted until this is dropped.
pub(super) struct Membership {
    groups: Arc<Groups>,
    group: Gid,
}

impl Drop for Membership {
    fn drop(&mut self) {
        let joined = &mut *self.groups.joined.lock();
        match joined.members.get_mut(&self.group) {
            Some(members) if *members > 1 => *members -= 1,
            _ => {
                joined.members.remove(&self.group);
                joined.groups -= 1;
            }
        }
    }
}
