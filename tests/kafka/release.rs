//! The ways in which the proxy is shipped. Each test builds it anew, so `scripts/test --slow release::` runs them.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use testbed::{Client, Ended, Library, Process, free_ports, scratch, wait_until};

use crate::fixture::{RECOMMENDED, clusters, new_topic};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn shell(script: &str, argument: &Path) -> Ended {
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", script]).arg(argument);
    Ended::after(bash.current_dir(env!("CARGO_MANIFEST_DIR")))
}

#[test]
#[ignore = "it makes a release build, and needs Podman and runc"]
fn the_image_aborts_a_crashed_producer_and_its_output_feeds_the_rollout() {
    let folder = scratch("release-");
    let load = r#"scripts/release && cd "${CARGO_TARGET_DIR:-target}/dist"
        sha256sum --check SHA256SUMS && podman load --input ./*-image.tar"#;
    shell(load, &folder).assert(0, "image.tar: OK");
    let cluster = clusters::plan(1, 2).start();
    let (topic, port) = (new_topic(&cluster), free_ports(3));
    let upstream = cluster.bootstrap().replace("127.0.0.1", "localhost");
    fs::write(folder.join("policy.toml"), RECOMMENDED).unwrap();
    let name = format!("fencepost-test-{port}");
    // The container has what the chart gives a pod, on this machine's loopback.
    let run = format!(
        "--runtime runc run --rm --name {name} --timeout 300 --network host --read-only --read-only-tmpfs=false --cap-drop all \
        --ulimit nofile=4096:4096 --ulimit nproc=1024:1024 \
        --security-opt no-new-privileges --mount type=volume,destination=/var/lib/fencepost \
        --volume ./policy.toml:/policy.toml:ro --env FENCEPOST_ADMIN=127.0.0.1:{port} --pull never \
        fencepost:{VERSION} run --upstream {upstream} --listen 127.0.0.1:{} --policy /policy.toml --audit - \
        --log-format json",
        port + 1
    );
    let output = File::create(folder.join("output")).unwrap();
    let mut podman = Command::new("podman");
    podman.args(run.split(' ')).current_dir(&folder);
    let mut container = Process::start(podman.stdout(output.try_clone().unwrap()).stderr(output));
    let inside = |command: &str| shell(&format!("podman exec {name} {command}"), &folder);
    wait_until("the container to be ready", || {
        assert!(!container.has_ended(), "see {folder:?}");
        inside("fencepost ready").code == 0
    });

    let mut producer =
        Client::start_with_defaults(Library::Librdkafka, &format!("127.0.0.1:{}", port + 1));
    producer.init(&topic, &[]).unwrap();
    producer.begin().unwrap();
    producer.send(&topic, 0, "abandoned").unwrap();
    producer.kill();

    let why = format!("fencepost why {topic}");
    wait_until("the abort", || {
        inside(&why).stdout.contains("CompleteAbort")
    });
    inside("fencepost override --aborts --for 1m").assert(0, "aborts");
    assert_ne!(inside("sh -c true").code, 0);
    shell(&format!("podman stop --time 30 {name}"), &folder).assert(0, &name);
    assert!(container.0.wait().unwrap().success());
    let suggest = r#""${CARGO_TARGET_DIR:-target}"/dist/fencepost-*-linux-"$(uname -m)" policy suggest - <"$0"/output"#;
    shell(suggest, &folder).assert(0, "[default]");
}

/// Debug builds, which share one folder, are enough to show that nothing is missing.
fn assert_installs(script: &str) {
    let script = format!(
        r#"export CARGO_TARGET_DIR=$PWD/target/installs CARGO_INSTALL_ROOT=$0
        {script}
        "$0"/bin/fencepost --version"#
    );
    shell(&script, &scratch("install-")).assert(0, &format!("fencepost {VERSION}\n"));
}

#[test]
#[ignore = "it builds the last commit anew"]
fn cargo_installs_it_from_git() {
    assert_installs(
        r#"cargo install --locked --debug --git "file://$PWD" --rev "$(git rev-parse HEAD)" fencepost"#,
    );
}

#[test]
#[ignore = "it builds the packages anew"]
fn cargo_installs_it_from_the_two_crates_alone() {
    // The core is in no registry, so its crate stands in for one. Both are unpacked outside this workspace.
    assert_installs(&format!(
        r#"cargo package --locked --allow-dirty --no-verify --package fencepost-core --package fencepost
        crates=$(mktemp -d) && trap 'rm -rf "$crates"' EXIT
        for name in fencepost fencepost-core; do
          tar -xzf "$CARGO_TARGET_DIR/package/$name-{VERSION}.crate" -C "$crates"
        done
        cargo install --debug --path "$crates/fencepost-{VERSION}" \
          --config "patch.crates-io.fencepost-core.path='$crates/fencepost-core-{VERSION}'""#
    ));
}
