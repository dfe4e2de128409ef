// SPDX-License-Identifier: MIT
//! The command line.

use std::path::PathBuf;
use std::str::FromStr;

use lexopt::prelude::*;
use log::LevelFilter;
use scenic_card::Profile;

use crate::wire::Fraction;

pub const HELP: &str = "\
Serves models of the scenic card to QEMU's vfio-user-pci device.

Usage: scenic-model --card SOCKET[,SETTING...] [--card ...] [OPTIONS]

  --card SOCKET     Add a card that listens at SOCKET. Cards are numbered from 0.
      mac=MAC       Its address. Default: 02:5c:e1:00:00:01, then :02 and so on.
      profile=NAME  full, or core for a card with no optional part. Default: full.
      kind=KIND     model, or rtl for a simulation of the RTL, which has the core
                    profile. Default: model.
      coyote=LAYOUT Make it an Alveo with the Coyote shell, whose registers are
                    in the layout fork or upstream. It has no address.
      opennic=BYTES Make it an Alveo with the OpenNIC shell, whose largest frame
                    is 1518 or 9600. It has no address.
      function-of=N Make it the second function and port of OpenNIC card N.
      wire=WIRE     What its port is plugged into:
                      card:N        card N of this process
                      stream:PATH   QEMU's -netdev stream, which connects to PATH
                      tap:NAME      a TAP device
                      none          nothing
                    Default: the switch if there is one, or each other if there
                    are just two cards, or else none.
  --rtl NAME=VALUE  Change a setting of the last card's simulation, such as
                    waves=FILE.fst or random=SEED. rtl-development.rst has all.
  --switch FILE     Run the switches of this topology. Its first hosts are the
                    cards that have no wire.
  --join WIRE       Make stream:PATH or tap:NAME the topology's next host.
  --pcap FILE       Capture the frames of all wires.
  --loss FRACTION   Lose this share of all frames, from 0 to 1. Default: 0.
  --seed N          Seed for the choice of paths, marks and faults. Default: 1.
  --log LEVEL       off, error, warn, info, debug or trace. Default: info.
  --control SOCKET  Take commands at SOCKET, one a line. Send it `help`.
  --trap-doorbells  Have QEMU trap doorbells, which is slow but lets them be counted.
  --batch-streams   Serve streams of TCP in batches, which suits guests without KVM.
  -h, --help        Print this text.
  -V, --version     Print the version.

It prints `ready` once all sockets listen, and runs until SIGTERM or SIGINT.

QEMU must share the guest's memory with it:

  qemu-system-x86_64 -M q35,memory-backend=ram \\
    -object memory-backend-memfd,id=ram,size=1G,share=on \\
    -device pcie-root-port,id=port,chassis=1 \\
    -device '{\"driver\":\"vfio-user-pci\",\"bus\":\"port\",
              \"socket\":{\"type\":\"unix\",\"path\":\"SOCKET\"}}' ...";

/// A default address ends in the card's number plus one, which must fit a byte.
const MAX_CARDS: usize = u8::MAX as usize;
const DEFAULT_SEED: u64 = 1;

/// A wire that leaves the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackendOption {
    Stream(PathBuf),
    Tap(String),
}

impl FromStr for BackendOption {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("stream", path)) => Ok(Self::Stream(path.into())),
            Some(("tap", name)) => Ok(Self::Tap(name.into())),
            _ => Err("it is neither stream:PATH nor tap:NAME"),
        }
    }
}

/// What a card's port is plugged into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WireOption {
    None,
    Card(usize),
    NetBackend(BackendOption),
}

impl FromStr for WireOption {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wire = match text.split_once(':') {
            None if text == "none" => Some(Self::None),
            Some(("card", number)) => number.parse().ok().map(Self::Card),
            _ => text.parse().ok().map(Self::NetBackend),
        };
        wire.ok_or_else(|| format!("`{text}` is not card:N, stream:PATH, tap:NAME or none"))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum CardKind {
    /// With its factory address.
    Native([u8; 6], Profile),
    Rtl([u8; 6], scenic_rtl::Options),
    Coyote(scenic_shell::Bitstream),
    OpenNic(scenic_opennic::Bitstream),
    /// The second function and port of this OpenNIC card.
    FunctionOf(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub struct CardOptions {
    pub socket: PathBuf,
    pub kind: CardKind,
    /// `None` stands for the switch, if there is one.
    pub wire: Option<WireOption>,
}

impl CardOptions {
    fn parse(text: &str, number: usize) -> Result<Self, String> {
        if number >= MAX_CARDS {
            return Err(format!("one process serves at most {MAX_CARDS} cards"));
        }
        let mut parts = text.split(',');
        let socket = parts.next().filter(|socket| !socket.is_empty());
        let socket = socket.ok_or("--card needs the path of a socket")?.into();
        let (mut mac, mut shells, mut wire) = (None, Vec::new(), None);
        let (mut profile, mut is_rtl) = (None, false);
        for part in parts {
            match part.split_once('=') {
                Some(("profile", "full")) => profile = Some(Profile::Full),
                Some(("profile", "core")) => profile = Some(Profile::Core),
                Some(("profile", _)) => return Err("the profiles are full and core".into()),
                Some(("kind", kind @ ("model" | "rtl"))) => is_rtl = kind == "rtl",
                Some(("kind", _)) => return Err("the kinds are model and rtl".into()),
                Some(("mac", text)) => mac = Some(parse_mac(text)?),
                Some(("coyote", layout)) => {
                    shells.push(CardKind::Coyote(scenic_shell::Bitstream {
                        layout: layout.parse()?,
                        ..Default::default()
                    }))
                }
                Some(("opennic", bytes)) => {
                    shells.push(CardKind::OpenNic(scenic_opennic::Bitstream {
                        max_frame: bytes.parse()?,
                        two_ports: false,
                    }))
                }
                Some(("function-of", card)) => {
                    let card = card
                        .parse()
                        .map_err(|_| format!("`{card}` is no card's number"));
                    shells.push(CardKind::FunctionOf(card?));
                }
                Some(("wire", text)) => wire = Some(text.parse()?),
                _ => {
                    return Err(format!(
                        "`{part}` is not mac=MAC, coyote=LAYOUT, opennic=BYTES, function-of=N, \
                         profile=NAME, kind=KIND or wire=WIRE"
                    ))
                }
            }
        }
        if shells.len() > 1 {
            return Err("a card takes only one of coyote=, opennic= and function-of=".into());
        }
        let address = mac.unwrap_or([0x02, 0x5c, 0xe1, 0, 0, number as u8 + 1]);
        let kind = match (shells.pop(), profile) {
            (None, Some(Profile::Full)) if is_rtl => {
                return Err("the RTL has only the core profile".into())
            }
            (None, _) if is_rtl => CardKind::Rtl(address, Default::default()),
            (None, _) => CardKind::Native(address, profile.unwrap_or_default()),
            _ if profile.is_some() || is_rtl => {
                return Err("only the native card takes profile= and kind=rtl".into())
            }
            _ if mac.is_some() => {
                return Err("a shell has no factory address, so it takes no mac=".into())
            }
            (Some(shell), _) => shell,
        };
        Ok(Self { socket, kind, wire })
    }
}

#[derive(Debug)]
pub struct Options {
    pub cards: Vec<CardOptions>,
    pub switch: Option<PathBuf>,
    pub joined: Vec<BackendOption>,
    pub pcap: Option<PathBuf>,
    pub loss: Fraction,
    pub seed: u64,
    pub log: LevelFilter,
    pub control: Option<PathBuf>,
    pub trap_doorbells: bool,
    pub batch_streams: bool,
}

/// What the command line asks for.
#[derive(Debug)]
pub enum Request {
    Serve(Options),
    Help,
    Version,
}

impl Request {
    pub fn parse(mut parser: lexopt::Parser) -> Result<Self, lexopt::Error> {
        let mut options = Options {
            cards: Vec::new(),
            switch: None,
            joined: Vec::new(),
            pcap: None,
            loss: Fraction::default(),
            seed: DEFAULT_SEED,
            log: LevelFilter::Info,
            control: None,
            trap_doorbells: false,
            batch_streams: false,
        };
        while let Some(argument) = parser.next()? {
            match argument {
                Long("card") => {
                    let text = parser.value()?.string()?;
                    let card = CardOptions::parse(&text, options.cards.len())?;
                    if let CardKind::FunctionOf(first) = card.kind {
                        add_port(&mut options.cards, first)?;
                    }
                    options.cards.push(card);
                }
                Long("rtl") => match options.cards.last_mut().map(|card| &mut card.kind) {
                    Some(CardKind::Rtl(_, rtl)) => rtl.set(&parser.value()?.string()?)?,
                    _ => return Err("--rtl must follow a --card with kind=rtl".into()),
                },
                Long("switch") => options.switch = Some(parser.value()?.into()),
                Long("join") => options.joined.push(parser.value()?.parse()?),
                Long("pcap") => options.pcap = Some(parser.value()?.into()),
                Long("loss") => options.loss = parser.value()?.parse()?,
                Long("seed") => options.seed = parser.value()?.parse()?,
                Long("log") => options.log = parser.value()?.parse_with(parse_level)?,
                Long("control") => options.control = Some(parser.value()?.into()),
                Long("trap-doorbells") => options.trap_doorbells = true,
                Long("batch-streams") => options.batch_streams = true,
                Short('h') | Long("help") => return Ok(Self::Help),
                Short('V') | Long("version") => return Ok(Self::Version),
                _ => return Err(argument.unexpected()),
            }
        }
        if options.cards.is_empty() {
            return Err("there must be at least one --card".into());
        }
        if options.switch.is_none() && !options.joined.is_empty() {
            return Err("--join needs a --switch".into());
        }
        let is_rtl = |card: &CardOptions| matches!(card.kind, CardKind::Rtl(..));
        if options.switch.is_some() && options.cards.iter().any(is_rtl) {
            return Err("a switch runs in real time, so it cannot serve the RTL".into());
        }
        join_cards(&mut options.cards, options.switch.is_some())?;
        Ok(Self::Serve(options))
    }
}

fn add_port(cards: &mut [CardOptions], number: usize) -> Result<(), String> {
    match cards.get_mut(number).map(|card| &mut card.kind) {
        Some(CardKind::OpenNic(bitstream)) if !bitstream.two_ports => bitstream.two_ports = true,
        _ => {
            return Err(format!(
                "card {number} is no earlier OpenNIC card with one port"
            ))
        }
    }
    Ok(())
}

/// Plugs in the far end of each cable between cards, which only one of them has to name.
fn join_cards(cards: &mut [CardOptions], has_switch: bool) -> Result<(), String> {
    if !has_switch && cards.len() == 2 && cards.iter().all(|card| card.wire.is_none()) {
        cards[0].wire = Some(WireOption::Card(1));
    }
    for near in 0..cards.len() {
        let Some(WireOption::Card(far)) = cards[near].wire else {
            continue;
        };
        let problem = |what| Err(format!("card {near} is wired to card {far}, which {what}"));
        let back = WireOption::Card(near);
        let Some(card) = cards.get_mut(far) else {
            return problem("does not exist");
        };
        if far == near {
            return problem("is itself");
        }
        if *card.wire.get_or_insert(back.clone()) != back {
            return problem("has another wire");
        }
    }
    Ok(())
}

fn parse_level(text: &str) -> Result<LevelFilter, &'static str> {
    text.parse()
        .map_err(|_| "the levels are off, error, warn, info, debug and trace")
}

fn parse_mac(text: &str) -> Result<[u8; 6], String> {
    let octet = |digits: &str| {
        let is_octet = digits.len() == 2 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        u8::from_str_radix(digits, 16).ok().filter(|_| is_octet)
    };
    let octets: Option<Vec<u8>> = text.split(':').map(octet).collect();
    let mac: [u8; 6] = octets
        .and_then(|octets| octets.try_into().ok())
        .ok_or_else(|| format!("`{text}` is not an address such as 02:5c:e1:00:00:01"))?;
    if mac[0] & 1 != 0 || mac == [0; 6] {
        return Err(format!("`{text}` is not a unicast address"));
    }
    Ok(mac)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        match Request::parse(lexopt::Parser::from_args(line.split_whitespace())) {
            Ok(Request::Serve(options)) => Ok(options),
            Ok(other) => panic!("{other:?}"),
            Err(error) => Err(error.to_string()),
        }
    }

    fn wires(line: &str) -> Vec<Option<WireOption>> {
        let cards = parse(line).unwrap().cards;
        cards.into_iter().map(|card| card.wire).collect()
    }

    #[test]
    fn cables_get_both_their_ends() {
        let card = |number| Some(WireOption::Card(number));
        assert_eq!(wires("--card a --card b"), [card(1), card(0)]);
        assert_eq!(
            wires("--card a --card b --card c,wire=card:0"),
            [card(2), None, card(0)]
        );
        let tap = Some(WireOption::NetBackend(BackendOption::Tap("t".into())));
        assert_eq!(wires("--card a,wire=tap:t --card b"), [tap, None]);
        assert_eq!(wires("--card a --card b --switch s"), [None, None]);
    }

    #[test]
    fn cards_get_distinct_addresses_unless_given_one() {
        let cards = parse("--card a,mac=52:54:00:AB:cd:ef --card b")
            .unwrap()
            .cards;
        assert_eq!(
            cards[0].kind,
            CardKind::Native([0x52, 0x54, 0, 0xab, 0xcd, 0xef], Profile::Full)
        );
        assert_eq!(
            cards[1].kind,
            CardKind::Native([0x02, 0x5c, 0xe1, 0, 0, 2], Profile::Full)
        );
    }

    #[test]
    fn a_setting_of_the_rtl_goes_whole_to_the_last_card() {
        let line = "--card a,kind=rtl --card b,kind=rtl --rtl waves=x,y.fst";
        let waves = parse(line)
            .unwrap()
            .cards
            .into_iter()
            .map(|card| match card.kind {
                CardKind::Rtl(_, options) => options.waves,
                other => panic!("{other:?}"),
            });
        assert_eq!(waves.collect::<Vec<_>>(), [None, Some("x,y.fst".into())]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (line, complaint) in [
            ("", "at least one --card"),
            ("--card ,mac=02:00:00:00:00:01", "path of a socket"),
            (
                "--card a,speed=1",
                "is not mac=MAC, coyote=LAYOUT, opennic=",
            ),
            ("--card a,profile=small", "full and core"),
            ("--card a,profile=core,coyote=fork", "only the native card"),
            ("--card a,kind=asic", "model and rtl"),
            ("--card a,kind=rtl,profile=full", "only the core profile"),
            ("--card a,kind=rtl,opennic=1518", "only the native card"),
            (
                "--card a --rtl seed=1",
                "must follow a --card with kind=rtl",
            ),
            (
                "--card a,kind=rtl --rtl speed=1",
                "none of the RTL's settings",
            ),
            ("--card a,kind=rtl --switch s", "cannot serve the RTL"),
            ("--card a,opennic=1500", "1518 or 9600"),
            ("--card a,opennic=1518,coyote=fork", "only one of"),
            ("--card a,function-of=0", "no earlier OpenNIC"),
            ("--card a --card b,function-of=0", "no earlier OpenNIC"),
            (
                "--card a,opennic=1518 --card b,function-of=0 --card c,function-of=0",
                "with one port",
            ),
            ("--card a,coyote=b", "fork and upstream"),
            (
                "--card a,coyote=fork,mac=02:00:00:00:00:01",
                "takes no mac=",
            ),
            ("--card a,mac=02:00:00:00:01", "not an address"),
            ("--card a,mac=02:00:00:00:00:+1", "not an address"),
            ("--card a,mac=01:00:5e:00:00:01", "not a unicast"),
            ("--card a,wire=tap:", "is not card:N"),
            ("--card a,wire=card:0", "is itself"),
            ("--card a,wire=card:7", "does not exist"),
            (
                "--card a,wire=card:1 --card b,wire=none",
                "has another wire",
            ),
            ("--card a --join tap:t", "needs a --switch"),
            ("--card a --switch s --join card:0", "neither stream:PATH"),
            ("--card a --loss 1.5", "from 0 to 1"),
            ("--card a --loss NaN", "from 0 to 1"),
            ("--card a --log loud", "the levels are"),
            ("--card a --fast", "--fast"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(complaint), "{line}: {error}");
        }
    }
}
