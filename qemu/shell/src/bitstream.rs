// SPDX-License-Identifier: MIT

//! What is fixed when the shell is synthesised.

use std::fmt;
use std::str::FromStr;

/// The default of both probe registers.
pub const PROBE: u32 = 0x000f_f1ce;
pub const VFPGAS: usize = 2;
pub const CONTEXTS: usize = 64;
pub const DMA_ADDRESS_BITS: u32 = 44;
pub const VIRTUAL_ADDRESS_BITS: u32 = 48;
pub const LENGTH_BITS: u32 = 28;
/// The bytes that a data stream moves in one clock.
pub const BEAT: usize = 64;

/// The choices that differ between the builds that the model can stand for. The default is the
/// build that `Documentation/coyote.rst` recommends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bitstream {
    /// Of the shell's own registers.
    pub layout: Layout,
    /// Of each vFPGA's command block.
    pub form: Form,
    /// The shell's own RoCE stack.
    pub rdma: Rdma,
    /// Of the host-networking SCU.
    pub scu: ScuVersion,
}

impl Bitstream {
    /// Makes one choice, given as `wide`, `narrow`, `rdma=NAME` or `scu=NAME`.
    pub fn choose(&mut self, choice: &str) -> Result<(), &'static str> {
        match choice.split_once('=') {
            None => self.form = choice.parse()?,
            Some(("rdma", name)) => self.rdma = name.parse()?,
            Some(("scu", name)) => self.scu = name.parse()?,
            Some(_) => return Err("the choices are wide, narrow, rdma=NAME and scu=NAME"),
        }
        Ok(())
    }
}

/// The order of the shell's registers from 0x30 on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// SCENIC's fork, in which 0x48 reconnects a vFPGA.
    #[default]
    Fork,
    /// Coyote's own tree, in which 0x48 isolates it.
    Upstream,
}

/// How wide the bus to a command block is, which also decides where the block lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// 256 bits, built with `EN_AVX=1`.
    #[default]
    Wide,
    /// 64 bits.
    Narrow,
}

/// Whether the RoCE stack is built in, and which UDP port the filter then diverts to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rdma {
    /// `EN_RDMA=0`, which diverts none.
    #[default]
    Off,
    /// Port 4791.
    On,
    /// Port 46866, since the fork's filter compares the two bytes in the wrong order.
    Swapped,
}

/// When the host-networking SCU stops reading its FIFO.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScuVersion {
    /// With the last beat of a frame.
    #[default]
    Cured,
    /// Up to two clocks later, as in the fork.
    Original,
}

impl FromStr for Layout {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "fork" => Ok(Self::Fork),
            "upstream" => Ok(Self::Upstream),
            _ => Err("the layouts are fork and upstream"),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fork => "fork",
            Self::Upstream => "upstream",
        })
    }
}

impl FromStr for Form {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "wide" => Ok(Self::Wide),
            "narrow" => Ok(Self::Narrow),
            _ => Err("the forms are wide and narrow"),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wide => "wide",
            Self::Narrow => "narrow",
        })
    }
}

impl FromStr for Rdma {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "off" => Ok(Self::Off),
            "on" => Ok(Self::On),
            "swapped" => Ok(Self::Swapped),
            _ => Err("rdma is off, on or swapped"),
        }
    }
}

impl fmt::Display for Rdma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Swapped => "swapped",
        })
    }
}

impl FromStr for ScuVersion {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "cured" => Ok(Self::Cured),
            "original" => Ok(Self::Original),
            _ => Err("scu is cured or original"),
        }
    }
}

impl fmt::Display for ScuVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cured => "cured",
            Self::Original => "original",
        })
    }
}
