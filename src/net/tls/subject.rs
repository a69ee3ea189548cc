//! Formats a certificate's subject as a broker does, which is Java's form of RFC 2253.

use std::fmt::Write;

use x509_parser::asn1_rs::ToDer;
use x509_parser::prelude::{AttributeTypeAndValue, RelativeDistinguishedName, X509Certificate};

/// Java has keywords for these attributes. It writes any other, even an email address, as its OID
/// and its bytes.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn of(certificate: &X509Certificate<'_>) -> String {
    let part = |part: &RelativeDistinguishedName<'_>| {
        part.iter().map(attribute).collect::<Vec<_>>().join("+")
    };
    let mut parts: Vec<_> = certificate.subject().iter_rdn().map(part).collect();
    parts.reverse();
    parts.join(",")
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let number = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number);
    let mut out = format!("{}=", keyword.map_or(&*number, |(_, keyword)| keyword));
    let (Some(_), Ok(text)) = (keyword, attribute.as_str()) else {
        out.push('#');
        for byte in attribute.attr_value().to_der_vec().unwrap_or_default() {
            let _ = write!(out, "{byte:02x}");
        }
        return out;
    };
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    for (at, character) in text.char_indices() {
        if ",=+<>#;\"\\".contains(character) || !inner.contains(&at) {
            out.push('\\');
        }
        out.push(character);
    }
    out
}
