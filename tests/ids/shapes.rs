//! The ways that programs make up an id.

use testbed::Dice;

const HEX: &str = "0123456789abcdef";
const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE_32: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const BASE_32_HEX: &str = "0123456789abcdefghijklmnopqrstuv";
const CROCKFORD: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const BASE_36: &str = "0123456789abcdefghijklmnopqrstuvwxyz";
const BASE_58: &str = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const BASE_62: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE_64: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const BASE_64_URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const FIREBASE: &str = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
const KUBERNETES: &str = "bcdfghjklmnpqrstvwxz2456789";

/// A name, the least percentage that must be caught, and how to draw one.
pub type Shape = (&'static str, f64, fn(&mut Dice) -> String);

#[rustfmt::skip]
pub const SHAPES: &[Shape] = &[
    ("UUID", 100.0, |d| uuid(d, "-")),
    ("UUID, capitals", 100.0, |d| uuid(d, "-").to_uppercase()),
    ("UUID, underscores", 100.0, |d| uuid(d, "_")),
    ("UUID, dots, colons or spaces", 100.0, |d| { let joint = d.pick(&[".", ":", " "]); uuid(d, joint) }),
    ("UUID, no joints", 99.5, |d| uuid(d, "")),
    ("UUID, no joints, capitals", 99.5, |d| uuid(d, "").to_uppercase()),
    ("UUID, version 7", 100.0, |d| { let time = format!("{:012x}", millis(d)); format!("{}-{}-7{}", &time[..8], &time[8..], &uuid(d, "-")[15..]) }),
    ("UUID, decimal", 99.5, |d| d.wide().to_string()),
    ("UUID, base 64", 99.0, |d| d.text(BASE_64, 21) + d.pick(&["A==", "Q==", "g==", "w=="])),
    ("UUID, base 64 for URLs", 99.0, |d| d.text(BASE_64_URL, 21) + d.pick(&["A", "Q", "g", "w"])),
    ("UUID, first 18", 99.0, |d| uuid(d, "-")[..18].to_owned()),
    ("ULID", 99.5, ulid),
    ("ULID, small letters, and TypeID", 99.5, |d| ulid(d).to_lowercase()),
    ("KSUID", 99.5, |d| d.text("23", 1) + &d.text(BASE_62, 26)),
    ("xid", 97.5, |d| encode(seconds(d) << 3, BASE_32_HEX, 7) + &d.text(BASE_32_HEX, 12) + d.pick(&["0", "g"])),
    ("cuid", 97.0, |d| format!("c{}000{}", encode(millis(d), BASE_36, 8), d.text(BASE_36, 13))),
    ("cuid2", 99.0, |d| d.text(LOWER, 1) + &d.text(BASE_36, 23)),
    ("Firebase push id", 98.0, |d| encode(millis(d), FIREBASE, 8) + &d.text(FIREBASE, 12)),
    ("ObjectId", 99.5, |d| format!("{:08x}{}", seconds(d), d.text(HEX, 16))),
    ("NanoID of 21", 98.5, |d| d.text(BASE_64_URL, 21)),
    ("NanoID of 12", 91.0, |d| d.text(BASE_64_URL, 12)),
    ("hex of 8", 92.0, |d| d.text(HEX, 8)),
    ("hex of 12", 98.5, |d| d.text(HEX, 12)),
    ("hex of 16", 99.5, |d| d.text(HEX, 16)),
    ("hex of 16, capitals", 99.5, |d| d.text(HEX, 16).to_uppercase()),
    ("hex of 40", 100.0, |d| d.text(HEX, 40)),
    ("hex of 64", 100.0, |d| d.text(HEX, 64)),
    ("base 32 of 26", 98.5, |d| d.text(BASE_32, 26)),
    ("base 36 of 11", 84.0, |d| d.text(BASE_36, 11)),
    ("base 36 of 16", 96.0, |d| d.text(BASE_36, 16)),
    ("base 58 of 22", 99.0, |d| d.text(BASE_58, 22)),
    ("base 62 of 16", 98.0, |d| d.text(BASE_62, 16)),
    ("base 62 of 32", 99.5, |d| d.text(BASE_62, 32)),
    ("base 64 of 44", 99.5, |d| d.text(BASE_64, 43) + "="),
    ("letters, 20 of both cases", 98.5, |d| d.text(LETTERS, 20)),
    ("letters, 24 small", 94.0, |d| d.text(LOWER, 24)),
    ("Unix seconds", 99.5, |d| seconds(d).to_string()),
    ("Unix milliseconds", 100.0, |d| millis(d).to_string()),
    ("Unix microseconds", 100.0, |d| format!("{}{:03}", millis(d), d.within(0..1_000))),
    ("Unix nanoseconds", 100.0, |d| format!("{}{:06}", millis(d), d.within(0..1_000_000))),
    ("Unix seconds with a fraction", 99.5, |d| format!("{}.{:06}", seconds(d), d.within(0..1_000_000))),
    ("System.nanoTime", 99.5, |d| d.within(1 << 40..1 << 53).to_string()),
    ("snowflake", 99.5, |d| ((millis(d) - 1_288_834_974_657) << 22 | d.within(0..1 << 22)).to_string()),
    ("32-bit integer", 93.0, |d| (d.bits() as i32).to_string()),
    ("64-bit integer", 99.5, |d| (d.bits() >> 1).to_string()),
    ("Math.random", 99.5, |d| ((d.bits() >> 11) as f64 / (1_u64 << 53) as f64).to_string()),
    ("ISO 8601", 99.5, |d| time(d, &["%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%dT%H:%M:%S+02:00", "%Y-%m-%d %H:%M:%S.%f", "%Y%m%dT%H%M%SZ"])),
    ("time for a file name", 99.5, |d| time(d, &["%Y%m%d%H%M%S", "%Y%m%d%H%M%S%f", "%Y%m%d_%H%M%S", "%Y-%m-%d-%H-%M-%S", "%Y_%m_%d_%H_%M_%S"])),
    ("time in words", 99.5, |d| time(d, &["%a %b %d %H:%M:%S UTC %Y", "%a, %d %b %Y %H:%M:%S +0000", "%a %b %d %Y %H:%M:%S GMT+0100", "%d/%b/%Y:%H:%M:%S"])),
    ("time by locale", 99.5, |d| time(d, &["%m/%d/%Y %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d %H:%M:%S"])),
    ("milliseconds and a token", 100.0, |d| format!("{}-{}", millis(d), d.text(BASE_62, 16))),
    ("ECS container", 100.0, |d| format!("{}-{}", d.text(HEX, 32), d.within(1 << 30..1 << 32))),
    ("Java's Object.toString", 98.0, |d| format!("Sender@{:x}", d.bits() >> 33)),
    ("Deployment pod", 99.5, |d| format!("web-{}-{}", template_hash(d), d.text(KUBERNETES, 5))),
    ("CronJob pod", 99.5, |d| format!("purge-{}-{}", seconds(d) / 60, d.text(KUBERNETES, 5))),
];

/// The shapes above that begin with a stable name.
pub fn stable_lead(drawn: &str) -> usize {
    let mut leads = ["Sender@", "web-", "purge-"].into_iter();
    leads
        .find(|lead| drawn.starts_with(lead))
        .map_or(0, str::len)
}

pub fn uuid(dice: &mut Dice, joint: &str) -> String {
    let version = format!("4{}", dice.text(HEX, 3));
    let variant = dice.text("89ab", 1) + &dice.text(HEX, 3);
    [
        dice.text(HEX, 8),
        dice.text(HEX, 4),
        version,
        variant,
        dice.text(HEX, 12),
    ]
    .join(joint)
}

fn ulid(dice: &mut Dice) -> String {
    encode(millis(dice), CROCKFORD, 10) + &dice.text(CROCKFORD, 16)
}

/// Kubernetes maps each decimal digit of a 32-bit hash into its alphabet.
fn template_hash(dice: &mut Dice) -> String {
    let safe = |digit| char::from(KUBERNETES.as_bytes()[usize::from(digit) % KUBERNETES.len()]);
    (dice.bits() as u32).to_string().bytes().map(safe).collect()
}

/// From 2020 to 2031.
fn seconds(dice: &mut Dice) -> u64 {
    dice.within(1_600_000_000..1_950_000_000)
}

fn millis(dice: &mut Dice) -> u64 {
    seconds(dice) * 1_000 + dice.within(0..1_000)
}

fn encode(number: u64, alphabet: &str, len: u32) -> String {
    let base = alphabet.len() as u64;
    let digit = |place| alphabet.as_bytes()[(number / base.pow(place) % base) as usize];
    (0..len).rev().map(digit).map(char::from).collect()
}

fn time(dice: &mut Dice, formats: &[&str]) -> String {
    let mut text = dice.pick(formats).to_owned();
    for (field, range, width) in [
        ("%Y", 2020..2032, 4),
        ("%m", 1..13, 2),
        ("%d", 1..29, 2),
        ("%H", 0..24, 2),
        ("%M", 0..60, 2),
        ("%S", 0..60, 2),
        ("%f", 0..1_000, 3),
    ] {
        text = text.replace(field, &format!("{:0width$}", dice.within(range)));
    }
    text.replace("%a", dice.pick(&["Mon", "Wed", "Thu", "Sun"]))
        .replace("%b", dice.pick(&["Jan", "Apr", "May", "Sep", "Dec"]))
}
