// SPDX-License-Identifier: GPL-2.0

//! What no register tells about how the bitstream was built. Frames in loopback find it out.

use super::{
    loopback::{Loopback, ALWAYS_ACCEPTED},
    mac, Card,
};
use kernel::{prelude::*, sync::Arc};
use scenic_abi::opennic::cmac::{FCS_SIZE, MAX_FRAME};

/// The bytes in a word of the shell's streams.
const WORD: u16 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Build {
    /// The longest frame that it receives, without its FCS.
    pub(crate) longest_frame: u16,
    /// When the adapter drops a frame that the MAC has marked as bad, it keeps the frame's length.
    /// Each later frame then gets the length of the one before, until the adapter is reset. QDMA
    /// stops receiving on both ports at the first that is off by a word.
    pub(crate) keeps_bad_lengths: bool,
}

impl Build {
    /// The shell as it is published, with its default options.
    const DEFAULT: Self = Self {
        longest_frame: 1514,
        keeps_bad_lengths: true,
    };

    /// Measures it on a port that is stopped.
    pub(crate) fn measure(card: &Arc<Card>) -> Result<Self> {
        let measured = Loopback::start(card, 0).and_then(|mut loopback| {
            let longest_frame = longest_frame(card, &mut loopback)?;
            Ok(Self {
                longest_frame,
                keeps_bad_lengths: keeps_bad_lengths(&mut loopback, longest_frame)?,
            })
        });
        match measured {
            Err(error) if [ENOMEM, ENODEV, EBUSY].contains(&error) => Err(error),
            // A plug-in may filter the frames, and still make a good interface.
            Err(_) => {
                dev_warn!(
                    card.device(),
                    "loopback has failed, so the MTU stays at 1500\n"
                );
                Ok(Self::DEFAULT)
            }
            measured => measured,
        }
    }
}

/// The shell sends a frame above its limit too, but only if that fits in a FIFO of one and a half
/// times the limit. So no frame that is tried is longer than that, for a length that has passed.
fn longest_frame(card: &Card, loopback: &mut Loopback) -> Result<u16> {
    let (mut good, mut bad) = (ALWAYS_ACCEPTED, MAX_FRAME - FCS_SIZE + 1);
    loopback.exchange(&[good])?;
    while bad - good > 1 {
        let length = (good + (bad - good) / 2).min(good + good / 2);
        if loopback.try_length(length)?.is_some() {
            good = length;
        } else {
            bad = length;
            mac::reset_adapter(card)?;
        }
    }
    Ok(good)
}

/// Sends a frame that is just too long, and then one that is just short enough.
fn keeps_bad_lengths(loopback: &mut Loopback, longest: u16) -> Result<bool> {
    let good = longest - 1;
    // The MAC cuts the first at its limit. If that leaves another number of words than the second
    // has, the trial would stop QDMA.
    if good.div_ceil(WORD) != (longest + FCS_SIZE).div_ceil(WORD) {
        return Ok(true);
    }
    Ok(loopback.try_length(longest + 1)?.is_none() && loopback.try_length(good)? != Some(good))
}
