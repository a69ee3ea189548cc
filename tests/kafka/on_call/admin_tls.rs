//! TLS on the admin port.

use std::io::{self, Write};

use testbed::{Authority, wait_until};

use crate::fixture::clusters::LAX_PAIR;
use crate::fixture::{connect_from, launch};

#[test]
fn another_host_must_use_tls_for_all_but_probes_and_a_new_certificate_takes_no_restart() {
    let [old, new] = ["old", "new"].map(Authority::new);
    let launch =
        launch(&LAX_PAIR).config("[admin_tls]\ncertificate = 'admin.crt'\nkey = 'admin.key'");
    old.server().copy_to(&launch.folder, "admin");
    let proxy = launch.ready();
    let url = format!("https://{}", proxy.admin_address());
    let set = |trusted: &Authority| {
        proxy.command(&[
            "override",
            "--aborts",
            "--for",
            "1m",
            "--admin",
            &url,
            "--admin-ca",
            &trusted.root(),
        ])
    };
    let plain_from_elsewhere = |route: &str| {
        let mut stream = connect_from("127.0.0.2", &proxy.admin_address()).stream;
        write!(
            stream,
            "GET {route} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        io::read_to_string(stream).unwrap()
    };

    set(&old).assert(0, "UNTIL");
    set(&new).assert(2, "does --admin-ca vouch for that name?");
    for route in ["/healthz", "/readyz"] {
        assert!(plain_from_elsewhere(route).starts_with("HTTP/1.1 200"));
    }
    for route in ["/", "/metrics", "/v1/status"] {
        assert!(plain_from_elsewhere(route).contains("put https:// before its address"));
    }
    assert!(proxy.metric("fencepost_certificate_expiry_timestamp_seconds", "admin") > 0.0);

    new.server().copy_to(proxy.folder(), "admin");

    wait_until("the new certificate", || set(&new).code == 0);
    assert_eq!(set(&old).code, 2);
}
