// SPDX-License-Identifier: MIT
//! `--allow-unsafe-dma`, which holds for one bind.
//!
//! The Coyote module has one parameter for all cards. It looks at that only while it takes a card,
//! so the parameter is set for just that long.

use crate::coyote::MODULE;
use crate::host::{Host, Node};
use crate::signals::Deferral;
use crate::Result;

fn parameter(host: &Host) -> Node {
    host.module(MODULE).at("parameters/allow_unsafe_dma")
}

/// Whether the administrator has set the parameter for all cards.
pub fn is_allowed(host: &Host) -> bool {
    parameter(host).text().as_deref() == Some("Y")
}

pub fn allow_during(host: &Host, bind: impl FnOnce() -> Result) -> Result {
    if is_allowed(host) {
        return bind();
    }
    let _signals = Deferral::start();
    parameter(host).write("Y")?;
    let outcome = bind();
    parameter(host).write("N").and(outcome)
}

/// The driver's cause for a refusal, with our options in place of its advice on the parameter.
pub fn explain(cause: &str) -> String {
    if !cause.contains("no translating IOMMU") {
        return cause.into();
    }
    let risk = cause.split_once(": ").map_or(cause, |(risk, _)| risk);
    format!(
        "{risk}; 'scenicctl doctor' says how to turn the IOMMU on, and --allow-unsafe-dma takes \
         the risk"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_advice_on_the_parameter_is_replaced() {
        let cause = "no translating IOMMU, so it is unsafe: set allow_unsafe_dma=1";
        assert!(explain(cause).starts_with("no translating IOMMU, so it is unsafe; 'scenicctl"));
        assert_eq!(explain("not a shell: all ones"), "not a shell: all ones");
    }
}
