// SPDX-License-Identifier: MIT
//! A MAC address that an interface can have.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::Result;

const MULTICAST: u8 = 1 << 0;
const LOCAL: u8 = 1 << 1;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Mac([u8; 6]);

impl Mac {
    /// A locally administered one.
    pub fn random() -> Result<Self> {
        let mut octets = [0; 6];
        getrandom::fill(&mut octets)
            .map_err(|error| format!("cannot choose a MAC address: {error}"))?;
        octets[0] = (octets[0] & !MULTICAST) | LOCAL;
        Ok(Self(octets))
    }

    pub fn is_locally_administered(self) -> bool {
        self.0[0] & LOCAL != 0
    }
}

impl FromStr for Mac {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let octet = |digits: &str| {
            let is_pair = digits.len() == 2 && !digits.starts_with('+');
            u8::from_str_radix(digits, 16).ok().filter(|_| is_pair)
        };
        let octets: Option<Vec<_>> = text.split([':', '-']).map(octet).collect();
        match octets.and_then(|octets| <[u8; 6]>::try_from(octets).ok()) {
            None => Err("it is not a MAC address, such as 02:00:00:00:00:01"),
            Some([0, 0, 0, 0, 0, 0]) => Err("an interface cannot have the address zero"),
            Some([first, ..]) if first & MULTICAST != 0 => {
                Err("it is a multicast address, since its first octet is odd")
            }
            Some(octets) => Ok(Self(octets)),
        }
    }
}

impl TryFrom<String> for Mac {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
            .map_err(|why| format!("cannot use {text:?}: {why}"))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_address_is_valid_and_local() {
        for _ in 0..100 {
            let mac = Mac::random().unwrap();
            assert_eq!(mac.to_string().parse(), Ok(mac));
            assert!(mac.is_locally_administered());
        }
    }
}
