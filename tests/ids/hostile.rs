//! A client may send any text of up to 32 KiB as its id.

use std::time::Duration;

use fencepost_core::shape::random_part;
use proptest::prelude::*;
use rustix::time::{ClockId, clock_gettime};
use testbed::Dice;

use crate::shapes::SHAPES;

const MAX_LEN: usize = 32 * 1024;

fn piece() -> impl Strategy<Value = String> {
    let drawn = (0..SHAPES.len(), any::<u32>());
    prop_oneof![
        drawn.prop_map(|(shape, seed)| SHAPES[shape].2(&mut Dice::new(&seed.to_string()))),
        any::<String>(),
        "[-_.:=@/+ 0é在🛒]{0,3}",
        "[0-9]{0,14}",
        "[a-zA-Z0-9]{0,30}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_range_that_can_be_cut_out(
        pieces in prop::collection::vec(piece(), 0..8),
        repeats in prop_oneof![30 => Just(1), 1 => 2..MAX_LEN],
    ) {
        let unit = pieces.concat();
        let id = unit.repeat(repeats.min(MAX_LEN / unit.len().max(1)));
        if let Some(part) = random_part(&id) {
            prop_assert!(id.get(part.range).is_some_and(|text| !text.is_empty()));
        }
    }
}

#[test]
fn time_grows_in_step_with_length() {
    let token = Dice::new("token").text("abcdefghijklmnopqrstuvwxyzQXZ0123456789", 512);
    // Among them are near misses for the forms, which are matched and then turned down.
    for unit in [
        "a",
        "0",
        "aB",
        "a-",
        "在",
        "12345678-",
        "-bcdfbcdf-bcdfg",
        "01abcdef",
        "2025-01-01T00:00:00 ",
        &token,
    ] {
        let [short, long] =
            [MAX_LEN / 16, MAX_LEN].map(|len| fastest(&unit.repeat(len / unit.len())));
        // Quadratic time would make it 256 times, and the rest is room for a busy machine.
        assert!(long < short * 100, "{unit}: {short:?}, then {long:?}");
    }
}

/// In the CPU time of this thread, which other tests do not add to.
fn fastest(id: &str) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let time = |_| {
        let start = now();
        std::hint::black_box(random_part(id));
        now() - start
    };
    (0..3).map(time).min().expect("three runs")
}
