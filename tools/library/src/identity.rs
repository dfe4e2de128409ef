// SPDX-License-Identifier: MIT
//! Who an end is: one of a pair, or a rank of a job's ring or group.

use std::ffi::OsString;

use sha2::{Digest, Sha256};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const JOB_VARIABLE: &str = "SCENIC_JOB";
/// What launchers give all ranks of one job. The first that is set counts.
const LAUNCH_VARIABLES: [&str; 5] = [
    "SLURM_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
    "TORCHELASTIC_RUN_ID",
    "PMIX_NAMESPACE",
];

/// All zero for an end of a pair.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Identity {
    job: [u8; 32],
    /// Zero if no launcher is known, as for a rank that another has started through ssh.
    launch: [u8; 32],
    rank: u32,
    ranks: u32,
    /// 1 in a group, where each rank calls all lower ones.
    is_in_group: u32,
}

/// What is wrong with a peer that knows the secret. The texts follow its address.
pub enum Mismatch {
    /// It has nothing to do with this end, whose own peer may yet come.
    Unrelated(String),
    /// It is of this job, which therefore cannot work.
    Conflict(String),
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let add = |hash: Sha256, part: &[u8]| {
        let length = (part.len() as u64).to_be_bytes();
        hash.chain_update(length).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}

impl Identity {
    /// A job without a name is known by its hosts, its port and its launcher's id.
    pub fn in_ring(
        hosts: &[&str],
        rank: usize,
        port: u16,
        job: Option<&str>,
        environment: impl Fn(&str) -> Option<OsString>,
    ) -> Self {
        let variable = |name| environment(name).filter(|value| !value.is_empty());
        let (job, launch) = match job.map(OsString::from).or_else(|| variable(JOB_VARIABLE)) {
            Some(name) => (digest([name.as_encoded_bytes()]), None),
            None => {
                let (hosts, port) = (hosts.iter().map(|it| it.as_bytes()), port.to_be_bytes());
                let launch = LAUNCH_VARIABLES.into_iter().find_map(variable);
                (digest(hosts.chain([&port[..]])), launch)
            }
        };
        Self {
            job,
            launch: launch.map_or([0; 32], |id| digest([id.as_encoded_bytes()])),
            rank: rank as u32,
            ranks: hosts.len() as u32,
            is_in_group: 0,
        }
    }

    /// The same rank in a group.
    pub fn in_group(self) -> Self {
        Self {
            is_in_group: 1,
            ..self
        }
    }

    /// Checks the `peer` that this end calls, or that it is called by.
    pub fn check(&self, peer: &Self, is_called: bool) -> Result<(), Mismatch> {
        let (rank, ranks) = (peer.rank, peer.ranks);
        let both = format!(
            "rank {rank} of {ranks}, and this end is rank {} of {}",
            self.rank, self.ranks
        );
        let unrelated = |text: String| Err(Mismatch::Unrelated(text));
        match (self.is_in_group, peer.is_in_group) {
            (0, 1..) => return unrelated("is joining a group: use another port".into()),
            (1.., 0) => return unrelated("is not joining a group: use another port".into()),
            _ => (),
        }
        match (self.ranks, ranks) {
            (0, 0) => return Ok(()),
            (0, _) => return unrelated("is joining a ring: use another port".into()),
            (_, 0) => return unrelated("is not joining a ring: use another port".into()),
            _ => (),
        }
        let launches = [self.launch, peer.launch];
        if self.job != peer.job || (launches[0] != launches[1] && !launches.contains(&[0; 32])) {
            return unrelated(format!(
                "is of another job (it is {both}): give each job its own port, and all its ranks \
                 the same hosts and launcher, or else the same `job` argument or {JOB_VARIABLE}"
            ));
        }
        if self.is_in_group != 0 {
            let fits = ranks == self.ranks && rank != self.rank && is_called == (rank > self.rank);
            let conflict =
                format!("is {both}: give all ranks the same hosts, and each its own rank");
            return fits.then_some(()).ok_or(Mismatch::Conflict(conflict));
        }
        let expected = (self.rank + if is_called { self.ranks - 1 } else { 1 }) % self.ranks;
        match (rank, ranks) == (expected, self.ranks) {
            true => Ok(()),
            false => Err(Mismatch::Conflict(format!(
                "is {both}, which expects rank {expected} of {}: give all ranks the same hosts, \
                 and each its own rank",
                self.ranks
            ))),
        }
    }
}
