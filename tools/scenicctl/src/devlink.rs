// SPDX-License-Identifier: MIT
//! What the native driver tells devlink, by way of iproute2's program.

use serde_json::Value;

use crate::host::Host;
use crate::pci::Address;
use crate::Result;

/// What the health reporter says of the card now.
#[derive(serde::Deserialize)]
pub struct Diagnosis {
    pub state: String,
    pub fault: Option<String>,
    pub cache_hints: String,
}

pub struct Devlink<'a> {
    host: &'a Host,
    pub handle: String,
}

impl<'a> Devlink<'a> {
    pub fn of(host: &'a Host, address: Address) -> Self {
        let handle = format!("pci/{address}");
        Self { host, handle }
    }

    pub fn firmware(&self) -> Option<String> {
        self.versions().ok()?["fw"].as_str().map(String::from)
    }

    /// Those of all that runs on the card, by name.
    pub fn versions(&self) -> Result<Value> {
        let reply = self.query(&["dev", "info", &self.handle])?;
        Ok(reply["info"][&self.handle]["versions"]["running"].clone())
    }

    /// Needs `CAP_NET_ADMIN`.
    pub fn flash(&self, file: &str, component: &str) -> Result {
        let words = [
            "dev",
            "flash",
            &self.handle,
            "file",
            file,
            "component",
            component,
        ];
        self.host.run("devlink", &words).map(drop)
    }

    /// Needs `CAP_NET_ADMIN`.
    pub fn diagnosis(&self) -> Result<Diagnosis> {
        let reply = self.query(&["health", "diagnose", &self.handle, "reporter", "card"])?;
        serde_json::from_value(reply).map_err(unexpected)
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        let reply = self.query(&["dev", "param", "show", &self.handle, "name", name]);
        reply.ok()?["param"][&self.handle][0]["values"][0]["value"].as_bool()
    }

    fn query(&self, words: &[&str]) -> Result<Value> {
        let reply = self.host.run("devlink", &[&["-j"], words].concat())?;
        serde_json::from_str(&reply).map_err(unexpected)
    }
}

fn unexpected(error: serde_json::Error) -> crate::Error {
    format!("devlink gave an unexpected answer: {error}").into()
}
