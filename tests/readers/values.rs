//! Random values for single fields, which favour those that a reader acts on or could trip over.

use base64::prelude::*;
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use serde_json::Value;
use testbed::Dice;

/// Each code that the proxy tells apart, and some that it does not. UNSUPPORTED_VERSION changes a
/// layout, and has a test of its own.
const ERRORS: [i16; 20] = [
    -1, 3, 5, 6, 7, 17, 29, 30, 31, 45, 47, 48, 49, 51, 53, 55, 82, 90, 100, 999,
];

/// What one message may still take, so that its head stays within what the proxy reads.
pub struct Room {
    bytes: usize,
    entries: usize,
}

impl Room {
    /// Most messages are small, since each is read again for every byte of it.
    pub fn new(dice: &mut Dice) -> Self {
        Self {
            bytes: if dice.percent(2) { 40_000 } else { 600 },
            entries: if dice.percent(3) { 140 } else { 24 },
        }
    }

    /// A compact length is one more than the length, so its varint widens at 127 and 16,383.
    fn bytes(&mut self, dice: &mut Dice) -> usize {
        let wanted = match dice.within(0..10) {
            0 => 0,
            1 => dice.pick(&[126, 127, 128]),
            2 => dice.pick(&[16_382, 16_383, 16_384, 32_767]),
            _ => dice.within(1..20) as usize,
        };
        spend(&mut self.bytes, wanted)
    }

    pub fn entries(&mut self, dice: &mut Dice) -> usize {
        let wanted = dice.pick(&[0, 1, 1, 1, 1, 2, 2, 3, 126, 127]);
        spend(&mut self.entries, wanted)
    }
}

fn spend(left: &mut usize, wanted: usize) -> usize {
    let given = if wanted <= *left {
        wanted
    } else {
        1.min(*left)
    };
    *left -= given;
    given
}

pub fn primitive(name: &str, kind: &str, dice: &mut Dice, room: &mut Room) -> Value {
    match (name, kind) {
        (_, "int16") if name.ends_with("ErrorCode") => {
            let error = dice.pick(&ERRORS);
            dice.pick(&[0, error]).into()
        }
        ("Acks", _) => dice.pick(&[-1, -1, 1, 0]).into(),
        ("IsolationLevel", _) => dice.pick(&[0, 1]).into(),
        ("KeyType", _) => dice.pick(&[0, 1, 1, 2]).into(),
        ("ApiKey", _) => dice
            .pick(&[0, 1, 1, 2, 3, 17, 18, 22, 71, 79, 10_000])
            .into(),
        ("MinVersion" | "MaxVersion", _) => dice.within(0..22).into(),
        ("Port", _) => dice.pick(&[-1, 0, 9092, 9093, 65_535, 65_536]).into(),
        ("Mechanism", _) => {
            let known = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
            let (known, other) = (dice.pick(&known), dice.pick(&["GSSAPI", "plain", ""]));
            dice.pick(&[known, known, other]).into()
        }
        (_, "bool") => dice.percent(50).into(),
        (_, "int8") => number(dice, 8).into(),
        (_, "int16") => number(dice, 16).into(),
        (_, "int32") => number(dice, 32).into(),
        (_, "int64") => number(dice, 64).into(),
        (_, "uuid") => (BASE64_URL_SAFE_NO_PAD.encode(dice.wide().to_be_bytes())).into(),
        (_, "string") => text(dice, room).into(),
        (_, "bytes") => bytes(dice, room).into(),
        (_, "records") => BASE64_STANDARD.encode(records(dice, room)).into(),
        _ => panic!("{name} is of a new type, {kind}"),
    }
}

fn number(dice: &mut Dice, bits: u32) -> i64 {
    let (any, largest) = (dice.bits() as i64 >> (64 - bits), i64::MAX >> (64 - bits));
    let (positive, small) = (any & largest, any & 7);
    dice.pick(&[-1, 0, small, small, positive, positive, largest, any])
}

pub fn text(dice: &mut Dice, room: &mut Room) -> String {
    let len = room.bytes(dice);
    let odd = dice.pick(&["", "", "é", "订单", "🦀", "\0\t\n"]);
    let odd = if odd.len() <= len { odd } else { "" };
    let drawn = (len - odd.len()).min(20);
    dice.text("abcxyz019.-", drawn) + &"-".repeat(len - odd.len() - drawn) + odd
}

/// In base64.
pub fn bytes(dice: &mut Dice, room: &mut Room) -> String {
    let len = room.bytes(dice);
    BASE64_STANDARD.encode(noise(dice, len))
}

fn noise(dice: &mut Dice, len: usize) -> Vec<u8> {
    (0..len).map(|_| dice.bits() as u8).collect()
}

fn records(dice: &mut Dice, room: &mut Room) -> Vec<u8> {
    let len = room.bytes(dice);
    let mut value = noise(dice, len);
    if dice.percent(20) {
        // As the formats before batches: another magic byte, and anything where the flags would be.
        if let Some(magic) = value.get_mut(16) {
            *magic %= 2;
        }
        return value;
    }
    let record = Record {
        transactional: dice.percent(75),
        control: dice.percent(10),
        delete_horizon: false,
        partition_leader_epoch: number(dice, 32) as i32,
        producer_id: number(dice, 64),
        producer_epoch: number(dice, 16) as i16,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: dice.within(0..1 << 30) as i32,
        timestamp: dice.within(0..1 << 40) as i64,
        key: None,
        value: Some(value.into()),
        headers: Default::default(),
    };
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut batch = Vec::new();
    RecordBatchEncoder::encode(&mut batch, [&record], &options).unwrap();
    batch
}
