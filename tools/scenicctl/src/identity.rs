// SPDX-License-Identifier: MIT
//! Which design a card holds. Finding out writes nothing to it.

use crate::card::{Card, Shell};
use crate::probe::{Obstacle, Problem, Reading};

pub struct Identity {
    pub shell: Shell,
    /// The design that has BARs of these sizes. Its driver identifies a card before any write, so
    /// this is enough to choose the driver for a card that cannot be read from here.
    pub candidate: Shell,
    /// Why a card that was read is of no use.
    pub problem: Option<Problem>,
    /// Why it was not read.
    pub unread: Option<String>,
}

impl Identity {
    pub fn of(card: &Card) -> Self {
        let mut identity = Self {
            shell: card.shell,
            candidate: card.shell,
            problem: None,
            unread: None,
        };
        if card.shell != Shell::Unknown {
            return identity;
        }
        if let Some(driver) = card.pci.driver() {
            identity.unread = Some(format!("{driver} has it"));
            return identity;
        }
        identity.candidate = Reading::candidate(&card.pci);
        match Reading::of(&card.pci) {
            Ok(reading) => (identity.shell, identity.problem) = (reading.design, reading.problem),
            Err(Obstacle::Off(problem)) => identity.unread = Some(problem.message),
            Err(Obstacle::Host(error)) => identity.unread = Some(error.to_string()),
        }
        identity
    }

    /// How the card differs from what a saved binding expects, as far as can be seen from here.
    pub fn mismatch(&self, saved: Shell) -> Option<String> {
        let found = match (&self.unread, self.candidate) {
            (None, _) => self.shell,
            // Another driver has the card.
            (Some(_), Shell::Unknown) => return None,
            (Some(_), candidate) => candidate,
        };
        let cause = self.problem.as_ref().filter(|_| found == Shell::Unknown);
        let cause = cause.map_or(String::new(), |cause| format!(" ({})", cause.message));
        let (found_title, saved_title) = (found.title(), saved.title());
        (found != saved).then(|| {
            format!("holds {found_title}{cause}, but its saved binding is for {saved_title}")
        })
    }
}
