//! Debian's package names, as a sample of names that people chose.

use std::path::Path;
use std::process::Command;

/// A release has some 60,000. Far fewer means that only the installed ones were listed.
const AT_LEAST: usize = 30_000;
const INDEX: &str = "https://deb.debian.org/debian/dists/stable/main/binary-amd64/Packages.gz";

/// Fetches them into `.cache/debian` the first time. Panics if they cannot be had.
pub fn package_names() -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(".cache/debian");
    std::fs::create_dir_all(folder.join("lists/partial")).expect("a folder in .cache");
    let has_apt = Command::new("apt-cache").arg("--version").output().is_ok();
    let mut names = if has_apt {
        from_apt(&folder)
    } else {
        from_index(&folder)
    };
    names.sort_unstable();
    names.dedup();
    let count = names.len();
    assert!(
        count >= AT_LEAST,
        "only {count} package names: can apt reach its mirrors?"
    );
    names
}

/// With lists of its own, apt needs no root and leaves the machine's alone.
fn from_apt(folder: &Path) -> Vec<String> {
    // The machine's hooks for an update would write outside the folder.
    let settings = format!(
        "Dir::State::Lists \"{0}/lists\";\n\
         Dir::State::Status \"/dev/null\";\n\
         Dir::Cache \"{0}\";\n\
         Acquire::Languages \"none\";\n\
         #clear APT::Update::Pre-Invoke;\n\
         #clear APT::Update::Post-Invoke;\n\
         #clear APT::Update::Post-Invoke-Success;\n",
        folder.display()
    );
    let file = folder.join("apt.conf");
    std::fs::write(&file, settings).expect("a file in .cache");
    let apt = |program, task| run(Command::new(program).arg("-c").arg(&file).arg(task));
    let mut names = apt("apt-cache", "pkgnames");
    if names.lines().count() < AT_LEAST {
        apt("apt-get", "update");
        names = apt("apt-cache", "pkgnames");
    }
    names.lines().map(String::from).collect()
}

fn from_index(folder: &Path) -> Vec<String> {
    let (file, partial) = (folder.join("Packages.gz"), folder.join("Packages.partial"));
    if !file.exists() {
        run(Command::new("curl")
            .args(["-fsSL", INDEX, "-o"])
            .arg(&partial));
        std::fs::rename(&partial, &file).expect("a file in .cache");
    }
    let index = run(Command::new("gzip").arg("-dc").arg(&file));
    let names = index
        .lines()
        .filter_map(|line| line.strip_prefix("Package: "));
    names.map(String::from).collect()
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
