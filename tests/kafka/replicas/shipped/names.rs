//! How the shipped balancer finds the replicas. Small servers play them, on IPv4 only, as they listen.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, sleep};
use std::time::Duration;

use testbed::{NameService, Network, wait_until};

const IPV6: &str = "2001:db8::1";
const ON_A_HOST: &str = "127.0.0.1";
const UNDER_COMPOSE: &str = "127.0.0.2";

/// Passes each health check at 127.0.1.`number`, and tells each client that number.
fn play_replica(number: u8) {
    let listen = |port| TcpListener::bind((format!("127.0.1.{number}"), port)).unwrap();
    let (admin, bootstrap) = (listen(19000), listen(19092));
    thread::spawn(move || {
        for mut check in admin.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&check).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = check.write_all(b"HTTP/1.0 200 OK\r\n\r\n");
        }
    });
    thread::spawn(move || {
        for mut client in bootstrap.incoming().map(Result::unwrap) {
            let _ = client.write_all(&[number]);
            thread::spawn(move || client.read_to_end(&mut Vec::new()));
        }
    });
}

/// The replicas that several clients reach through the balancer at this address.
fn reached_through(balancer: &str) -> Vec<u8> {
    let connect = |_| {
        let (mut stream, mut number) = (TcpStream::connect((balancer, 19092)).ok()?, [0]);
        stream.read_exact(&mut number).ok()?;
        Some((number[0], stream))
    };
    let clients = Vec::from_iter((0..6).filter_map(connect));
    Vec::from_iter(BTreeSet::from_iter(
        clients.iter().map(|(number, _)| *number),
    ))
}

#[test]
fn a_host_keeps_each_kind_of_name_and_compose_follows_a_new_address() {
    Network::isolate(|network| {
        network.add_address(IPV6);
        let names = NameService::start(
            network,
            &format!("{IPV6} fencepost-1\n127.0.1.1 fencepost-1\n"),
        );
        names.set(
            &format!("fencepost-2.{}", NameService::SEARCH_DOMAIN),
            &[IPV6, "127.0.1.2"],
        );
        // Docker's DNS server knows a container by its bare name.
        names.set("fencepost-3", &[IPV6, "127.0.1.3"]);
        (1..=4).for_each(play_replica);

        let _on_a_host = names.shipped_balancer(ON_A_HOST, &[]);
        let _under_compose = names.shipped_balancer(UNDER_COMPOSE, &[("FOLLOW_DNS", "1")]);

        wait_until("both to find all three", || {
            [ON_A_HOST, UNDER_COMPOSE].map(reached_through) == [[1, 2, 3]; 2]
        });
        // This is the control. HAProxy's own resolver gives the first two names up after 30 s.
        wait_until("the hold to end", || reached_through(UNDER_COMPOSE) == [3]);
        sleep(Duration::from_secs(3));
        assert_eq!(reached_through(ON_A_HOST), [1, 2, 3]);

        names.set("fencepost-3", &[IPV6, "127.0.1.4"]);

        wait_until("the new address", || reached_through(UNDER_COMPOSE) == [4]);
    });
}
