// SPDX-License-Identifier: MIT

//! The operators that the model can run: each file in `operators/`, under the file's name.

use super::operator::Operator;

/// Makes an operator as it is after loading.
pub type Constructor = fn() -> Box<dyn Operator>;

include!(concat!(env!("OUT_DIR"), "/operators.rs"));

pub fn find(name: &str) -> Option<Constructor> {
    let found = OPERATORS.iter().find(|(known, _)| *known == name);
    found.map(|(_, new)| *new)
}
