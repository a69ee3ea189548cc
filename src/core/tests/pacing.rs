use std::num::NonZeroU32;

use super::*;
use crate::hygiene::pacer::{Pacer, Place};
use crate::policy::Rate;

const TWO_A_MINUTE: Rate = Rate {
    count: NonZeroU32::new(2).unwrap(),
    period: Duration::from_secs(60),
};

fn place(opened_s: u64) -> Place {
    (Moment::START + seconds(opened_s), "id".into())
}

/// Those of `opened_s` that may be aborted after `waited_s`.
fn cleared(pacer: &mut Pacer, opened_s: &[u64], waited_s: u64) -> Vec<u64> {
    let now = Moment::LAUNCH + seconds(waited_s);
    let mut cleared = opened_s.to_vec();
    cleared.retain(|opened| pacer.is_cleared(&place(*opened), TWO_A_MINUTE, now));
    cleared
}

#[test]
fn aborts_past_the_limit_wait_their_turn_and_the_oldest_goes_first() {
    let (mut pacer, all) = (Pacer::default(), [4, 2, 3, 1]);
    all.iter().for_each(|opened| pacer.join(place(*opened)));
    assert_eq!(cleared(&mut pacer, &all, 0), [2, 1]);
    assert_eq!(cleared(&mut pacer, &all, 29), [2, 1]);
    assert_eq!(cleared(&mut pacer, &all, 30), [2, 3, 1]);
    assert_eq!(cleared(&mut pacer, &all, 60), all);
}

#[test]
fn only_an_abort_that_was_sent_uses_its_turn_up() {
    let mut pacer = Pacer::default();
    (1..=4).for_each(|opened| pacer.join(place(opened)));
    assert_eq!(cleared(&mut pacer, &[1, 2], 0), [1, 2]);

    pacer.leave(&place(1), true, TWO_A_MINUTE);
    pacer.leave(&place(2), false, TWO_A_MINUTE);

    assert_eq!(cleared(&mut pacer, &[3, 4], 0), [3]);
}
