//! Producers whose connections are cut on the way to the proxy, which looks to it like a crash.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

use testbed::{Client, Library, Proxy};

use crate::fixture::Fixture;

const MIDDLEBOX: &str = "127.0.0.2";

/// Forwards each of the proxy's ports from another loopback address. Gives every socket it opens.
fn middlebox(proxy: &Proxy) -> Arc<Mutex<Vec<TcpStream>>> {
    let sockets = Arc::<Mutex<Vec<TcpStream>>>::default();
    for port in proxy.port(0) - 1..=proxy.port(2) {
        let (listener, sockets) = (
            TcpListener::bind((MIDDLEBOX, port)).unwrap(),
            sockets.clone(),
        );
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let Ok(proxy) = TcpStream::connect(("127.0.0.1", port)) else {
                    return;
                };
                for (from, to) in [(&client, &proxy), (&proxy, &client)] {
                    sockets.lock().unwrap().push(from.try_clone().unwrap());
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || {
                        let _ = copy(&mut from, &mut to);
                        to.shutdown(Shutdown::Write)
                    });
                }
            }
        });
    }
    sockets
}

fn a_living_producer_whose_connections_are_all_cut_comes_back_and_is_left_alone(library: Library) {
    let fixture = Fixture::new("");
    let policy = "
        [[rule]]
        name = 'aborts'
        match.transactional_id = 'test*'
        abort_disconnected_after = '3s'";
    let proxy = fixture
        .launch()
        .policy(policy)
        .flags(&["--advertise", MIDDLEBOX])
        .ready();
    let sockets = middlebox(&proxy);
    let mut producer = Client::start(library, &proxy.bootstrap().replace("127.0.0.1", MIDDLEBOX));
    producer.init(&fixture.name, &[]).unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "before the cut").unwrap();

    for socket in sockets.lock().unwrap().drain(..) {
        let _ = socket.shutdown(Shutdown::Both);
    }
    sleep(Duration::from_secs(8));

    assert_eq!(proxy.event("spared")["reason"], "look_alike");
    producer.send(&fixture.name, 0, "after it").unwrap();
    producer.commit().unwrap();
    assert!(proxy.events("abort").is_empty());
}
with_each_client!(a_living_producer_whose_connections_are_all_cut_comes_back_and_is_left_alone);
