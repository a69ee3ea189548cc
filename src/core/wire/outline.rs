//! Checks a response to the proxy's own client before `kafka-protocol` decodes it.
//!
//! That crate allocates as many entries as an array declares, and a failed allocation ends the
//! process. So each response is first walked here, to check that the declared entries are all
//! there. An outline is just enough of a response's schema for that walk.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use self::Field::{Bytes, Features, Fixed, Ints, Since, Struct, Structs, Text, Texts};
use super::FrameError;
use super::reader::{Read, Reader};

/// One field of an outline.
enum Field {
    /// This many bytes of fixed-size fields, such as numbers, flags and topic ids.
    Fixed(usize),
    /// A string, which may be null.
    Text,
    /// A length, followed by that many bytes.
    Bytes,
    /// An array of 32-bit numbers.
    Ints,
    /// An array of strings.
    Texts,
    Struct(&'static [Field]),
    /// An array of structures, each with these fields.
    Structs(&'static [Field]),
    /// A field that is present from this version on.
    Since(i16, &'static Field),
    /// The tagged fields of ApiVersions, two of which are arrays.
    Features,
}

/// A member's current or target assignment in ConsumerGroupDescribe.
const ASSIGNMENT: Field = Struct(&[Structs(&[Fixed(16), Text, Ints])]);

/// The outline of an API's response: its first flexible version, the versions that the outline
/// covers, and its fields up to the last array.
#[rustfmt::skip]
fn outline(key: ApiKey) -> Option<(i16, RangeInclusive<i16>, &'static [Field])> {
    Some(match key {
        ApiKey::ApiVersions => (3, 0..=4, &[
            Fixed(2), Structs(&[Fixed(6)]), Since(1, &Fixed(4)), Since(3, &Features),
        ]),
        ApiKey::Metadata => (9, 0..=13, &[
            Since(3, &Fixed(4)),
            Structs(&[Fixed(4), Text, Fixed(4), Since(1, &Text)]), // brokers
            Since(2, &Text), Since(1, &Fixed(4)),
            Structs(&[ // topics
                Fixed(2), Text, Since(10, &Fixed(16)), Since(1, &Fixed(1)),
                Structs(&[Fixed(10), Since(7, &Fixed(4)), Ints, Ints, Since(5, &Ints)]),
                Since(8, &Fixed(4)),
            ]),
        ]),
        ApiKey::SaslHandshake => (i16::MAX, 0..=1, &[Fixed(2), Texts]),
        ApiKey::WriteTxnMarkers => (1, 0..=1, &[
            Structs(&[Fixed(8), Structs(&[Text, Structs(&[Fixed(6)])])]),
        ]),
        ApiKey::DescribeAcls => (2, 0..=3, &[
            Fixed(6), Text,
            Structs(&[Fixed(1), Text, Since(1, &Fixed(1)), Structs(&[Text, Text, Fixed(2)])]),
        ]),
        ApiKey::DescribeProducers => (0, 0..=0, &[
            Fixed(4), Structs(&[Text, Structs(&[Fixed(6), Text, Structs(&[Fixed(36)])])]),
        ]),
        ApiKey::DescribeTransactions => (0, 0..=0, &[
            Fixed(4), Structs(&[Fixed(2), Text, Text, Fixed(22), Structs(&[Text, Ints])]),
        ]),
        ApiKey::ListTransactions => (0, 0..=2, &[Fixed(6), Texts, Structs(&[Text, Fixed(8), Text])]),
        ApiKey::ListOffsets => (6, 6..=6, &[Fixed(4), Structs(&[Text, Structs(&[Fixed(26)])])]),
        ApiKey::OffsetFetch => (6, 7..=7, &[
            Fixed(4), Structs(&[Text, Structs(&[Fixed(16), Text, Fixed(2)])]),
        ]),
        ApiKey::DescribeGroups => (5, 5..=5, &[
            Fixed(4),
            Structs(&[
                Fixed(2), Text, Text, Text, Text,
                Structs(&[Text, Text, Text, Text, Bytes, Bytes]), // members
                Fixed(4),
            ]),
        ]),
        ApiKey::ConsumerGroupDescribe => (0, 0..=0, &[
            Fixed(4),
            Structs(&[
                Fixed(2), Text, Text, Text, Fixed(8), Text,
                Structs(&[Text, Text, Text, Fixed(4), Text, Text, Texts, Text, ASSIGNMENT, ASSIGNMENT]),
                Fixed(4),
            ]),
        ]),
        ApiKey::DescribeConfigs => (4, 4..=4, &[
            Fixed(4),
            Structs(&[
                Fixed(2), Text, Fixed(1), Text,
                Structs(&[Text, Text, Fixed(3), Structs(&[Text, Text, Fixed(1)]), Fixed(1), Text]),
            ]),
        ]),
        ApiKey::Produce => (9, 8..=8, &[
            Structs(&[Text, Structs(&[Fixed(30), Structs(&[Fixed(4), Text]), Text])]),
        ]),
        ApiKey::Fetch => (12, 10..=10, &[
            Fixed(10), Structs(&[Text, Structs(&[Fixed(30), Structs(&[Fixed(16)]), Bytes])]),
        ]),
        ApiKey::CreateTopics => (5, 4..=4, &[Fixed(4), Structs(&[Text, Fixed(2), Text])]),
        ApiKey::FindCoordinator => (3, 0..=3, &[]),
        ApiKey::InitProducerId => (2, 0..=5, &[]),
        ApiKey::EndTxn => (3, 0..=5, &[]),
        ApiKey::SaslAuthenticate => (2, 0..=2, &[]),
        _ => return None,
    })
}

/// The first flexible version and the fields of a response, if an outline covers `version`.
fn find(key: i16, version: i16) -> Option<(i16, &'static [Field])> {
    let (first_flexible, versions, fields) = outline(ApiKey::try_from(key).ok()?)?;
    versions
        .contains(&version)
        .then_some((first_flexible, fields))
}

/// Whether [`check`] knows the response to this request.
pub fn exists(key: i16, version: i16) -> bool {
    find(key, version).is_some()
}

/// Checks that each array in the response that `bytes` start with is as long as it declares.
pub fn check(bytes: &[u8], key: i16, version: i16) -> Read<()> {
    let (first_flexible, fields) =
        find(key, version).ok_or(FrameError::Malformed("the response has no outline"))?;
    let r = &mut Reader::frame(bytes)?;
    r.whole()?;
    r.skip(4)?; // correlation id
    r.flexible = version >= first_flexible;
    if key != ApiKey::ApiVersions as i16 {
        r.skip_tags()?;
    }
    walk(r, fields, version)
}

fn walk(r: &mut Reader<'_>, fields: &[Field], version: i16) -> Read<()> {
    fields.iter().try_for_each(|field| match field {
        Fixed(len) => r.skip(*len),
        Text => r.skip_string(),
        Bytes => r.skip_bytes(),
        Ints => r.skip_ints(),
        Struct(fields) => walk(r, fields, version).and_then(|()| r.skip_tags()),
        Texts => (0..r.count()?).try_for_each(|_| r.skip_string()),
        Structs(fields) => r.each(|r| walk(r, fields, version)),
        Since(first, _) if version < *first => Ok(()),
        Since(_, field) => walk(r, std::slice::from_ref(field), version),
        Features => (0..r.varint()?).try_for_each(|_| feature_tag(r)),
    })
}

/// Checks one tagged field of ApiVersions. `kafka-protocol` reads a known tag by its type and
/// ignores the declared size, so the two must agree.
fn feature_tag(r: &mut Reader<'_>) -> Read<()> {
    let (tag, size) = (r.varint()?, r.varint()?);
    r.exactly(size, |r| match tag {
        0 | 2 => r.each(|r| r.skip_string().and_then(|()| r.skip(2 + 2))),
        1 => r.skip(8),
        3 => r.skip(1),
        _ => r.skip(size),
    })
}
