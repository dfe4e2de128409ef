// SPDX-License-Identifier: MIT

//! Loads congestion-control policies onto cards.

use scenic_card::{Card, Config};
use scenic_driver::Driver;

use crate::machine::{Machine, Model};

/// Loads a policy, or tells why the card refuses it.
pub fn load(driver: &mut Driver<Model>, file: &[u8]) -> Result<(), String> {
    match driver.load_policy(file) {
        Ok(None) => Ok(()),
        Ok(Some((refusal, _))) => Err(refusal.sentence().to_string_lossy().into()),
        Err(status) => Err(format!("a card answered a policy with {status:?}")),
    }
}

/// Has the verifier of a spare card check a policy.
pub fn verify(file: &[u8]) -> Result<(), String> {
    let mut driver = Driver::new(Model {
        card: Card::new(Config { mac: [0; 6] }),
        machine: Machine::new(0),
    });
    driver.set_mailbox(driver.mailbox);
    load(&mut driver, file)
}
