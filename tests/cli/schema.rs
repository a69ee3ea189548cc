//! `policy schema`, as a validator reads it.

use std::fs;

use crate::{folder_with, repository, run_in};

fn is_valid(text: &str) -> bool {
    let schema = run_in(repository(), "policy schema", &[]).json();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("policy.json", schema).unwrap();
    let schema = compiler.compile("policy.json", &mut schemas).unwrap();
    // Editors give a validator a date as its text.
    let date = regex::Regex::new(r"= (\d{4}-\d\d-\d\d)").unwrap();
    let file: toml::Table = date.replace_all(text, "= '$1'").parse().unwrap();
    schemas.validate(&serde_json::json!(file), schema).is_ok()
}

#[test]
fn every_shipped_file_and_every_key_of_the_fixture_is_valid_under_it() {
    let folders = ["policies", "policies/teams", "tests/fixtures/v1/policy"];
    let entries = folders
        .iter()
        .flat_map(|it| fs::read_dir(repository().join(it)).unwrap());
    let files: Vec<_> = entries
        .map(|it| it.unwrap().path())
        .filter(|it| it.is_file())
        .collect();
    assert_eq!(files.len(), 9);
    for file in files {
        assert!(is_valid(&fs::read_to_string(&file).unwrap()), "{file:?}");
    }
}

#[test]
fn it_refuses_the_keys_and_values_that_check_does() {
    for line in [
        "random_id = 'reject'",
        "random_ids = 'deny'",
        "preset = 'spark'",
        "holder_ttl = 20",
        "holder_ttl = '20'",
        "holder_ttl = 'off'",
        "producer_id_rate = ['2/week']",
        "producer_id_rate = '0/s'",
        "allowed_ids = []",
        "match.topic = 'a'",
        "expires = 'soon'",
    ] {
        let text = format!("version = 1\n[[rule]]\nname = 'r'\nmatch.client_id = 'a'\n{line}");
        let folder = folder_with(&[("p.toml", text.as_bytes())]);
        assert_eq!(run_in(folder.path(), "policy check p.toml", &[]).code, 1);
        assert!(!is_valid(&text), "{line}");
    }
    assert!(is_valid("version = 1") && !is_valid("version = 2") && !is_valid(""));
}
