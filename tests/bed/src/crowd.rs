//! Thousands of producers on one broker, in frames written by hand: the codec would take minutes.

use std::io::Write;
use std::thread;

use crate::{Raw, framed};

const CONNECTIONS: usize = 8;

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// In version 1. Gives what follows the throttle time.
fn call(raw: &mut Raw, key: u8, body: &[&[u8]]) -> Vec<u8> {
    let request = [
        &[0, key, 0, 1, 0, 0, 0, 0][..],
        &string("crowd"),
        &body.concat(),
    ];
    raw.stream.write_all(&framed(&request.concat())).unwrap();
    raw.read_frame().unwrap().split_off(8)
}

/// Starts a producer with each id. With a topic, each opens a transaction on its partition 0.
/// They are connected for as long as the result lives.
pub fn start(address: &str, ids: &[String], topic: Option<&str>) -> Vec<Raw> {
    let one = |raw: &mut Raw, id: &str| {
        let answer = crate::wait_for("a producer id", || {
            let answer = call(raw, 22, &[&string(id), &900_000_u32.to_be_bytes()]);
            (answer[..2] == [0, 0]).then_some(answer)
        });
        if let Some(topic) = topic {
            let partitions = [&[0, 0, 0, 1], &string(topic)[..], &[0, 0, 0, 1, 0, 0, 0, 0]];
            let added = call(raw, 24, &[&string(id), &answer[2..], &partitions.concat()]);
            assert!(added.ends_with(&[0, 0]), "{added:?}");
        }
    };
    thread::scope(|scope| {
        let spawn = |some: &'_ [String]| {
            let some = some.to_vec();
            scope.spawn(move || {
                let mut raw = Raw::connect(address);
                some.iter().for_each(|id| one(&mut raw, id));
                raw
            })
        };
        let threads: Vec<_> = ids
            .chunks(ids.len().div_ceil(CONNECTIONS))
            .map(spawn)
            .collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}
