// SPDX-License-Identifier: MIT

//! The driver's use of stream compute units.

use scenic_abi::command::compute::{AttachUnits, WriteUnit};

use super::*;

impl Node {
    /// Sets a unit's first registers.
    pub fn set_registers(&mut self, unit: u32, values: &[u64]) {
        for (register, &value) in (0..).zip(values) {
            self.command(
                unit,
                WriteUnit {
                    register,
                    reserved: 0,
                    value,
                },
            )
            .unwrap();
        }
    }
}

impl Net {
    /// Has the cable lose, double, delay and damage a few frames.
    pub fn lose_and_reorder(&mut self, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let verdicts = [
            Verdict::Drop,
            Verdict::Duplicate,
            Verdict::Delay(3),
            Verdict::Corrupt,
        ];
        self.filter =
            Box::new(move |_, _| *verdicts.get(rng.usize(..60)).unwrap_or(&Verdict::Pass));
    }

    /// Connects two new RC QPs, through these units of A and of B.
    pub fn through(
        &mut self,
        units: [Option<u32>; 2],
        adjust: impl Fn(&mut QpAttributes),
    ) -> (Qp, Qp) {
        let (a, b) = (self.a.qp(QpType::Rc), self.b.qp(QpType::Rc));
        for ((node, qp), unit) in [(&mut self.a, a), (&mut self.b, b)].into_iter().zip(units) {
            let units = unit.map_or(0, |unit| 1 << unit);
            node.command(qp.number, AttachUnits { units, shared: 0 })
                .unwrap();
        }
        self.connect(a, b, adjust);
        (a, b)
    }
}
