//! Random ids are caught, and the part that changes is named.

use std::ops::Range;

use fencepost_core::shape::random_part;
use testbed::Dice;

use crate::shapes::{SHAPES, stable_lead, uuid};

const DRAWS: u32 = 1_000;

const NAMES: [&str; 14] = [
    "cart",
    "tx",
    "txn",
    "returns-writer",
    "payout_service",
    "StockKeeper",
    "refundProducer",
    "shop.basket.relay",
    "stg-ap-south-1-quotes",
    "ec2-gcs-export-v3",
    "LEDGER",
    "warehouse-slot-booking-event-forwarder",
    "lieferung",
    "在庫",
];
/// One in seven is glued to the name.
const JOINTS: [&str; 7] = ["-", "-", "_", ".", ":", "/", ""];
const ENDINGS: [&str; 9] = ["", "", "", "", "-0", "-17", "-tx", "_live", ".writer"];

/// An id around `drawn`, and where its changing part lies.
pub fn dress(dice: &mut Dice, drawn: &str) -> (String, Range<usize>) {
    let before = match dice.within(0..6) {
        0 => String::new(),
        _ => [dice.pick(&NAMES), dice.pick(&JOINTS)].concat(),
    };
    let range = before.len() + stable_lead(drawn)..before.len() + drawn.len();
    (before + drawn + dice.pick(&ENDINGS), range)
}

#[test]
fn at_least_99_in_100_random_ids_are_caught() {
    let mut table = format!("{:34} caught   floor   exact\n", "shape");
    let (mut all_caught, mut all_exact, mut short) = (0, 0, Vec::new());
    for (name, floor, draw) in SHAPES {
        let mut dice = Dice::new(name);
        let (mut caught, mut exact) = (0, 0);
        for _ in 0..DRAWS {
            let drawn = draw(&mut dice);
            let (id, range) = dress(&mut dice, &drawn);
            if let Some(part) = random_part(&id) {
                caught += 1;
                exact += u32::from(part.range == range);
            }
        }
        let (share, named) = (percent(caught, DRAWS), percent(exact, caught));
        table += &format!("{name:34} {share:6.1}  {floor:6.1}  {named:6.1}\n");
        if share < *floor {
            short.push(name);
        }
        all_caught += caught;
        all_exact += exact;
    }
    let caught = percent(all_caught, DRAWS * SHAPES.len() as u32);
    let exact = percent(all_exact, all_caught);
    println!("{table}{:34} {caught:6.2}    99.0  {exact:6.2}", "all");
    assert!(short.is_empty(), "below their floors: {short:?}");
    assert!(caught >= 99.0, "{caught}% were caught");
    assert!(exact >= 95.0, "{exact}% of the ranges were exact");
}

#[test]
fn a_uuid_is_named_exactly_whatever_stands_around_it() {
    let mut dice = Dice::new("exactly");
    for _ in 0..DRAWS {
        let drawn = uuid(&mut dice, "-");
        let (dressed, _) = dress(&mut dice, &drawn);
        for id in [
            dressed,
            format!("app-{drawn}-3"),
            format!("facade{drawn}12"),
        ] {
            let part = random_part(&id).map(|part| &id[part.range]);
            assert_eq!(part, Some(&*drawn), "{id}");
        }
    }
}

fn percent(part: u32, whole: u32) -> f64 {
    100.0 * f64::from(part) / f64::from(whole)
}
