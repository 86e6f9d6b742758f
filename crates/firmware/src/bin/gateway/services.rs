//! The gateway's parts. They do little but allocate as real ones would.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use core::hint::black_box;

use fastrand::Rng;

pub fn load_settings(random: &mut Rng) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for index in 0..400 {
        let key = format!("port{}.option{}", index / 12, index % 12);
        settings.insert(key, "x".repeat(random.usize(1..40)));
    }
    settings
}

pub fn load_routes(random: &mut Rng) -> BTreeMap<u32, Vec<u32>> {
    let mut routes = BTreeMap::new();
    for _ in 0..800 {
        let hops = vec![random.u32(..); random.usize(1..12)];
        routes.insert(random.u32(..), hops);
    }
    routes
}

/// Keeps the latest packets, in case they are asked for again.
#[derive(Default)]
pub struct Radio(VecDeque<Vec<u8>>);

impl Radio {
    pub fn receive(&mut self, random: &mut Rng) -> &[u8] {
        for _ in 0..30 {
            if self.0.len() == 48 {
                self.0.pop_front();
            }
            let mut packet = vec![0; random.usize(300..900)];
            packet.fill_with(|| {
                if random.u8(..6) == 0 {
                    b' '
                } else {
                    random.u8(b'a'..=b'z')
                }
            });
            self.0.push_back(packet);
        }
        &self.0[self.0.len() - 1]
    }
}

pub fn parse(packet: &[u8]) -> Vec<String> {
    let mut fields = Vec::new();
    for field in packet.split(|&byte| byte == b' ') {
        fields.push(String::from_utf8_lossy(field).into_owned());
    }
    fields
}

/// It holds blocks from several requests, as a leak does, but it has a limit.
#[derive(Default)]
pub struct Cache(VecDeque<String>);

impl Cache {
    pub fn remember(&mut self, fields: &[String]) {
        for pair in fields.chunks(2) {
            self.0.truncate(255);
            self.0.push_front(pair.join("="));
        }
    }
}

#[derive(Default)]
pub struct Telemetry {
    /// The leak: frames wait here for an acknowledgement that nothing handles.
    unacknowledged: Vec<Box<[u8]>>,
}

impl Telemetry {
    pub fn sample(&mut self, random: &mut Rng) {
        for _ in 0..12 {
            let frame = Self::encode(random);
            self.unacknowledged.push(black_box(frame));
        }
    }

    fn encode(random: &mut Rng) -> Box<[u8]> {
        let mut frame = vec![0; random.usize(60..120)];
        random.fill(&mut frame);
        frame.into_boxed_slice()
    }
}

pub fn read_archive(entries: usize, random: &mut Rng) -> VecDeque<Vec<u8>> {
    let mut download = VecDeque::with_capacity(entries);
    download.resize_with(entries, || vec![1; random.usize(100..240)]);
    black_box(download)
}

#[derive(Default)]
pub struct Sessions([Option<Box<[u8; 256]>>; 4]);

impl Sessions {
    /// The island: a block that lasts, made while the heap is full of ones that do not.
    pub fn issue_ticket(&mut self, random: &mut Rng) {
        let mut ticket = Box::new([0; 256]);
        random.fill(&mut *ticket);
        self.0.rotate_right(1);
        self.0[0] = Some(black_box(ticket));
    }
}
