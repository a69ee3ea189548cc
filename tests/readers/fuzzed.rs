//! The fuzz targets' checks, on damaged copies of good input. `scripts/fuzz` searches far longer.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use fencepost_core::wire::batches::batches;
use testbed::Dice;

use crate::invariants::responses::CALLS;
use crate::invariants::{policy, requests, responses, sasl};
use crate::sample::{REQUESTS, RESPONSES};
use crate::telemetry::PUSHES;

/// Checks `input`, and then again after each of `rounds` changes to it.
fn damage(dice: &mut Dice, input: &[u8], rounds: usize, check: impl Fn(&[u8])) {
    let mut input = input.to_vec();
    check(&input);
    for _ in 0..rounds {
        let at = dice.within(0..input.len() as u64 + 1) as usize;
        let end = input.len().min(at + dice.pick(&[0, 1, 1, 1, 4]));
        // Mostly the bytes that lengths are made of.
        let any = dice.bits() as u8;
        let byte = dice.pick(&[0, 1, 2, 0x7f, 0x80, 0xff, any]);
        input.splice(at..end, vec![byte; dice.pick(&[0, 1, 1, 1, 4])]);
        check(&input);
    }
}

/// With `FUZZ_SEEDS`, this leaves a sound input in that folder for `scripts/fuzz` to start from.
fn leave_seed(index: usize, input: &[u8]) {
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        fs::write(Path::new(&folder).join(index.to_string()), input).unwrap();
    }
}

#[test]
fn a_damaged_request_gets_one_decision() {
    let mut dice = Dice::new("requests");
    for (_, sample) in &*REQUESTS {
        damage(&mut dice, &sample.frame[4..], 4, requests::check);
    }
}

#[test]
fn a_damaged_push_names_only_an_id_that_it_holds() {
    let mut dice = Dice::new("pushes");
    for (index, (frame, _)) in PUSHES.iter().enumerate() {
        leave_seed(index, &frame[4..]);
        for _ in 0..20 {
            damage(&mut dice, &frame[4..], 3, requests::check);
        }
    }
}

#[test]
fn a_damaged_response_is_refused_or_rewritten_to_a_sound_frame() {
    let mut dice = Dice::new("responses");
    for (index, (call, sample)) in RESPONSES.iter().enumerate() {
        let pick = CALLS.iter().position(|it| it.1 == *call).unwrap();
        let pick = [u8::try_from(pick).unwrap()];
        let input = |payload: &[u8]| [&pick, payload].concat();
        leave_seed(index, &input(&sample.frame[4..]));
        let check = |payload: &[u8]| responses::check(&input(payload));
        damage(&mut dice, &sample.frame[4..], 2, check);
    }
}

#[test]
fn a_control_batch_is_passed_over_at_once_however_many_records_it_declares() {
    let mut batch = [0; 61];
    (batch[11], batch[22]) = (49, 0x20); // its size, and the control flag
    batch[57..].copy_from_slice(&i32::MAX.to_be_bytes());
    let began = Instant::now();

    let values: Vec<_> = batches(&batch).map(|batch| batch.values).collect();

    assert_eq!(values, [Ok(Vec::new())]);
    assert!(began.elapsed() < Duration::from_secs(5));
}

#[test]
fn a_damaged_login_is_proved_only_by_the_broker() {
    let mut dice = Dice::new("logins");
    let logins: [&[u8]; 3] = [
        b"\0\0ada\0secret",
        b"\x01n,,n=a=2Cb,r=nonce\xff\x01c=biws,r=nonce,p=proof",
        b"\x01n,,\x01auth=Bearer h.bad.s\x01\x01\xff\0n,,\x01auth=Bearer h.good.s\x01\x01",
    ];
    for login in logins.repeat(300) {
        damage(&mut dice, login, 4, sasl::check);
    }
}

#[test]
fn a_damaged_policy_rules_safely_or_is_told_its_line() {
    let mut dice = Dice::new("policies");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("policies");
    for name in [
        "recommended",
        "strict",
        "teams/05-exceptions",
        "teams/20-data",
    ] {
        let text = fs::read(folder.join(format!("{name}.toml"))).unwrap();
        for _ in 0..30 {
            damage(&mut dice, &text, 2, policy::check);
        }
    }
    damage(
        &mut dice,
        b"=pay-* pay-{eu,us}-? pay-eu-1",
        20,
        policy::check,
    );
}
