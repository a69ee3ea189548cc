//! Policies of several files, and which changes to a file affect the policy's hash.

use super::*;

#[test]
fn the_hash_is_of_keys_and_values_and_is_the_same_in_every_release() {
    let hash = |name: &str, text: &str| Policy::compile(&[Source::new(name, text)]).unwrap().hash;
    assert_eq!(hash("a/p.toml", RECOMMENDED), hash("b/q.toml", RECOMMENDED));
    for text in [
        "version = 1\n[default]\nmode = 'observe'\nrandom_ids = 'reject'",
        "version=1  # Note\n\ndefault = { random_ids = \"reject\", mode = 'observe' }\n",
    ] {
        assert_eq!(hash("p.toml", text).to_string(), "d1c88de69b39efe1");
    }
    assert_ne!(hash("p.toml", RECOMMENDED), Policy::built_in().hash);
    assert_ne!(
        hash("p.toml", "version = 1"),
        hash("p.toml", "version = 1\n[default]")
    );
}

#[test]
fn files_share_one_default_and_one_set_of_names() {
    let file = |name: &str, text: &str| Source::new(name, format!("version = 1\n{text}"));
    let (rule, default) = ("[[rule]]\nname = 'r'", "[default]\nrandom_ids = 'reject'");
    let policy = Policy::compile(&[file("a", rule), file("b", default)]).unwrap();
    assert_eq!(policy.rules()[0].random_ids, RandomIds::Reject);
    for text in [rule, default, "max_aborts_per_minute = 5"] {
        let error = Policy::compile(&[file("a.toml", text), file("b.toml", text)]).unwrap_err();
        assert!(error.file.starts_with("b.toml"), "{error}");
        assert!(error.cause.contains("a.toml"), "{error}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", RECOMMENDED.replace('\n', "\r\n"));
    let [clean, saved] = [RECOMMENDED, &saved].map(|text| {
        let compiled = Policy::compile(&[Source::new("p.toml", text)]);
        format!("{:?}", compiled.unwrap())
    });
    assert_eq!(clean, saved);
}
