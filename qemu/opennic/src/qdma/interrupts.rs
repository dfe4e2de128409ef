// SPDX-License-Identifier: MIT

//! The MSI-X messages that wait to be sent.

use crate::bitstream::VECTORS;
use crate::env::Env;
use crate::violation::Violation;

/// A bit for each vector of each function.
pub struct Interrupts(Vec<u32>);

impl Interrupts {
    pub fn new(functions: usize) -> Self {
        Self(vec![0; functions])
    }

    pub fn raise(&mut self, function: usize, vector: usize, env: &mut Env<'_>) {
        match self.0.get_mut(function) {
            Some(pending) if vector < VECTORS[function] => *pending |= 1 << vector,
            _ => env
                .violations
                .push(Violation::NoVector { function, vector }),
        }
    }

    pub fn send(&mut self, env: &mut Env<'_>) {
        let pending = &mut self.0[env.function];
        for vector in 0..VECTORS[env.function] as u16 {
            // Without bus mastering the message is lost.
            if *pending & (1 << vector) != 0
                && (!env.host.is_bus_master() || env.host.interrupt(vector))
            {
                *pending &= !(1 << vector);
            }
        }
    }
}
