// SPDX-License-Identifier: MIT
//! A batch of sends that is put together call by call, as `ibv_wr_*` does it.
//!
//! A request's payload and destination come in either order, or not at all, so a request is
//! complete only when the next one starts. The first error fails the whole batch.

use scenic_abi::wqe::SendFlags;

use super::{Batch, Destination, Request};
use crate::error::{ensure, Result, EINVAL};
use crate::memory::WqeEncoder;

pub struct Builder<'a> {
    batch: Batch<'a>,
    needs_destination: bool,
    open: Option<OpenRequest>,
    outcome: Result,
}

struct OpenRequest {
    wr_id: u64,
    flags: SendFlags,
    request: Request,
    destination: Option<Destination>,
    is_written: bool,
}

impl<'a> Builder<'a> {
    #[inline]
    pub fn new(batch: Batch<'a>, needs_destination: bool) -> Self {
        Self {
            batch,
            needs_destination,
            open: None,
            outcome: Ok(()),
        }
    }

    #[inline]
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result) {
        if self.outcome.is_ok() {
            self.outcome = step(self);
        }
    }

    #[inline]
    pub fn begin(&mut self, wr_id: u64, flags: SendFlags, request: Result<Request>) {
        self.step(|this| {
            this.close_request()?;
            this.open = Some(OpenRequest {
                wr_id,
                flags,
                request: request?,
                destination: None,
                is_written: false,
            });
            Ok(())
        });
    }

    #[inline]
    pub fn set_payload(
        &mut self,
        is_inline: bool,
        payload: impl FnOnce(&mut WqeEncoder<'_>) -> Result,
    ) {
        self.step(|this| {
            let open = this.open.as_mut().ok_or(EINVAL)?;
            if is_inline {
                open.request.check_inline()?;
            }
            let mut encoder = this.batch.encoder()?;
            if open.request.has_payload() {
                payload(&mut encoder)?;
            }
            open.request.finish(encoder, open.flags);
            open.is_written = true;
            Ok(())
        });
    }

    pub fn set_destination(&mut self, destination: Result<Destination>) {
        self.step(|this| {
            ensure(this.needs_destination, EINVAL)?;
            this.open.as_mut().ok_or(EINVAL)?.destination = Some(destination?);
            Ok(())
        });
    }

    #[inline]
    fn close_request(&mut self) -> Result {
        let Some(open) = &self.open else {
            return Ok(());
        };
        if !open.is_written {
            open.request.finish(self.batch.encoder()?, open.flags);
        }
        if self.needs_destination {
            let Destination { path, peer } = open.destination.as_ref().ok_or(EINVAL)?;
            self.batch.encoder()?.redirect(path, *peer);
        }
        self.batch.push(open.wr_id);
        Ok(())
    }

    /// Posts all of the batch, or none of it.
    #[inline]
    pub fn commit(mut self) -> Result {
        self.outcome?;
        self.close_request()?;
        self.batch.commit_sends();
        Ok(())
    }
}
