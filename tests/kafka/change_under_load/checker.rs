//! Compares what was read with what was written. It knows nothing of the changes in between.

use testbed::Record;

use super::journal::{Fate, PARTITIONS, Written, rounds, value};

/// Each partition must hold every kept round of each producer, once and in order, and nothing
/// else. A torn transaction is a round that some partition has lost, or should not have.
pub fn check(written: &Written, read: &[Record]) -> Result<(), String> {
    let mut expected = 0;
    for (producer, fates) in written {
        let kept = (0..fates.len()).filter(|round| fates[*round] == Fate::Kept);
        let kept: Vec<_> = kept.collect();
        for partition in 0..PARTITIONS {
            if let Some((round, fault)) = first_fault(&kept, &rounds(read, producer, partition)) {
                let value = value(producer, round);
                return Err(format!("{value:?} was {fault} in partition {partition}"));
            }
            expected += kept.len();
        }
    }
    match read.len() - expected {
        0 => Ok(()),
        strays => Err(format!("{strays} read that no producer wrote")),
    }
}

fn first_fault(kept: &[usize], read: &[usize]) -> Option<(usize, &'static str)> {
    let at = kept.iter().zip(read).take_while(|(a, b)| a == b).count();
    match (kept.get(at), read.get(at)) {
        (_, Some(round)) if !kept.contains(round) => Some((*round, "read uncommitted")),
        (_, Some(round)) if read[..at].contains(round) => Some((*round, "doubled")),
        (Some(round), _) if read.contains(round) => Some((*round, "reordered")),
        (Some(round), _) => Some((*round, "lost")),
        (None, _) => None,
    }
}

#[test]
fn each_way_of_getting_a_partition_wrong_is_named() {
    let fates = vec![Fate::Kept, Fate::Failed, Fate::Kept, Fate::Kept];
    let written = Written::from([("p".to_owned(), fates)]);
    let check_with = |last: &[&str]| {
        let right = ["p 0", "p 2", "p 3"];
        let mut read = Vec::new();
        for (partition, values) in (0..).zip([&right, &right, last]) {
            read.extend((0..).zip(values).map(|(offset, value)| Record {
                partition,
                offset,
                value: value.to_string(),
            }));
        }
        check(&written, &read)
    };

    assert_eq!(check_with(&["p 0", "p 2", "p 3"]), Ok(()));
    for (values, fault) in [
        (&["p 0", "p 3"][..], r#""p 2" was lost in partition 2"#),
        (&["p 0", "p 2"], r#""p 3" was lost"#),
        (&["p 0", "p 2", "p 3", "p 3"], r#""p 3" was doubled"#),
        (&["p 0", "p 3", "p 2"], r#""p 2" was reordered"#),
        (&["p 0", "p 1", "p 2"], r#""p 1" was read uncommitted"#),
        (&["p 0", "p 2", "p 3", "q 0"], "1 read that no producer"),
    ] {
        let found = check_with(values).unwrap_err();
        assert!(found.starts_with(fault), "{values:?}: {found}");
    }
}
