//! Names that people chose are left alone.

use fencepost_core::shape::random_part;
use testbed::Dice;

use crate::debian;
use crate::styles::STYLES;

#[test]
fn at_most_2_in_10_000_debian_packages_raise_a_false_alarm() {
    let names = &debian::package_names();
    let alarms = std::thread::scope(|scope| {
        let threads = STYLES.map(|(_, restyle)| {
            scope.spawn(move || flagged(names.iter().map(|name| restyle(name))))
        });
        threads.map(|thread| thread.join().expect("no panic"))
    });
    let mut table = format!("false alarms in {} names, and in 10,000\n", names.len());
    for ((style, _), alarms) in STYLES.iter().zip(&alarms) {
        let rate = 10_000.0 * alarms.len() as f64 / names.len() as f64;
        table += &format!(
            "{style:16} {:3} {rate:5.2}  {}\n",
            alarms.len(),
            alarms.join(" ")
        );
    }
    println!("{table}");
    assert!(
        alarms
            .iter()
            .all(|alarms| alarms.len() * 10_000 <= names.len() * 2)
    );
}

#[test]
fn stable_ids_are_left_alone() {
    let lines = include_str!("stable.txt").lines();
    let ids = lines
        .filter(|line| !line.starts_with('#'))
        .map(String::from);
    assert_eq!(flagged(ids), [""; 0]);
}

#[test]
fn ordinals_partitions_checkpoints_accounts_and_dates_are_left_alone() {
    let mut dice = Dice::new("numbers");
    let draw = |_| {
        let (small, large) = (dice.within(0..128), dice.within(0..10_000_000));
        let (month, day) = (dice.within(1..13), dice.within(1..29));
        // An account that reads as a date and a time is taken for one.
        let account = dice.within(210_000_000_000..1_000_000_000_000);
        [
            format!("cart-{small}-tx{day}"),
            format!("sink-{small}-{large}"),
            format!("tx-cart.v{month}.{day}.{small}"),
            format!("audit-{account}-{small}"),
            format!("replay-2025{month:02}{day:02}-{small}"),
            format!("replay-2025-{month:02}-{day:02}-{small}-{day}"),
            format!("ip-10-{small}-{day}-{month}"),
            format!("INC{large:07}"),
        ]
    };
    assert_eq!(flagged((0..500).flat_map(draw)), [""; 0]);
}

fn flagged(ids: impl Iterator<Item = String>) -> Vec<String> {
    ids.filter(|id| random_part(id).is_some()).collect()
}
