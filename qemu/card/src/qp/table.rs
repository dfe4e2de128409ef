// SPDX-License-Identifier: MIT

//! The QPs by number.

use scenic_abi::command::qp::{CreateQp, QpType, FIRST_ETHERNET_QP, FIRST_RDMA_QP, GSI_QP};
use scenic_abi::command::Status;
use scenic_abi::registers::Capabilities;

use super::Qp;
use crate::env::Env;
use crate::limits::require;
use crate::table::Table;

pub struct QpTable {
    rdma: Table<Qp>,
    ethernet: Table<Qp>,
}

impl QpTable {
    pub fn new(caps: &Capabilities) -> Self {
        Self {
            rdma: Table::new(GSI_QP..FIRST_RDMA_QP + caps.qps),
            ethernet: Table::new(FIRST_ETHERNET_QP..FIRST_ETHERNET_QP + caps.ethernet_qps),
        }
    }

    pub fn is_ethernet(number: u32) -> bool {
        number >= FIRST_ETHERNET_QP
    }

    fn table(&mut self, number: u32) -> &mut Table<Qp> {
        match Self::is_ethernet(number) {
            true => &mut self.ethernet,
            false => &mut self.rdma,
        }
    }

    pub fn ethernet(&self, number: u32) -> Option<&Qp> {
        self.ethernet.get(number)
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut Qp> {
        self.table(number).get_mut(number)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Qp> {
        self.rdma.iter_mut().chain(self.ethernet.iter_mut())
    }

    /// The QP that a command names.
    pub fn object(&mut self, number: u32) -> Result<&mut Qp, Status> {
        self.table(number).object(number)
    }

    pub fn create(&mut self, env: &mut Env, number: u32, context: CreateQp) -> Result<(), Status> {
        let table = self.table(number);
        table.check_vacant(number)?;
        let kind = QpType::from_raw(context.qp_type).ok_or(Status::BadField)?;
        require((kind == QpType::Ethernet) == Self::is_ethernet(number))?;
        require(number != GSI_QP || kind == QpType::Ud)?;
        table.insert(number, Qp::create(env, number, kind, context)?);
        Ok(())
    }

    pub fn destroy(&mut self, env: &mut Env, number: u32) -> Result<(), Status> {
        self.table(number).remove(number).map(|qp| qp.destroy(env))
    }

    /// Starts congestion control afresh on every QP.
    pub fn restart_flows(&mut self, env: &mut Env) {
        self.rdma.iter_mut().for_each(|qp| qp.restart_flow(env));
    }

    /// Moves the QPs of CQs and SRQs that have failed to ERR, which may make further CQs fail.
    #[inline]
    pub fn propagate_errors(&mut self, env: &mut Env) {
        while env.shared.completions.any_failed || env.shared.srqs.any_failed {
            self.check_queues(env);
        }
    }

    #[cold]
    #[inline(never)]
    fn check_queues(&mut self, env: &mut Env) {
        (
            env.shared.completions.any_failed,
            env.shared.srqs.any_failed,
        ) = (false, false);
        for qp in self.iter_mut() {
            qp.check_queues(env);
        }
    }
}
