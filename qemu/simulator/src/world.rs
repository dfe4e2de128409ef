// SPDX-License-Identifier: MIT

//! The network, its hosts and their connections, as a scenario sets them up.

use std::ops::RangeFrom;

use fastrand::Rng;
use scenic_switch::Network;

use crate::connection::Connection;
use crate::node::{mac, Node};
use crate::scenario::{Run, Scenario};

/// The UDP source ports of RoCEv2.
const SOURCE_PORTS: RangeFrom<u16> = 0xc000..;

/// All that a run changes, and is measured by.
pub struct World<'a> {
    pub network: Network,
    pub hosts: Vec<Node>,
    pub connections: Vec<Connection<'a>>,
}

impl<'a> World<'a> {
    /// Nothing that it draws by chance depends on `run`.
    pub fn new(scenario: &'a Scenario, run: &Run, seed: u64) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        let mut network = Network::new(scenario.topology.clone(), random.u64(..));
        let mut hosts = Vec::new();
        for (host, &qps) in scenario.qps.iter().enumerate() {
            network.learn(host, mac(host));
            let mut node = Node::new(host, qps)?;
            node.configure(run)?;
            hosts.push(node);
        }
        let mut connections = Vec::new();
        for flow in &scenario.flows {
            for (from, to) in flow.pairs(&mut random) {
                let near = hosts[from].create_qp(connections.len())?;
                let far = hosts[to].create_qp(connections.len())?;
                let port = random.u16(SOURCE_PORTS);
                hosts[from].connect([near, far], port, flow, run)?;
                hosts[to].connect([far, near], port, flow, run)?;
                connections.push(Connection::new(flow, [near, far], random.fork()));
            }
        }
        Ok(Self {
            network,
            hosts,
            connections,
        })
    }
}
