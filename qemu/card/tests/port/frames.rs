// SPDX-License-Identifier: MIT

//! Frames with right lengths and checksums, from a library that shares nothing with the model.

use std::net::{IpAddr, SocketAddr};

use etherparse::{
    IpHeaders, IpNumber, Ipv4Header, Ipv6Header, PacketBuilder, PacketBuilderStep, TcpHeader,
    TcpOptionElement,
};

pub const OWN: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const PEER: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// One direction of a connection, at one point of its stream.
#[derive(Clone)]
pub struct Flow {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub id: u16,
    pub hop_limit: u8,
    pub label: u32,
    pub tcp: TcpHeader,
}

impl Flow {
    /// Sequence number and id start just short of their wraps.
    pub fn new(source: &str, destination: &str) -> Self {
        let [source, destination]: [SocketAddr; 2] =
            [source, destination].map(|end| end.parse().unwrap());
        let mut tcp = TcpHeader::new(source.port(), destination.port(), u32::MAX - 2000, 512);
        tcp.ack = true;
        tcp.set_options(&[TcpOptionElement::Timestamp(1, 2)])
            .unwrap();
        Self {
            source: source.ip(),
            destination: destination.ip(),
            id: u16::MAX - 1,
            hop_limit: 64,
            label: 0,
            tcp,
        }
    }

    pub fn v4() -> Self {
        Self::new("192.0.2.2:40000", "192.0.2.1:5201")
    }

    pub fn v6() -> Self {
        Self::new("[2001:db8::2]:40000", "[2001:db8::1]:5201")
    }

    pub fn transport_start(&self) -> usize {
        14 + if self.source.is_ipv4() { 20 } else { 40 }
    }

    pub fn header_length(&self) -> usize {
        self.transport_start() + self.tcp.header_len()
    }

    fn ip(&self) -> PacketBuilderStep<IpHeaders> {
        let ip = match (self.source, self.destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                let (source, destination) = (source.octets(), destination.octets());
                let mut header =
                    Ipv4Header::new(0, self.hop_limit, IpNumber::TCP, source, destination).unwrap();
                header.identification = self.id;
                IpHeaders::Ipv4(header, Default::default())
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                let header = Ipv6Header {
                    source: source.octets(),
                    destination: destination.octets(),
                    hop_limit: self.hop_limit,
                    flow_label: self.label.try_into().unwrap(),
                    ..Default::default()
                };
                IpHeaders::Ipv6(header, Default::default())
            }
            _ => panic!("mixed versions"),
        };
        PacketBuilder::ethernet2(PEER, OWN).ip(ip)
    }

    /// The TCP segment with `payload` at this point.
    pub fn segment(&self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        self.ip()
            .tcp_header(self.tcp.clone())
            .write(&mut frame, payload)
            .unwrap();
        frame
    }

    /// The same, and moves on past it.
    pub fn send(&mut self, payload: &[u8]) -> Vec<u8> {
        let frame = self.segment(payload);
        self.id = self.id.wrapping_add(1);
        self.tcp.sequence_number = self.tcp.sequence_number.wrapping_add(payload.len() as u32);
        frame
    }

    pub fn datagram(&self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        let udp = self
            .ip()
            .udp(self.tcp.source_port, self.tcp.destination_port);
        udp.write(&mut frame, payload).unwrap();
        frame
    }
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// A frame of `len` bytes and of a type that is set aside for experiments.
pub fn plain(destination: [u8; 6], len: usize) -> Vec<u8> {
    [&destination[..], &PEER, &[0x88, 0xb5], &noise(len - 14)].concat()
}

pub fn tagged(frame: &[u8], tci: u16) -> Vec<u8> {
    [
        &frame[..12],
        &[0x81, 0x00],
        &tci.to_be_bytes(),
        &frame[12..],
    ]
    .concat()
}

/// The packet of `frame`, inside an IPv4 packet with this id.
pub fn tunnelled(frame: &[u8], id: u16) -> Vec<u8> {
    let (packet, ends) = (&frame[14..], ([198, 51, 100, 2], [198, 51, 100, 1]));
    let protocol = if packet[0] >> 4 == 4 {
        IpNumber::IPV4
    } else {
        IpNumber::IPV6
    };
    let mut outer = Ipv4Header::new(packet.len() as u16, 64, protocol, ends.0, ends.1).unwrap();
    outer.identification = id;
    outer.header_checksum = outer.calc_header_checksum();
    [&frame[..12], &[0x08, 0x00], &outer.to_bytes(), packet].concat()
}

pub fn padded(mut frame: Vec<u8>) -> Vec<u8> {
    frame.resize(frame.len().max(60), 0);
    frame
}

/// The ones' complement sum of `bytes`, in wire order.
pub fn sum(bytes: &[u8]) -> [u8; 2] {
    let words = etherparse::checksum::Sum16BitWords::new().add_slice(bytes);
    (!words.ones_complement()).to_ne_bytes()
}
