// SPDX-License-Identifier: MIT
//! `scenicctl bind`, `unbind` and `restore`. None takes a card from a driver that is not ours.

mod driver;
mod unsafe_dma;

pub use self::driver::Driver;
use crate::card::{Card, Shell};
use crate::coyote::Layout;
use crate::host::Host;
use crate::identity::Identity;
use crate::interface::Interface;
use crate::lock::Lock;
use crate::mac::Mac;
use crate::pci::Address;
use crate::saved::{self, Saved};
use crate::{iommu, output, soft_roce, Result};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub layout: Option<Layout>,
    pub mac: Option<Mac>,
    pub soft_roce: bool,
    pub allow_unsafe_dma: bool,
}

pub fn bind(host: &Host, address: Address, mut options: Options, persist: bool) -> Result {
    let _lock = Lock::take(host)?;
    let card = &Card::find(host, address)?;
    let driver = Driver::choose(card, &Identity::of(card), &options)?;
    if driver.shell == Shell::Native && (persist || options.mac.is_some()) {
        return Err(format!(
            "{address} has the native interface, which is bound at each boot and has a MAC \
             address of its own"
        )
        .into());
    }
    if persist && options.mac.is_none() {
        let earlier = Saved::read(host, address)
            .map_err(|error| format!("{error}; correct that file, or give --mac to replace it"))?;
        options.mac = earlier.map(|earlier| earlier.mac);
    }
    driver.attach(host, card)?;
    if persist && options.mac.is_none() {
        // Keeping the present one spares an interface that is in use.
        let present = Interface::settled(host, card)?.mac();
        let present = present.filter(|mac| mac.is_locally_administered());
        options.mac = Some(present.map_or_else(Mac::random, Ok)?);
    }
    configure(host, card, driver.shell, &options)?;
    match options.mac {
        Some(mac) if persist => save(host, card, &driver, mac),
        _ => Ok(()),
    }
}

/// Gives the interface its address and Soft-RoCE. If that fails, Ethernet is still of use.
fn configure(host: &Host, card: &Card, shell: Shell, options: &Options) -> Result {
    if options.mac.is_none() && !options.soft_roce {
        return Ok(());
    }
    let address = card.pci.address;
    let lacks = |what: &str, error| format!("{address} is bound, but lacks {what}: {error}");
    let interface = &Interface::settled(host, card)?;
    let mut wants_soft_roce = options.soft_roce;
    if let Some(mac) = options.mac.filter(|&mac| interface.mac() != Some(mac)) {
        // Soft-RoCE derives its GUID and first GID from the address, and follows no change.
        let change = soft_roce::remove(interface).and_then(|had| {
            wants_soft_roce |= had;
            interface.set_mac(mac)
        });
        change.map_err(|error| lacks("its MAC address", error))?;
    }
    if wants_soft_roce {
        let device = soft_roce::add(interface).map_err(|error| lacks("Soft-RoCE", error))?;
        let (netdev, caveat) = (&interface.name, soft_roce::caveat(shell));
        output::print(&format!(
            "{device} is the kernel's Soft-RoCE on {netdev}.\n{caveat}\n"
        ))?;
    }
    Ok(())
}

/// Saves the binding as it now is, which includes Soft-RoCE from an earlier command.
fn save(host: &Host, card: &Card, driver: &Driver, mac: Mac) -> Result {
    let address = card.pci.address;
    let saved = Saved {
        shell: driver.shell,
        layout: driver.layout,
        mac,
        soft_roce: card.soft_roce(host).is_some(),
        allow_unsafe_dma: driver.allow_unsafe_dma,
    };
    saved.write(host, address)?;
    let is_allowed = saved.allow_unsafe_dma || unsafe_dma::is_allowed(host);
    if saved.shell == Shell::Coyote && !is_allowed && !iommu::translates(&card.pci) {
        eprintln!(
            "scenicctl: at boot the driver will refuse the card, unless the IOMMU is on by then \
             or you add --allow-unsafe-dma"
        );
    }
    if !saved::has_rule(host) {
        eprintln!(
            "scenicctl: the udev rule {} is not installed, so nothing will bind the card at boot",
            saved::RULE
        );
    }
    let file = saved::file(host, address);
    output::print(&format!(
        "The binding is saved in {}, with the MAC address {mac}.\n",
        file.path().display()
    ))
}

fn saved_binding(host: &Host, address: Address) -> Result<Saved> {
    let none = || format!("{address} has no saved binding; 'scenicctl bind --persist' saves one");
    Ok(Saved::read(host, address)?.ok_or_else(none)?)
}

/// Binds a card as its file says, if it still holds the design that the file names.
pub fn restore(host: &Host, address: Address) -> Result {
    let _lock = Lock::take(host)?;
    let saved = saved_binding(host, address)?;
    let card = &Card::find(host, address)?;
    let identity = Identity::of(card);
    if let Some(mismatch) = identity.mismatch(saved.shell) {
        return Err(format!("{address} {mismatch}").into());
    }
    let options = saved.options();
    Driver::choose(card, &identity, &options)?.attach(host, card)?;
    configure(host, card, saved.shell, &options)
}

/// For udev, as the interface appears. `restore` is then waiting for udev, and has the lock.
pub fn restore_mac(host: &Host, address: Address) -> Result {
    let saved = saved_binding(host, address)?;
    let card = &Card::find(host, address)?;
    if card.shell != saved.shell {
        return Err(format!("{address} is not bound as {}", saved.shell.title()).into());
    }
    Interface::of(host, card)?.set_mac(saved.mac)
}

pub fn unbind(host: &Host, address: Address, forget: bool) -> Result {
    let _lock = Lock::take(host)?;
    let forgotten = forget && saved::forget(host, address)?;
    let card = match Card::find(host, address) {
        Ok(card) if card.is_ours() || card.pci.driver().is_none() => card,
        // A file outlasts its card, and must be removable without it.
        _ if forgotten => return Ok(()),
        Ok(card) => {
            let other = card.pci.driver().unwrap_or_default();
            return Err(format!("{other} has {address}, and is not our driver").into());
        }
        Err(error) => return Err(error),
    };
    detach(host, &card)?;
    if saved::file(host, address).exists() {
        eprintln!("scenicctl: {address} will be bound again at boot; --forget prevents that");
    }
    Ok(())
}

/// Undoes all that a bind does. The caller has the lock.
pub fn detach(host: &Host, card: &Card) -> Result {
    let pci = &card.pci;
    if card.is_ours() {
        // A new bind may want its name at once. If this fails, the kernel removes it a little later.
        let _ = Interface::of(host, card).and_then(|interface| soft_roce::remove(&interface));
        let unbind = pci.dir.at("driver/unbind");
        unbind.write(&pci.address.to_string())?;
    }
    // The next bitstream may need another driver.
    if pci
        .driver_override()
        .is_some_and(|name| Driver::is_ours(&name))
    {
        pci.set_driver_override(None)?;
    }
    Ok(())
}
