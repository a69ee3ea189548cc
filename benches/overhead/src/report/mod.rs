//! Writes a run's figures for people, for programs, and at a glance.

mod plot;
mod table;

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::peers::Program;

/// Of results.json.
const FORMAT_VERSION: u32 = 1;

pub fn write(bench: &Bench, folder: &Path) -> anyhow::Result<()> {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let results = json!({
        "version": FORMAT_VERSION,
        "ended": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "cpu": model.and_then(|line| Some(line.split_once(": ")?.1)),
        "cores": std::thread::available_parallelism()?,
        "haproxy": Program::HaProxy.version().ok(),
        "nginx": Program::Nginx.version().ok(),
        "rounds": bench.options.rounds,
        "turn_ms": bench.options.turn,
        "figures": bench.figures,
        "notes": bench.notes,
    });
    let (groups, mut written) = (grouped(&bench.figures), Vec::new());
    let mut tables = table::render(&groups);
    for note in &bench.notes {
        tables += &format!("\n{note}\n");
    }
    let files = [
        ("results.md", Some(tables.clone())),
        ("results.json", Some(format!("{results:#}\n"))),
        ("results.svg", plot::render(&groups)),
    ];
    for (name, text) in files {
        match text {
            Some(text) => written.push(fs::write(folder.join(name), text).map(|()| name)?),
            // An earlier run's would be taken for this one's.
            None => drop(fs::remove_file(folder.join(name))),
        }
    }
    println!("\n{tables}");
    eprintln!("wrote {} to {}", written.join(", "), folder.display());
    Ok(())
}

/// By suite and measure, in the order that they came.
fn grouped(figures: &[Figure]) -> Vec<Vec<&Figure>> {
    let mut groups: Vec<Vec<&Figure>> = Vec::new();
    for figure in figures {
        let key = |it: &Figure| (it.suite, it.measure.name);
        match groups.iter_mut().find(|group| key(group[0]) == key(figure)) {
            Some(group) => group.push(figure),
            None => groups.push(vec![figure]),
        }
    }
    groups
}
