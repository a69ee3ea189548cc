//! What scenarios record for the scripts that write pages of the docs.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

use serde_json::Value;

use crate::{Client, Library, Line};

/// Adds a line of JSON to the file that `CLIENT_RESULTS` names, if it names one.
pub fn save_result(scenario: &str, library: Library, line: Line, mut result: Value) {
    static VERSIONS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let Some(path) = env::var_os("CLIENT_RESULTS") else {
        return;
    };
    let mut versions = VERSIONS.lock().unwrap();
    let version = versions.entry(library.to_string());
    let version = version.or_insert_with(|| Client::start(library, "").version());
    result["scenario"] = scenario.into();
    result["library"] = library.to_string().into();
    result["version"] = version.as_str().into();
    result["kafka"] = line.version().into();
    let file = File::options().create(true).append(true).open(path);
    writeln!(file.unwrap(), "{result}").unwrap();
}
