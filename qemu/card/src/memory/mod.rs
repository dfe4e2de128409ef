// SPDX-License-Identifier: MIT

//! Host memory as the card may reach it: through page lists, rings and keys.

mod keys;
mod ordering;
mod pages;
mod ring;
mod segments;
mod tlb;
mod view;

pub use keys::{Domain, KeyTable};
pub use ordering::PeerRanges;
pub use pages::{read_pages, TranslationTable};
pub use ring::Ring;
pub use segments::Segments;
pub use view::View;

use scenic_abi::command::Status;
use scenic_abi::memory::HintMode;
use scenic_abi::registers::Features;

use crate::limits::require;
use crate::{CacheHint, Tag};

/// Checks a context's cache hint, and gives the tag that its writes carry (§4.3).
pub fn decode_hint(
    hint: scenic_abi::memory::CacheHint,
    features: Features,
) -> Result<CacheHint, Status> {
    require(features.contains(Features::CACHE_HINTS) || hint == Default::default())?;
    match HintMode::from_raw(hint.mode).filter(|_| hint.reserved == 0) {
        Some(HintMode::None) => Ok(None),
        Some(HintMode::Dca) => Ok(Some(Tag::Dca(hint.tag))),
        Some(HintMode::Tph) => Ok(Some(Tag::Tph(hint.tag))),
        None => Err(Status::BadField),
    }
}
