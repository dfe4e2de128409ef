// SPDX-License-Identifier: MIT

//! What is fixed when the shell is synthesised (`script/build.tcl`).

use std::fmt;
use std::str::FromStr;

/// The size of each function's MSI-X table.
pub const VECTORS: [usize; 2] = [10, 9];
pub const QUEUES: usize = 512;
/// The default of the top module, in the form MMDDhhmm.
pub const BUILD_TIME: u32 = 0x0101_0000;
/// The bytes that a data stream moves in one clock.
pub const BEAT: usize = 64;
pub const FCS: usize = 4;
/// Without the FCS.
pub const SHORTEST_FRAME: usize = 60;

/// The choices that differ between the builds that the model can stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bitstream {
    /// Whether there is a second port, and with it a second PCI function.
    pub two_ports: bool,
    /// No register shows it.
    pub max_frame: MaxFrame,
}

impl Bitstream {
    /// The number of ports. Port `n` belongs to function `n`.
    pub fn ports(self) -> usize {
        1 + usize::from(self.two_ports)
    }
}

/// `MAX_PKT_LEN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaxFrame {
    /// 1,518 bytes, which leaves no room for a VLAN tag.
    #[default]
    Standard,
    /// 9,600 bytes.
    Jumbo,
}

impl MaxFrame {
    /// With the FCS.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Standard => 1518,
            Self::Jumbo => 9600,
        }
    }
}

impl FromStr for MaxFrame {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "1518" => Ok(Self::Standard),
            "9600" => Ok(Self::Jumbo),
            _ => Err("the largest frame is 1518 or 9600"),
        }
    }
}

impl fmt::Display for MaxFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().fmt(f)
    }
}
