// SPDX-License-Identifier: GPL-2.0

//! Stream compute units (§15): who holds each, and the images that root has loaded.
//!
//! A unit that no context has claimed can be shared by the QPs of any. The card counts those QPs,
//! and refuses to wipe the unit for a claim, or to load it, while there are any.
//!
//! A reset wipes every unit, and so ends every claim. The images are loaded again.

use crate::hw::{AtomicGeneration, Card, CommandError, Generation, PageList};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{dma, error::EOPNOTSUPP, log::refuse, netlink::ExtAck};
use scenic_abi::{
    command::compute::{ClearUnit, LoadUnit, QueryUnit, ReadUnit, UnitStatus, WriteUnit},
    command::Status,
    image::{ImageRefusal, MAX_IMAGE_SIZE},
    uverbs::{Holder, UnitOperation, UnitRequest, UnitResponse},
};

#[derive(Default)]
struct Slot {
    /// The generation in which a context has claimed it.
    claimed: Option<Generation>,
    /// The file that it was last loaded with, if any.
    image: Option<KVVec<u8>>,
}

#[pin_data]
pub(crate) struct Units {
    card: Arc<Card>,
    /// The latest in which the card got its images. Only then does a unit run what root has loaded.
    ready: AtomicGeneration,
    #[pin]
    slots: Mutex<KVec<Slot>>,
}

/// Has the card check `file` and, if it passes, load `unit` with it. Gives its refusal, or zero.
fn load(card: &Card, unit: u32, file: &[u8]) -> Result<u32> {
    let copy = dma::Buffer::new(card.binding(), file.len().max(1))?;
    copy.write_bytes(0, file)?;
    let pages = PageList::new(card, copy.addresses().len(), copy.addresses())?;
    let command = LoadUnit {
        page_list: pages.address(),
        length: file.len().try_into()?,
        reserved: 0,
    };
    Ok(card.command(unit, &command)?.refusal)
}

impl Units {
    pub(crate) fn new(card: &Arc<Card>) -> Result<Arc<Self>> {
        let mut slots = KVec::new();
        for _ in 0..card.compute_units() {
            slots.push(Slot::default(), GFP_KERNEL)?;
        }
        let units = pin_init!(Self {
            card: card.clone(),
            ready: AtomicGeneration::new(card.generation()),
            slots <- new_mutex!(slots),
        });
        Arc::pin_init(units, GFP_KERNEL)
    }

    /// Gives a card that has just been reset its images.
    pub(crate) fn replay(&self) -> Result {
        let generation = self.card.generation();
        for (unit, slot) in (0..).zip(self.slots.lock().iter()) {
            let Some(image) = &slot.image else { continue };
            if load(&self.card, unit, image)? != 0 {
                dev_err!(
                    self.card.device(),
                    "SCU {} refuses the image that it ran\n",
                    unit
                );
                return Err(EIO);
            }
        }
        self.ready.set(generation);
        Ok(())
    }

    pub(crate) fn status(&self, unit: u32) -> Result<UnitStatus, CommandError> {
        self.card.command(unit, &QueryUnit {})
    }

    /// Replaces a unit's image. After a failure the old one stays.
    pub(crate) fn load(&self, unit: u32, image: &[u8], extack: &mut ExtAck) -> Result {
        if image.len() > MAX_IMAGE_SIZE {
            return Err(extack.refuse(EFBIG, fmt!("an image has at most {} bytes", MAX_IMAGE_SIZE)));
        }
        // The copy comes first, since nothing may fail once the card has taken the image.
        let mut file = KVVec::new();
        file.extend_from_slice(image, GFP_KERNEL)?;

        let mut slots = self.slots.lock();
        let slot = slots.get_mut(usize::try_from(unit)?).ok_or(EINVAL)?;
        // Its holder relies on what it runs, as for encryption.
        if slot.claimed == Some(self.card.generation()) {
            return Err(extack.refuse(EBUSY, fmt!("a process has claimed SCU {}", unit)));
        }
        let refusal = load(&self.card, unit, &file)
            .map_err(|error| extack.refuse(error, fmt!("the card did not take the file")))?;
        if refusal != 0 {
            let reason = ImageRefusal::from_raw(refusal)
                .map_or(c"the card has refused the image", ImageRefusal::sentence);
            return Err(extack.refuse(EINVAL, fmt!("{}", reason)));
        }
        slot.image = Some(file);
        Ok(())
    }

    /// Marks a unit as claimed in `generation` or not, and says if it was.
    fn mark(
        &self,
        generation: Generation,
        unit: u32,
        change: impl FnOnce(bool) -> Result<bool>,
    ) -> Result<bool> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(usize::try_from(unit)?).ok_or(EINVAL)?;
        if generation != self.card.generation() {
            return Err(EIO);
        }
        let was_claimed = slot.claimed == Some(generation);
        slot.claimed = change(was_claimed)?.then_some(generation);
        Ok(was_claimed)
    }
}

/// Dropping it wipes and frees the units, so their QPs must be gone.
struct ClaimedUnits {
    units: Arc<Units>,
    /// A bit for each.
    set: u32,
    /// The one in which they were claimed.
    generation: Generation,
}

impl ClaimedUnits {
    fn claim(&mut self, unit: u32) -> Result {
        let generation = self.units.ready.get();
        if generation != self.generation {
            (self.set, self.generation) = (0, generation);
        }
        // No cgroup counts units, so one context leaves half of them to the others.
        let is_full = self.set.count_ones() >= self.units.card.compute_units().div_ceil(2);
        let dev = self.units.card.device();
        let take = |was_claimed: bool| {
            if was_claimed || is_full {
                return Ok(was_claimed);
            }
            match self.units.card.command_in(generation, unit, &ClearUnit {}) {
                Err(CommandError::Refused(Status::InUse)) => {
                    Err(refuse!(dev, EBUSY, "scu {} is shared", unit))
                }
                outcome => Ok(outcome.map(|()| true)?),
            }
        };
        match self.units.mark(generation, unit, take)? {
            true => return Err(refuse!(dev, EBUSY, "scu {} is claimed", unit)),
            false if is_full => {
                return Err(refuse!(
                    dev,
                    ENOMEM,
                    "scu {} is one too many for the context",
                    unit
                ))
            }
            false => self.set |= 1 << unit,
        }
        Ok(())
    }

    /// Frees a unit that has been wiped.
    fn release(&mut self, unit: u32) {
        self.set &= !(1 << unit);
        // This fails only if the claim has ended with its generation.
        let _ = self.units.mark(self.generation, unit, |_| Ok(false));
    }
}

impl Drop for ClaimedUnits {
    fn drop(&mut self) {
        while self.set != 0 {
            let unit = self.set.trailing_zeros();
            self.units
                .card
                .destroy_in(self.generation, unit, &ClearUnit {});
            self.release(unit);
        }
    }
}

/// The units of one user context. The lock keeps one from changing hands during a command on it.
#[pin_data]
pub(crate) struct Claims {
    #[pin]
    held: Mutex<ClaimedUnits>,
}

impl Claims {
    pub(crate) fn new(units: &Arc<Units>) -> Result<Arc<Self>> {
        let held = ClaimedUnits {
            units: units.clone(),
            set: 0,
            generation: Generation::NONE,
        };
        Arc::pin_init(pin_init!(Self { held <- new_mutex!(held) }), GFP_KERNEL)
    }

    /// Runs `action`, provided that every unit in `set` is held.
    ///
    /// It must act on a QP that was on the card before this call, which a reset then ends too.
    pub(crate) fn with_claimed(&self, set: u32, action: impl FnOnce() -> Result) -> Result {
        let held = self.held.lock();
        let is_current = held.generation == held.units.card.generation();
        match set & !held.set {
            0 if is_current || set == 0 => action(),
            _ => Err(refuse!(
                held.units.card.device(),
                EACCES,
                "scus {:#x} are not all claimed",
                set
            )),
        }
    }

    /// Runs `action`, provided that no context holds a unit in `set`. The same condition applies.
    pub(crate) fn with_unclaimed(&self, set: u32, action: impl FnOnce() -> Result) -> Result {
        let held = self.held.lock();
        let (card, slots) = (&held.units.card, held.units.slots.lock());
        let generation = card.generation();
        // A unit with a QP would refuse the image that it is still to get.
        if held.units.ready.get() != generation {
            return Err(EIO);
        }
        let is_taken =
            |(unit, slot): (u32, &Slot)| set & (1 << unit) != 0 && slot.claimed == Some(generation);
        match (0..).zip(slots.iter()).any(is_taken) {
            true => Err(refuse!(
                card.device(),
                EBUSY,
                "one of scus {:#x} is claimed",
                set
            )),
            false => action(),
        }
    }

    pub(crate) fn serve(&self, request: UnitRequest) -> Result<UnitResponse> {
        let UnitRequest {
            unit,
            register,
            value,
            ..
        } = request;
        let mut held = self.held.lock();
        let (units, generation) = (held.units.clone(), held.generation);
        let card = &units.card;
        let operation = UnitOperation::from_raw(request.operation)
            .filter(|_| request.reserved == 0 && card.compute_units() != 0)
            .ok_or_else(|| {
                refuse!(
                    card.device(),
                    EOPNOTSUPP,
                    "operation {} on an SCU is not supported",
                    request.operation
                )
            })?;
        if unit >= card.compute_units() {
            return Err(refuse!(card.device(), ENXIO, "scu {} does not exist", unit));
        }
        let is_held = held.set & (1 << unit) != 0;
        let mut response = UnitResponse::default();
        match operation {
            UnitOperation::Query => {
                let now = units.ready.get();
                let holder = match units.mark(now, unit, Ok)? {
                    true if is_held && generation == now => Holder::Caller,
                    true => Holder::Other,
                    false => Holder::Nobody,
                };
                (response.holder, response.status) = (holder.raw(), units.status(unit)?);
            }
            UnitOperation::Claim => held.claim(unit)?,
            _ if !is_held => {
                return Err(refuse!(
                    card.device(),
                    EACCES,
                    "scu {} is not claimed",
                    unit
                ))
            }
            UnitOperation::Release => match card.command_in(generation, unit, &ClearUnit {}) {
                Ok(()) | Err(CommandError::Dead) => held.release(unit),
                Err(error) => return Err(error.into()),
            },
            UnitOperation::Read => {
                response.value = card
                    .command_in(generation, unit, &ReadUnit { register })?
                    .value
            }
            UnitOperation::Write => {
                let command = WriteUnit {
                    register,
                    reserved: 0,
                    value,
                };
                card.command_with_secret(generation, unit, &command)?;
            }
        }
        Ok(response)
    }
}
