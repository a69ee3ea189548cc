//! The vetting of responses to the proxy's own client passes all that Kafka writes, and no array
//! that declares more than it has.

use fencepost_core::wire::outline;
use serde_json::Value;
use testbed::{Direction, Schema, framed};

use crate::invariants::responses::OUTLINED;
use crate::sample::Sample;

const PER_VERSION: usize = 10;

/// JSON pointers to the arrays in `value` that have an entry.
fn arrays(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Array(items) if !items.is_empty() => {
            let last = items.len() - 1;
            let inner = arrays(&items[last], &format!("{path}/{last}"));
            [vec![path.to_owned()], inner].concat()
        }
        Value::Object(fields) => (fields.iter().filter(|(name, _)| *name != "_tags"))
            .flat_map(|(name, field)| arrays(field, &format!("{path}/{name}")))
            .collect(),
        _ => Vec::new(),
    }
}

/// The frame with that array declaring 2^31-1 entries. Its length is where the frame first differs
/// from one with an entry fewer.
fn overstated(sample: &Sample, array: &str) -> Vec<u8> {
    let mut body = sample.body.clone();
    let entries = body.pointer_mut(array).unwrap().as_array_mut().unwrap();
    let len = entries.len();
    entries.pop();
    let (schema, payload) = (&sample.schema, &sample.frame[4..]);
    let shorter = schema.encode(&sample.header, &body);
    let same = payload
        .iter()
        .zip(&shorter[4..])
        .take_while(|(a, b)| a == b);
    let at = same.count();
    let mut payload = payload.to_vec();
    if schema.is_among(&schema.definition["flexibleVersions"]) {
        let width = 1 + usize::from(len >= 127);
        payload.splice(at..at + width, [0x80, 0x80, 0x80, 0x80, 0x08]);
    } else {
        payload.splice(at - 3..=at, i32::MAX.to_be_bytes());
    }
    framed(&payload)
}

#[test]
fn a_response_passes_only_while_each_array_has_the_entries_that_it_declares() {
    let mut refused = 0;
    for &(key, version) in &*OUTLINED {
        let samples = Sample::draw(Schema::of(key, version, Direction::Response));
        for sample in samples.take(PER_VERSION) {
            let vet = |frame: &[u8]| outline::check(frame, key, version);
            assert_eq!(vet(&sample.frame), Ok(()), "{sample}");
            // Those in tagged fields lie behind a size, which would be the first to differ.
            let arrays = arrays(&sample.body, "").into_iter();
            for array in arrays.filter(|array| !array.ends_with("Features")) {
                assert!(
                    vet(&overstated(&sample, &array)).is_err(),
                    "{array}: {sample}"
                );
                refused += 1;
            }
        }
    }
    assert!(refused > OUTLINED.len() * PER_VERSION, "only {refused}");
}

#[test]
fn an_array_of_features_is_vetted_whatever_size_its_tag_declares() {
    for (tag, size) in [(0, 0), (0, 5), (2, 0), (2, 5)] {
        let no_apis = b"\0\0\0\x01\0\0\x01\0\0\0\0";
        let tags = [1, tag, size, 0x80, 0x80, 0x80, 0x80, 0x08];
        assert_eq!(
            outline::check(&framed(&[&no_apis[..], &[0]].concat()), 18, 3),
            Ok(())
        );
        assert!(outline::check(&framed(&[&no_apis[..], &tags].concat()), 18, 3).is_err());
    }
}
